"""What a launch would do. `sweep plan` and Python's `plan` both show this."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeVar

from sweep_tool.choose.registry import make_plan
from sweep_tool.choose.rows import one_per_run
from sweep_tool.errors import Problems, SweepError
from sweep_tool.launching.built_in import BuiltInRuns, twins
from sweep_tool.launching.checks import (
    cautions,
    check_budget,
    check_claims,
    check_plan,
    check_resources,
    check_trainers,
    shapes_of,
)
from sweep_tool.launching.cost import LaunchCost, cost_of
from sweep_tool.launching.versions import find_outdated
from sweep_tool.names import flatten
from sweep_tool.planning.command import command_line, filled_args
from sweep_tool.planning.run import Run, hashed_parts
from sweep_tool.run.attempt.invocation import extra_args, placeholder_values
from sweep_tool.sites.executor import Executor
from sweep_tool.sites.registry import executor_for
from sweep_tool.status.opening import Query, view_ahead
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.records import FINISHED, State

# How the runs about to start differ from finished ones, so that nobody repeats a sweep by accident.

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
    finished += [run for _, run, _ in view.earlier_runs]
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
    parts = hashed_parts(run.trainer, run.resources, run.digests)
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


# The main part.


@dataclass(frozen=True)
class Preview:
    view: View
    executor: Executor
    to_start: list[PlannedRow]
    warnings: list[str]

    def cost(self) -> LaunchCost:
        return cost_of(self.view, self.executor, self.to_start)

    def command(self, row: PlannedRow) -> list[str]:
        """Return a first attempt's command. What only a worker knows, such as `${run.port}`, stays as written."""
        view = self.view
        values = placeholder_values(row.run, view.name, view.plan.planner.locations, view.store.attempt(row.id, 1))
        return command_line(row.run, filled_args(row.run, values, extra_args(row.run)), values)

    def scripts(self) -> list[str]:
        return self.executor.scripts(shapes_of(self.to_start or self.view.planned))


def preview(query: Query) -> Preview:
    """Check a sweep without writing anything.

    A sweep may be planned on a machine where it cannot run, so what is only absent here is a warning, not an error.
    """
    view = view_ahead(make_plan(query.file, query.overrides), query, may_write=False)
    check_plan(view.plan)
    executor = executor_for(view.plan, view.store)
    rows, notes = view.to_start()
    built_in = BuiltInRuns(view, rows, has_own_environment=executor.has_own_environment)
    warnings = cautions(view, executor, rows) + twins(view, built_in.checked) + view.caveat_notes
    if outdated := find_outdated(view):
        warnings.append(f"a launch would stop and ask: {outdated.message(query)}")
    problems = Problems()
    if executor.is_at_its_site:
        warnings += check_resources(executor, rows or view.planned, problems)
        problems.check()
    else:
        warnings += check_resources(executor, rows, problems)
    check_trainers(view, executor, rows, problems)
    built_in.check_data(problems)
    check_claims(view.plan, problems)
    check_budget(view, executor, rows, problems)
    if view.store.lacks_hard_links():
        problems.add(SweepError(f"{view.store.path} would be on a file system without hard links; set SWEEP_STORE"))
    warnings += [f"cannot launch here: {problem}" for problem in problems.found]
    return Preview(view.with_notes(*notes), executor, rows, warnings)
