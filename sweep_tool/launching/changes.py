"""How the runs about to start differ from finished ones, so that nobody repeats a sweep by accident."""

from collections import Counter
from typing import Any

from sweep_tool.language.values import flatten
from sweep_tool.planning.run import Run, recipe
from sweep_tool.status.view import View
from sweep_tool.store.records import FINISHED, State

_SAMPLE = 300  # of each kind of run; every pair is compared


def _features(run: Run) -> dict[str, Any]:
    parts = recipe(run.trainer, run.resources, run.digests)
    return {**parts.pop("args", {}), **flatten(parts)}


def _spread(items: list[Any]) -> list[Any]:
    return items[:: max(1, len(items) // _SAMPLE)]


def _finished_runs(view: View) -> list[Run]:
    current = [row.run for row in view.rows if row.run and row.status.state in FINISHED]
    return current + [run for run, _ in view.earlier_runs]


def differences(view: View) -> list[str]:
    new = list({row.id: row.run for row in view.rows if row.run and row.status.state == State.NEW}.values())
    finished = [_features(run) for run in _spread(_finished_runs(view))] if new else []
    if not finished:
        return []
    counts: Counter[tuple[str, ...]] = Counter()
    examples: dict[tuple[str, ...], str] = {}
    sample = _spread(new)
    for own in map(_features, sample):
        pairs = (
            (sorted(k for k in own.keys() | other.keys() if own.get(k) != other.get(k)), other) for other in finished
        )
        keys, nearest = min(pairs, key=lambda pair: len(pair[0]))
        counts[tuple(keys)] += 1
        changes = (f"{key} ({_shown(nearest.get(key))} -> {_shown(own.get(key))})" for key in keys[:5])
        examples.setdefault(tuple(keys), ", ".join(changes) + ", ..." * (len(keys) > 5))
    about = "about " * (len(sample) < len(new))
    return [
        f"{about}{round(count * len(new) / len(sample))} new, unlike the nearest finished run in {examples[keys]}"
        for keys, count in counts.most_common(5)
    ]


def _shown(value: Any) -> str:
    text = "default" if value is None else " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= 40 else f"{text[:37]}..."
