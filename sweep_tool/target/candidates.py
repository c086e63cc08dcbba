"""A sweep's points as candidates, and its results as the law reads them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from sweep_tool.choose.history import History
from sweep_tool.choose.strategy import Member
from sweep_tool.errors import SweepError
from sweep_tool.laws import catalogue
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.scores import TaskSummary
from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.fitting import fit_scores
from sweep_tool.laws.options import ARMS, FEW_DRAWS, Options, split_names
from sweep_tool.laws.table.joining import with_known
from sweep_tool.laws.table.scores import Range, losses_beside
from sweep_tool.planning.key_roles import declared_in, swept_keys
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Point
from sweep_tool.roles import HYPERPARAMETERS, Role
from sweep_tool.spec.axes import Cell, parse_key
from sweep_tool.spec.language.expressions import select
from sweep_tool.spec.schema.sections import FitSection
from sweep_tool.spec.tree import overlaps
from sweep_tool.store.records import State
from sweep_tool.target.known import Known
from sweep_tool.target.measured import time_columns
from sweep_tool.target.pool import Pool
from sweep_tool.target.rules import rules_for_law

_METRIC = "the metric"  # its column, under a name that no parameter has
_FITS_KEPT = 4


@dataclass(frozen=True)
class Candidate:
    """The cells that the law cannot tell apart, such as the seeds of one point. They are chosen together."""

    cells: list[Cell]  # without their free keys
    names: list[str]  # the id of each cell's run, with any free keys at their first values
    flops: float  # of one run of each cell
    params: dict[str, Any]  # of the first


class Candidates:
    def __init__(self, plan: Plan, options: Options) -> None:
        """Raise SweepError if the law cannot place the sweep's points."""
        self.plan, self.sweep = plan, plan.sweep
        self.rules = (plan.sweep.spec.fit or FitSection()).where
        self.faults: list[str] = []  # for which no launch is allowed. What was stored can still be read.
        self.swept = swept_keys(plan.sweep, plan.varied)
        self.points = self._fitted_by_the_law(plan.points)
        self.table = pd.DataFrame([point.params for point in self.points])
        self.table.attrs["swept"] = self.swept
        options = options.over(Options(roles=declared_in(plan.sweep, plan.roles), rules=rules_for_law(plan)))
        try:
            self.pool = self._with_every_axis(Pool(self.table, _as_one_law(_with_loss(options, plan))))
        except SweepError as error:
            raise self.sweep.file.origin("target" if self.sweep.spec.target else "fit").error(str(error)) from None
        by_number: dict[int, list[Point]] = {}
        for point, number in zip(self.points, self.pool.point_of_row, strict=True):
            by_number.setdefault(number, []).append(point)
        self.all = [
            Candidate(
                cells=[self.sweep.without_free_keys(point.cell) for point in points],
                names=[point.run.id for point in points],
                flops=sum(point.run.flops or 1.0 for point in points),
                params=points[0].params,
            )
            for points in by_number.values()
        ]
        self.number_of_cell = {cell: number for number, each in enumerate(self.all) for cell in each.cells}
        self.number_of_name = {name: number for number, each in enumerate(self.all) for name in each.names}
        self.known = Known(plan, self.pool)
        self._fits: dict[tuple[tuple[str, ...], int, int], FittedLaw | SweepError] = {}

    def _fitted_by_the_law(self, points: list[Point]) -> list[Point]:
        origin = self.sweep.file.origin("fit", "where")
        for rule in self.rules:
            with suppress(SweepError):  # it reads a result, so it can only be applied to finished runs
                keep = select([point.params for point in points], [rule], origin)
                points = [point for point, is_kept in zip(points, keep, strict=True) if is_kept]
        if not points:
            raise origin.error("leaves no point for target to choose; loosen it")
        return points

    def pooled_axes(self, pool: Pool) -> list[str]:
        """List the axes that vary among runs which the law takes for one point. Seeds and labels are meant to."""
        if len(pool.points) == len(self.table):
            return []
        axes = [
            name
            for name in self.swept
            if name in self.table and self.plan.roles.of(name) not in (Role.SEED, Role.IGNORE)
        ]
        counts = self.table[axes].astype(str).groupby(pd.Series(pool.point_of_row)).nunique(dropna=False).max()
        return [name for name in axes if counts[name] > 1]

    def _with_every_axis(self, pool: Pool) -> Pool:
        """Make a variable of each axis that would be pooled. Of a list of rates or batch sizes, the best is fitted."""
        passed_over = {pool.columns.get("lr"), pool.columns.get("batch"), *(key.name for key in self.sweep.free)}
        while name := next((each for each in self.pooled_axes(pool) if each not in passed_over), None):
            passed_over.add(name)
            try:
                pool = self._with_variable(pool, name)
            except SweepError as error:
                if self.plan.roles.of(name) not in HYPERPARAMETERS:  # of which the best is fitted
                    self.faults.append(f"runs differ in {name}, which cannot be a variable: {error}")
        return pool

    def _with_variable(self, pool: Pool, name: str) -> Pool:
        if not catalogue.takes_variables(pool.options.law) and not pool.options.compare:
            raise SweepError(f"the law {pool.options.law} takes none; use the law auto")
        if self.table[name].astype(str).nunique() == len(self.table):
            raise SweepError("every point has a value of its own; if it only names the points, list it under labels")
        variables = ",".join([*split_names(pool.options.variables), name])
        return Pool(self.table, replace(pool.options, law=catalogue.AUTO, params=None, variables=variables))

    def fit(self, members: Iterable[Member], history: History, draws: int = FEW_DRAWS) -> FittedLaw | SweepError:
        """Fit the law to these ended runs and the known ones, or say why it cannot be. Most looks find no new run."""
        by_id = {member.run.id: member for member in members}
        known = self.known.runs(history)
        key = tuple(sorted(by_id)), len(known), draws
        if key not in self._fits:
            self._fits = dict(list(self._fits.items())[1 - _FITS_KEPT :])
            try:
                self._fits[key] = self.pool.fit(self._with_known([by_id[id] for id in key[0]], history), draws)
            except SweepError as error:
                self._fits[key] = error
        return self._fits[key]

    def tuning_laws(self, members: list[Member], history: History) -> dict[str, Estimate]:
        """Fit the best rate and batch size to these ended runs, unless the law of the loss chooses the rate."""
        if self.pool.law.rate or "lr" not in self.pool.columns:
            return {}
        with suppress(SweepError):
            return self.pool.tuning_laws(self._with_known(members, history))
        return {}

    def _with_known(self, members: list[Member], history: History) -> pd.DataFrame:
        results, known = self._results(members, history), self.known.runs(history)
        assert self.pool.options.loss
        return with_known(results, known, self.pool.options.loss) if len(known) else results

    def _results(self, members: list[Member], history: History) -> pd.DataFrame:
        rows = [self._values(member, history) | self._times(member, history) for member in members]
        keep = select(rows, self.rules, self.sweep.file.origin("fit", "where")) if rows else []
        kept = [row for row, is_kept in zip(rows, keep, strict=True) if is_kept]
        table = pd.DataFrame(kept, index=[row["run_id"] for row in kept])
        table.attrs["swept"] = self.swept
        metric = self.sweep.spec.metric
        if metric and self._metric_is_score and self.pool.options.loss == _METRIC and len(table):
            metrics = table.drop(columns=[_METRIC, *self.table.columns], errors="ignore")
            scores = table[_METRIC].astype(float)
            table[_METRIC] = losses_beside(scores, Range.of(metric.name, scores), metrics)
        return table

    def _times(self, member: Member, history: History) -> dict[str, Any]:
        found = time_columns(history.record(member.run).ending, member.run.trainer.steps, self.plan.roles)
        return {name: value for name, value in found.items() if value is not None}

    def _values(self, member: Member, history: History) -> dict[str, Any]:
        outcome = history.outcome(member.run)
        state = "diverged" if outcome.state == State.DIVERGED else "done"
        return (
            history.metrics(member.run)
            | member.params
            | {"state": state, "run_id": member.run.id, _METRIC: outcome.value}
        )

    @property
    def _metric_is_score(self) -> bool:
        return self.sweep.spec.metric is not None and self.sweep.spec.metric.goal == "max"

    def scores(self, members: Iterable[Member], history: History) -> list[TaskSummary]:
        """Fit the links of the sweep's scores, as `sweep fit` does. Return none if the runs cannot determine them."""
        table, options = self._results(list(members), history), self.pool.options
        if options.score and len(table):
            with suppress(SweepError):
                if self._metric_is_score and options.loss == _METRIC:
                    table, options = table.drop(columns=_METRIC), replace(options, loss=None)
                return fit_scores(table, options)
        return []

    def values_at(self, key: str, level: str, names: Iterable[str]) -> dict[str, Any]:
        """Return these parameters of the first candidate with a level of a precision or a category."""
        place = int((self.pool.points[key] == level).argmax())
        return {name: self.points[self.pool.first_rows[place]].params[name] for name in names}

    def values_of_group(self, level: str) -> dict[str, Any]:
        assert self.pool.law.arms
        return self.values_at(self.pool.law.arms.key, level, split_names(self.pool.columns[ARMS]))

    def loss_of(self, member: Member, fitted: Iterable[Member], history: History) -> float | None:
        """Return what the law calls a done run's loss. If that is made from a score, the fitted runs set its range."""
        values, metric = self._values(member, history), self.sweep.spec.metric
        if metric and self._metric_is_score and self.pool.options.loss == _METRIC:
            scores = pd.Series([history.outcome(each.run).value for each in fitted], dtype=float)
            own = pd.Series([values[_METRIC]], dtype=float)
            values[_METRIC] = losses_beside(
                own, Range.of(metric.name, scores), pd.DataFrame([history.metrics(member.run)])
            ).item()
        return self.pool.loss_of(values)

    def check_inputs_are_fixed(self) -> None:
        """Refuse a free key that moves a point as the law sees it. Tokens may follow from a tuned batch by rounding."""
        plan = self.plan
        scope = plan.planner.scope(plan.points[0].cell)
        for role in self.pool.keys:
            column = self.pool.name_of(role)
            scope.reads = {parse_key(column)}
            if role != "D" and column in plan.points[0].params:
                scope.lookup(parse_key(column))
            for key in plan.sweep.free:
                if any(overlaps(parse_key(key.name), read) for read in scope.reads):
                    raise plan.sweep.file.origin(*key.location).error(
                        f"would change {column}, which target chooses; put its values under grid instead"
                    )


def _with_loss(options: Options, plan: Plan) -> Options:
    """Name the column that the law is fitted to. It is the metric, unless `fit.loss` or a role names another."""
    metric = plan.sweep.spec.metric
    declared = [name for name, role in options.declared.items() if role is Role.LOSS]
    is_the_metric = not declared or (metric is not None and metric.name in declared)
    roles = {name: role for name, role in (options.roles or {}).items() if role is not Role.LOSS}
    return replace(options, roles=roles or None, loss=options.loss or (_METRIC if is_the_metric else declared[0]))


def _as_one_law(options: Options) -> Options:
    """Arms that are compared share the general law, whatever law is fitted to the reference for show."""
    return replace(options, law=None, params=None, by=None) if options.compare else options
