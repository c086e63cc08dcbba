"""The speed law of a sweep's finished runs. Budgets, `plan` and `status` all take their times from it."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from sweep_tool.planning.plan import Plan
from sweep_tool.roles import Role, Roles
from sweep_tool.roles.guessing import guess
from sweep_tool.store.ledger import Charge
from sweep_tool.store.records import Ending, Timed

if TYPE_CHECKING:
    from sweep_tool.laws.speed import Speed

_MOST_RUNS = 500


class Finished(NamedTuple):
    params: Mapping[str, Any]
    flops: float | None
    timed: Timed | None
    spent: float  # in the same hours, with start-up and lost work


def timed_by(ending: Ending, steps: float | None, roles: Roles) -> Timed | None:
    """A metric with the role `gpu_hours` replaces what the worker measured."""
    measured = ending.timed(steps)
    for name, (value, _) in ending.metrics.items():
        if (
            (roles.of(name) or guess(name)) is Role.GPU_HOURS
            and isinstance(value, int | float)
            and 0 < value < math.inf
        ):
            return Timed(value, measured.gpus if measured and measured.gpus else math.nan, ending.gpu_kind)
    return measured


class Times:
    """It answers for the kind of GPU that the last of the runs had."""

    def __init__(self, roles: Roles, swept: Iterable[str], runs: Iterable[Finished]) -> None:
        self.roles = roles
        self.names = list(dict.fromkeys([*swept, *roles.names(Role.SEQ_LEN, Role.BATCH)]))
        by_kind: dict[tuple[str, bool], list[Finished]] = defaultdict(list)
        self.runs: list[Finished] = []
        for run in runs:
            if run.timed and run.flops and roles.amount(Role.SIZE, run.params):
                self.runs = by_kind[run.timed.gpu_kind, run.timed.gpus == 0]
                self.runs.append(run)
        self.runs = self.runs[:: 1 + len(self.runs) // _MOST_RUNS]
        self._per_flop = cache(self._hours_per_flop)

    @cached_property
    def start_up(self) -> float:
        """The hours that a run usually takes beside its training."""
        return statistics.median([max(0.0, run.spent - run.timed.hours) for run in self.runs if run.timed] or [0.0])

    @cached_property
    def _speed(self) -> "Speed":
        import numpy as np

        from sweep_tool.laws.speed import GPUS, bears_on_speed, fit_speed

        timed = [run.timed for run in self.runs if run.timed]
        settings = {name: [self._value(name, run.params) for run in self.runs] for name in self.names}
        settings = {name: own for name, own in settings.items() if bears_on_speed(self.roles.of(name)) and all(own)}
        if all(each.gpus > 0 for each in timed):
            settings[GPUS] = [each.gpus for each in timed]
        sizes = np.array([self.roles.amount(Role.SIZE, run.params) for run in self.runs], float)
        flops, hours = np.array([run.flops for run in self.runs]), np.array([each.hours for each in timed])
        return fit_speed(timed[0].gpu_kind, sizes, flops, hours, settings, self.roles)

    def _value(self, name: str, params: Mapping[str, Any]) -> Any:
        value = params.get(name)
        if self.roles.of(name) in (Role.PRECISION, Role.CATEGORY):
            return str(value)
        return value if isinstance(value, int | float) and value > 0 else None

    def _hours_per_flop(self, size: float, settings: tuple[tuple[str, Any], ...]) -> float:
        return float(self._speed.hours(size, 1.0, dict(settings)))

    def hours(self, params: Mapping[str, Any], flops: float | None, gpus: float | None = None) -> float | None:
        """Return a run's GPU-hours with its start-up, or without a GPU its hours. None if they cannot be told."""
        size = self.roles.amount(Role.SIZE, params)
        if not (self.runs and size and flops):
            return None
        settings = {name: self._value(name, params) for name in self._speed.usual} | {"gpus": gpus}
        return self.start_up + flops * self._per_flop(size, tuple(each for each in settings.items() if each[1]))


def times_of(plan: Plan, charges: Iterable[Charge]) -> Times:
    """Only runs on GPUs count, since those alone spend a budget of GPU-hours."""
    spent = (each for each in charges if each.is_done and each.work.gpu_hours and not each.is_trunk)
    runs = (Finished(each.work.params, each.work.flops, each.timed, each.work.gpu_hours) for each in spent)
    return Times(plan.roles, plan.varied, runs)
