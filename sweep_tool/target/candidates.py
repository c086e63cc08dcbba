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
from sweep_tool.laws.fitting import fit_scores
from sweep_tool.laws.options import ARMS, FEW_DRAWS, KNOWN, Options, split_names
from sweep_tool.laws.table.columns import roles_of
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.files import read_table
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.joining import KNOWN_LOSS, under_own_names, with_known
from sweep_tool.laws.table.points import Pooled, average_seeds
from sweep_tool.laws.table.scores import loss_beside
from sweep_tool.planning.key_roles import declared_in, swept_keys
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Point
from sweep_tool.roles import HYPERPARAMETERS, SEED_KEY, Role, counterpart
from sweep_tool.spec.axes import Cell, parse_key
from sweep_tool.spec.language.expressions import select
from sweep_tool.spec.project import is_sweep_file
from sweep_tool.spec.schema.sections import FitSection
from sweep_tool.spec.tree import overlaps
from sweep_tool.target.pool import Pool

# `target.known`: runs that were trained elsewhere. They cost nothing, and are fitted with the sweep's own.


class Known:
    def __init__(self, plan: Plan, pool: Pool) -> None:
        """Read the tables now, so that `plan` finds their faults. A sweep's runs are read at each look."""
        self.plan, self.pool = plan, pool
        self.warnings: dict[str, None] = {}  # used as an ordered set
        self.faults: dict[str, None] = {}  # likewise
        self.names = plan.sweep.spec.target.known if plan.sweep.spec.target else []
        self._paths = plan.sweep.known_paths
        self._tables: dict[str, tuple[int, pd.DataFrame]] = {}  # for each name, with how many runs it was made from
        for number, (name, path) in enumerate(zip(self.names, self._paths, strict=True)):
            origin = plan.sweep.file.origin("target", "known", number)
            if not path.is_file():
                raise origin.error(f"there is no file {path}; its path starts at this file's folder")
            if path == plan.sweep.path or path in self._paths[:number]:
                raise origin.error("its runs would count twice; remove it")
            if not is_sweep_file(path):
                plan.planner.files.note(path)
                try:
                    self._tables[name] = 0, self._as_own(read_table(path), name)
                except SweepError as error:
                    raise origin.error(str(error)) from None

    def runs(self, history: History) -> pd.DataFrame:
        """Return every known run under the sweep's own names, with its file in the column `KNOWN`."""
        for number, (name, path) in enumerate(zip(self.names, self._paths, strict=True)):
            if not is_sweep_file(path):
                continue
            rows = history.ledger.known.get(path, ())
            if not rows:
                self.warnings[f"target.known: no run of {name} is done"] = None
            elif len(rows) != self._tables.get(name, (0,))[0]:
                try:
                    self._tables[name] = len(rows), self._as_own(pd.DataFrame(rows), name)
                except SweepError as error:
                    raise self.plan.sweep.file.origin("target", "known", number).error(str(error)) from None
        return pd.concat([table for _, table in self._tables.values()]) if self._tables else pd.DataFrame()

    def covered(self, history: History) -> list[int]:
        """Return the candidates that a known run has trained already."""
        runs = self.runs(history)
        return [] if runs.empty else self.pool.covered_by(self.pool.inputs_of(runs.drop(columns=KNOWN)))

    def _as_own(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        pool, spec = self.pool, self.plan.sweep.spec
        sizes = [column for symbol, column in pool.columns.items() if symbol in SIZES and column in pool.table]
        others = [each for each in pool.variable_names if each in pool.table]
        assert spec.metric
        table = under_own_names(
            table,
            pool.spec.roles,
            (spec.fit and spec.fit.loss) or spec.metric.name,
            read=[*sizes, *split_names(pool.columns.get(ARMS)), *others],
            tuned=[pool.columns[symbol] for symbol in ("lr", "batch") if symbol in pool.columns],
        )
        table = self._like_the_candidates(table[table[KNOWN_LOSS] > 0], name)
        law, runs = pool.read(table)
        try:
            runs.rows = runs.rows.assign(loss=table[KNOWN_LOSS])
            runs.columns["loss"] = KNOWN_LOSS
            average_seeds(replace(runs, left_out={}), law.keys(runs.rows))
        except Pooled as pooled:
            self.faults[
                f"the runs in {name} also differ in {pooled.names[0]}, which the law would ignore; fix that key "
                "under params, sweep it too, or keep the rows of one value"
            ] = None
        wanted = [each for each in table.columns if each in (*pool.table.columns, KNOWN_LOSS, "run_id", SEED_KEY)]
        kept = table.loc[runs.rows.index, wanted]
        return kept.assign(**{KNOWN: name}).set_axis([f"{name}:{row}" for row in kept.index])

    def _like_the_candidates(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        """Where the table varies a parameter that the sweep fixes, keep the runs that have the sweep's value."""
        read = {*self.pool.columns.values(), *self.pool.variable_names}
        unread, roles = [each for each in table.columns if each not in read], roles_of(table, {})
        for parameter, value in self.plan.points[0].params.items():
            if parameter in read or parameter in self.plan.varied or self.plan.roles.of(parameter) is Role.SEED:
                continue
            column = counterpart(parameter, self.plan.roles.of(parameter), unread, roles)
            if column and self.pool.table[parameter].astype(str).nunique() == 1:
                is_alike = table[column].map(label) == label(value)
                if is_alike.any() and not is_alike.all():
                    count = (~is_alike).sum()
                    self.warnings[f"{count} runs in {name} are left out, since their {column} is not {value}"] = None
                    table = table[is_alike]
        return table


# The main part.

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
        options = options.over(Options(roles=declared_in(plan.sweep, plan.roles)))
        try:
            self.pool = self._with_every_axis(Pool(self.table, _as_one_law(options.over(Options(loss=_METRIC)))))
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
        """Fit the law to these done runs and the known ones, or say why it cannot be. Most looks find no new run."""
        by_id = {member.run.id: member for member in members}
        known = self.known.runs(history)
        key = tuple(sorted(by_id)), len(known), draws
        if key not in self._fits:
            self._fits = dict(list(self._fits.items())[1 - _FITS_KEPT :])
            try:
                results = self._results([by_id[id] for id in key[0]], history)
                assert self.pool.options.loss
                table = with_known(results, known, self.pool.options.loss) if len(known) else results
                self._fits[key] = self.pool.fit(table, draws)
            except SweepError as error:
                self._fits[key] = error
        return self._fits[key]

    def _results(self, members: list[Member], history: History) -> pd.DataFrame:
        rows = [self._values(member, history) for member in members]
        keep = select(rows, self.rules, self.sweep.file.origin("fit", "where")) if rows else []
        kept = [row for row, is_kept in zip(rows, keep, strict=True) if is_kept]
        table = pd.DataFrame(kept, index=[row["run_id"] for row in kept])
        table.attrs["swept"] = self.swept
        return table

    def _values(self, member: Member, history: History) -> dict[str, Any]:
        metrics, loss = history.metrics(member.run), history.outcome(member.run).value
        if self._metric_is_score and loss is not None and self.pool.options.loss == _METRIC:
            loss = loss_beside(loss, metrics)
        return metrics | member.params | {"state": "done", "run_id": member.run.id, _METRIC: loss}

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

    def loss_of(self, member: Member, history: History) -> float | None:
        """Return what the law calls a done run's loss."""
        return self.pool.loss_of(self._values(member, history))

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


def _as_one_law(options: Options) -> Options:
    """Arms that are compared share the general law, whatever law is fitted to the reference for show."""
    return replace(options, law=None, params=None, by=None) if options.compare else options
