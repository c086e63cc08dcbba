"""The points that a sweep expands to now. With `tune`, `search` or `branch`, that depends on the store."""

import math
import statistics
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Point
from sweep_tool.planning.run import Run
from sweep_tool.store.records import State
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.axes import Cell, parse_key

UNDER_WAY = (State.NEW, State.RUNNING, State.INTERRUPTED)
_WORST_FIRST = (
    State.FAILED,
    State.CANCELLED,
    State.PRUNED,
    State.DIVERGED,
    State.RUNNING,
    State.INTERRUPTED,
    State.NEW,
)


@dataclass(slots=True)
class Member:
    """A point, or a trunk, of the expansion."""

    params: dict[str, Any]
    run: Run
    group: str = ""  # the walk, study or branch that it belongs to
    ready: bool = True  # false while it waits for other runs, or is only a preview
    is_trunk: bool = False


@dataclass
class Expansion:
    members: list[Member] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Strategy:
    """What the three share. `only` narrows to some groups. With `record`, new choices are written to the store."""

    def __init__(self, plan: Plan, store: Store, only: Collection[str] | None = None, record: bool = False) -> None:
        self.plan = plan
        self.store = store
        self.only = only
        self.record = record
        self.read = cache(store.read)
        self.folder = store.sweep_folder(plan.sweep.name)

    def includes(self, group: str) -> bool:
        return self.only is None or group in self.only

    def replicates(self) -> list[list[Cell]]:
        """The sweep's cells, with those that differ only in `seed` together."""
        free = set(map(parse_key, self.plan.sweep.free))
        groups: dict[object, list[Cell]] = {}
        for point in self.plan.points:
            cell = tuple(setting for setting in point.cell if setting.key not in free)
            groups.setdefault(tuple(setting for setting in cell if setting.key != ("seed",)), []).append(cell)
        return list(groups.values())

    def outcome(self, points: list[Point]) -> tuple[State, float | None]:
        """The state of a trial with these seeds and, if it is done, its mean metric."""
        records = [self.read(point.run.id) for point in points]
        states = {record.state for record in records}
        if states != {State.DONE}:
            return next(state for state in _WORST_FIRST if state in states), None
        name = points[0].run.metric
        if name is None:
            return State.DONE, 0.0
        # A run that another sweep finished need not have reported this sweep's metric.
        values = [record.ending.metrics.get(name, [None])[0] for record in records if record.ending]
        numbers = [value for value in values if isinstance(value, int | float)]
        if not all(map(math.isfinite, numbers)):
            return State.DIVERGED, None
        return (State.DONE, statistics.fmean(numbers)) if len(numbers) == len(values) else (State.FAILED, None)

    def describe(self, point: Point) -> str:
        names = (setting.name for setting in point.cell if setting.name not in (*self.plan.sweep.free, "seed"))
        return " ".join(f"{name}={point.params.get(name)}" for name in names) or "the sweep"
