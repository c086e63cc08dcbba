"""How the runs about to start differ from finished ones, so that nobody repeats a sweep by accident."""

from collections import Counter
from typing import Any, TypeVar

from sweep_tool.names import flatten
from sweep_tool.planning.run import Run, recipe
from sweep_tool.status.rows import one_per_run
from sweep_tool.status.view import View
from sweep_tool.store.records import FINISHED, State

T = TypeVar("T")
Features = dict[str, Any]  # each part of what a trainer receives, by its dotted name

_SAMPLE = 300  # of each kind of run; every pair is compared
_SHOWN = 5


def differences(view: View) -> list[str]:
    """Return a sentence for each of the commonest ways in which new runs differ from their nearest finished ones."""
    new = [row.run for row in one_per_run(view.planned) if row.status.state == State.NEW]
    if not new:
        return []
    finished = [row.run for row in view.planned if row.status.state in FINISHED]
    finished += [run for run, _ in view.earlier_runs]
    if not finished:
        return []
    candidates = list(map(_features, _sample(finished)))
    sample = _sample(new)
    counts: Counter[tuple[str, ...]] = Counter()
    examples: dict[tuple[str, ...], str] = {}
    for own in map(_features, sample):
        nearest = min(candidates, key=lambda other: len(_differing(own, other)))
        keys = _differing(own, nearest)
        counts[keys] += 1
        changes = [f"{key} ({_shown(nearest.get(key))} -> {_shown(own.get(key))})" for key in keys[:_SHOWN]]
        examples.setdefault(keys, ", ".join([*changes, "..."] if len(keys) > _SHOWN else changes))
    about = "about " if len(sample) < len(new) else ""
    return [
        f"{about}{round(count * len(new) / len(sample))} new, unlike the nearest finished run in {examples[keys]}"
        for keys, count in counts.most_common(_SHOWN)
    ]


def _features(run: Run) -> Features:
    parts = recipe(run.trainer, run.resources, run.digests)
    args = parts.pop("args", {})
    return {**args, **flatten(parts)}


def _differing(first: Features, second: Features) -> tuple[str, ...]:
    return tuple(sorted(key for key in first.keys() | second.keys() if first.get(key) != second.get(key)))


def _sample(items: list[T]) -> list[T]:
    return items[:: max(1, len(items) // _SAMPLE)]


def _shown(value: Any) -> str:
    if value is None:
        return "default"
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= 40 else f"{text[:37]}..."
