"""A sweep's points as candidates, and its results as the law reads them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.language.selection import select
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.choosing.pool import Pool
from sweep_tool.laws.options import Options
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Point
from sweep_tool.strategies.history import History
from sweep_tool.strategies.strategy import Member
from sweep_tool.sweepfile.axes import Cell, parse_key
from sweep_tool.sweepfile.tree import overlaps

_METRIC = "the metric"  # its column, under a name that no parameter has


@dataclass(frozen=True)
class Candidate:
    """The cells that the law cannot tell apart, such as the seeds of one point. They are chosen together."""

    cells: list[Cell]  # without their free keys
    names: list[str]  # the id of each cell's run, with any free keys at their first values
    flops: float  # of one run of each cell


class Candidates:
    def __init__(self, plan: Plan) -> None:
        """Raise SweepError if the law cannot place the sweep's points."""
        self.sweep = sweep = plan.sweep
        assert sweep.spec.fit
        self.section = section = sweep.spec.fit
        options = section.options().over(Options(loss=_METRIC))
        self.points = self._fitted_by_the_law(plan.points)
        try:
            self.pool = Pool(pd.DataFrame([point.params for point in self.points]), options)
        except SweepError as error:
            raise sweep.file.origin("target").error(str(error)) from None
        _check_inputs_are_fixed(plan, self.pool)
        by_number: dict[int, list[Point]] = {}
        for point, number in zip(self.points, self.pool.point_of_row, strict=True):
            by_number.setdefault(number, []).append(point)
        self.all = [
            Candidate(
                cells=[sweep.without_free_keys(point.cell) for point in points],
                names=[point.run.id for point in points],
                flops=sum(point.run.flops or 1.0 for point in points),
            )
            for points in by_number.values()
        ]
        self.number_of_cell = {cell: number for number, each in enumerate(self.all) for cell in each.cells}
        self.number_of_name = {name: number for number, each in enumerate(self.all) for name in each.names}
        self._last_fit: tuple[list[str], FittedLaw | SweepError] | None = None

    def _fitted_by_the_law(self, points: list[Point]) -> list[Point]:
        origin = self.sweep.file.origin("fit", "where")
        for rule in self.section.where:
            with suppress(SweepError):  # it reads a result, so it can only be applied to finished runs
                keep = select([point.params for point in points], [rule], origin)
                points = [point for point, is_kept in zip(points, keep, strict=True) if is_kept]
        if not points:
            raise origin.error("leaves no point for target to choose; loosen it")
        return points

    def fit(self, members: Iterable[Member], history: History) -> FittedLaw | SweepError:
        """Fit the law to these done runs, or say why it cannot be. Most looks find the same runs as the last."""
        by_id = {member.run.id: member for member in members}
        ids = sorted(by_id)
        if self._last_fit is None or self._last_fit[0] != ids:
            try:
                self._last_fit = ids, self.pool.fit(self._results([by_id[id] for id in ids], history))
            except SweepError as error:
                self._last_fit = ids, error
        return self._last_fit[1]

    def _results(self, members: list[Member], history: History) -> pd.DataFrame:
        rows = [self._values(member, history) for member in members]
        keep = select(rows, self.section.where, self.sweep.file.origin("fit", "where"))
        return pd.DataFrame([row for row, is_kept in zip(rows, keep, strict=True) if is_kept])

    def _values(self, member: Member, history: History) -> dict[str, Any]:
        own = {"state": "done", "run_id": member.run.id, "caveat": "", _METRIC: history.outcome(member.run).value}
        return history.metrics(member.run) | member.params | own

    def loss_of(self, member: Member, history: History) -> float | None:
        """Return what the law calls a done run's loss."""
        return self.pool.loss_of(self._values(member, history))


def _check_inputs_are_fixed(plan: Plan, pool: Pool) -> None:
    """Refuse a free key that moves a point as the law sees it. Tokens may follow from a tuned batch by rounding."""
    scope = plan.planner.scope(plan.points[0].cell)
    for role in pool.keys:
        column = pool.name_of(role)
        scope.reads = {parse_key(column)}
        if role != "D" and column in plan.points[0].params:
            scope.lookup(parse_key(column))
        for key in plan.sweep.free:
            if any(overlaps(parse_key(key.name), read) for read in scope.reads):
                raise plan.sweep.file.origin(*key.location).error(
                    f"would change {column}, which target chooses; put its values under grid instead"
                )
