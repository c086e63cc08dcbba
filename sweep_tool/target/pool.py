"""The points that might be run and the runs to predict, as a law sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import catalogue, estimating
from sweep_tool.laws.answers.answers import Limits, as_rows, tabulate
from sweep_tool.laws.answers.budget import tuning_laws
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.recipes import Option
from sweep_tool.laws.catalogue import FEWEST_WITH_PRIOR, confounding
from sweep_tool.laws.estimate import Array, Estimate
from sweep_tool.laws.method import method_for
from sweep_tool.laws.model import formula
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.model.inputs import Labelled
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.model.kinds.shape import shape_of
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.options import ARMS, FEW_DRAWS, LawSpec, Options
from sweep_tool.laws.result import class_of
from sweep_tool.laws.solver.optimum import Problem, fewest_points
from sweep_tool.laws.specifying import roles_for, specify
from sweep_tool.laws.table.columns import roles_of, with_derived_columns
from sweep_tool.laws.table.groups import is_number
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.uncertainty.error_model import ErrorScales, coordinates_of
from sweep_tool.names import column_named
from sweep_tool.roles import Role
from sweep_tool.target.measured import with_time_roles

# A run to predict, in a law's own terms.


@dataclass(frozen=True)
class Goal:
    given: dict[str, Any]  # by key. All else is taken at its best, so C alone stands for the best N and D
    limits: Limits = field(default_factory=Limits)
    name: str = ""  # for people
    is_on_ladder: bool = False  # whether its tokens follow from its shape, so that they cannot be chosen

    def with_values(self, given: dict[str, Any]) -> "Goal":
        return replace(self, given=self.given | given)

    def is_open(self, law: Law) -> bool:
        """Say whether it leaves anything to choose."""
        return self.limits != Limits() or any(each.lacks(self.given) for each in law.inputs)

    @property
    def question(self) -> dict[str, Any]:
        """What it gives, without FLOPs that only follow from its size and tokens."""
        sizes_fix_flops = {"N", "D"} <= self.given.keys()
        return {key: value for key, value in self.given.items() if key != "C" or not sizes_fix_flops}

    def question_for(self, law: Law) -> dict[str, Any]:
        question, shape = self.question, shape_of(law)
        if not (self.is_on_ladder and shape and shape.tokens) or "D" in question:
            return question
        if self.limits.sets_the_budget:
            raise SweepError("its tokens follow from its shape, so give it a shape or flops, and not hours or a loss")
        flops, (start, slope) = question.pop("C", None), shape.tokens
        if "N" not in question and flops and shape.lacks(question):
            question["N"] = float((flops / 6 / np.exp(start)) ** (1 / (1 + slope)))
        return question | ({"D": float(np.exp(start) * question["N"] ** slope)} if "N" in question else {})

    def options(self, fitted: FittedLaw) -> list[Option]:
        """Return the best runs that it allows, best first."""
        return fitted.options(self.question_for(fitted.law), self.limits)


def rows_of(goals: Sequence[Goal], fitted: FittedLaw) -> pd.DataFrame:
    """Return the law's inputs for each goal. Raise SweepError if the fit cannot place one."""
    return pd.DataFrame([goal.options(fitted)[0].run if goal.is_open(fitted.law) else goal.given for goal in goals])


# The points that might be run, as a law sees them.

_USUAL_LOSS = 2.5  # to plan by, before any run has finished
_USUAL_SCALES = ErrorScales(misfit=0.005, noise=0.004, growth=3.0)  # about those of published tables
_SAME = 0.01  # coordinates that are this near are those of one point


class Pool:
    """Rows of the table that agree in all that the law reads, such as seeds, make one point.

    Where arms are compared, each seed is a point of its own, so that only as many are run as the verdict needs.
    """

    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        """`table` has the parameters of each candidate. Raise SweepError if the law cannot read them."""
        self.table, self.options = table, options
        self.spec = replace(specify(table, self._options_for(table)), has_losses=False)
        law_class = class_of(self.spec.law if self.spec.law in catalogue.LAWS else formula.NAME)
        if not issubclass(law_class, Law):
            raise SweepError(f"the law {self.spec.law} does not predict a loss; use auto, or another loss law")
        self.law_class = law_class
        self.law, runs = self.read(table)
        if runs.left_out:
            raise SweepError(f"the law cannot place every point: some have {next(iter(runs.left_out))}")
        self.columns, self.keys = runs.columns, self.law.keys(runs.rows)
        self.seed = ["seed"] if options.compare and "seed" in runs.rows else []
        self.point_of_row: list[int] = runs.rows.groupby([*self.keys, *self.seed], sort=False).ngroup().tolist()
        firsts = runs.rows.drop_duplicates([*self.keys, *self.seed])
        self.first_rows, self.points = firsts.index, firsts.reset_index(drop=True)

    def read(self, table: pd.DataFrame) -> tuple[Law, Runs]:
        """Read the law's inputs from rows of parameters."""
        return self.law_class.read(table, replace(self.spec, roles=roles_for(table, self._options_for(table))))

    def _options_for(self, parameters: pd.DataFrame) -> Options:
        """Leave out what only a finished run has. With a shape, that may be its size and its tokens too."""
        options = replace(self.options, loss=None).for_columns(parameters.columns)
        if not roles_of(parameters, {}).names(Role.WIDTH, Role.DEPTH):
            return options
        reported: dict[str, Any] = {name: None for name in "ndc" if getattr(options, name) not in parameters}
        return replace(options, **reported)

    @property
    def has_reported_sizes(self) -> bool:
        """Whether only the trainer can tell a point's size."""
        shape = shape_of(self.law)
        return bool(shape and shape.is_size_assumed)

    def seen_by(self, fitted: FittedLaw, points: Array) -> pd.DataFrame:
        """Return some points, with the sizes that the fitted runs suggest for them if they have none of their own."""
        rows = self.points.iloc[points]
        rows = rows.drop(columns=["N", "C"], errors="ignore") if self.has_reported_sizes else rows
        rows = rows.assign(**fitted.law.implied(rows))
        tried = fitted.estimate.rows
        return rows.assign(**{role: tried[role].median() for role in fitted.law.sizes if role not in rows})

    def inputs_of(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the law's inputs for rows of parameters that may lie outside the pool."""
        sample = self.table.loc[self.first_rows[self._showing_each_level]]  # so that they are read as the pool was
        _, runs = self.read(pd.concat([table, sample], ignore_index=True))
        rows = runs.rows[runs.rows.index < len(table)]
        if len(rows) < len(table):
            raise SweepError(f"the law cannot place it, since it has {next(iter(runs.left_out))}")
        return rows[[key for key in dict.fromkeys([*self.keys, "N", "D"]) if key in rows]]

    @cached_property
    def _showing_each_level(self) -> list[int]:
        firsts = (np.unique(labels, return_index=True)[1] for labels in self.labels)
        return sorted({0, *(int(place) for places in firsts for place in places)})

    @property
    def variable_names(self) -> list[str]:
        """The names under which questions give the law's inputs, apart from its sizes and its group."""
        return [name for each in self.law.other_inputs if each is not self.law.arms for name in each.keys]

    def by_key(self, by_name: dict[str, Any]) -> dict[str, Any]:
        """Check values that are given as in a question, and return them under the law's keys."""
        rows = as_rows(tabulate(by_name), self.law, self.spec.law)
        return {str(key): values.item() for key, values in rows.items()}

    def name_of(self, key: str) -> str:
        """Return the table's name for one of the law's keys."""
        names = {own: name for each in self.law.other_inputs for name, own in each.keys.items()}
        if self.law.arms:
            names[self.law.arms.key] = self.columns[ARMS]
        return self.columns.get(key) or names.get(key, key)

    def check_placeable(self, goal: Goal) -> None:
        """Raise SweepError if no fit to these points could predict the goal's precision or category."""
        for each in self.law.other_inputs:
            if not isinstance(each, Labelled) or each.key not in goal.given:
                continue
            if (level := goal.given[each.key]) in each.levels:
                continue
            is_width = each is self.law.precision and all(map(is_number, (level, *each.levels)))
            if not (self.law.interpolates_widths and is_width):
                raise SweepError(f"no candidate has {self.name_of(each.key)} {level}{suggest(level, each.levels)}")

    def loss_of(self, values: dict[str, Any]) -> float | None:
        """Return the loss of one run, given its parameters and metrics."""
        assert self.options.loss
        table = with_derived_columns(pd.DataFrame([values]), self.options.loss)
        loss = table[column_named(self.options.loss, table.columns)].item()
        return float(loss) if pd.notna(loss) else None

    @cached_property
    def labels(self) -> list[Array]:
        """The value of each precision and category at each point."""
        return [labels for each in self.law.inputs if (labels := each.labels(self.points)) is not None]

    @cached_property
    def groups(self) -> Array:
        """The precision or arm of each point."""
        return self.points[self.law.arms.key].to_numpy(str) if self.law.arms else np.full(len(self.points), "")

    @cached_property
    def twins(self) -> Array:
        """A number for each point, which those share that differ only in their group."""
        others = [key for key in self.keys if not (self.law.arms and key == self.law.arms.key)]
        return self.points.groupby(others).ngroup().to_numpy() if others else np.zeros(len(self.points), int)

    @cached_property
    def sites(self) -> Array:
        """A number for each point, which those share that differ only in their arm and their hyperparameters."""
        own = {each.key for each in self.law.inputs if isinstance(each, Hyperparameter) or each is self.law.arms}
        return self.points.groupby([key for key in (*self.keys, *self.seed) if key not in own]).ngroup().to_numpy()

    @cached_property
    def coordinates(self) -> Array:
        return coordinates_of(self.law, self.points)

    @cached_property
    def is_moderate(self) -> Array:
        """Mark the points that take no hyperparameter near the ends of its range, where the best is seldom found."""
        marks = np.ones(len(self.points), bool)
        for each in self.law.inputs:
            if isinstance(each, Hyperparameter):
                values, places = np.unique(self.points[each.key], return_inverse=True)
                margin = len(values) // 4
                marks &= (margin <= places) & (places < len(values) - margin)
        return marks

    def covered_by(self, rows: pd.DataFrame) -> list[int]:
        """Return the points at which one of these rows of the law's inputs lies."""
        from scipy.spatial import KDTree

        def places(each: pd.DataFrame) -> Array:
            labelled = (one for one in self.law.inputs if isinstance(one, Labelled))
            codes = [pd.Index(one.levels).get_indexer(each[one.key]) for one in labelled]
            return np.column_stack([coordinates_of(self.law, each), *codes])

        distances, _ = KDTree(places(rows)).query(places(self.points), p=np.inf, distance_upper_bound=_SAME)
        return np.flatnonzero(np.isfinite(distances)).tolist()

    @cached_property
    def fewest_to_fit(self) -> int:
        levels = [len(set(labels)) for labels in self.labels]
        fewest = max([fewest_points(Problem(self.law, self.points.head(200).assign(loss=_USUAL_LOSS))), *levels])
        if self.law.has_choices:
            return max(fewest, 2 + self.coordinates.shape[1] + sum(levels) - len(levels))
        return fewest if self.law.is_regularised else max(fewest, len(self.law.parameters(self.points)) + 1)

    @cached_property
    def fewest_to_identify(self) -> int:
        return max(self.fewest_to_fit, FEWEST_WITH_PRIOR + len(set(self.groups)))

    def fault_of(self, chosen: list[int]) -> str | None:
        """Say why these points would not identify the law, if they would not."""
        if len(chosen) < self.fewest_to_identify:
            return f"the law needs {self.fewest_to_identify} points or more"
        rows = self.points.iloc[chosen]
        for key in self.keys:
            if rows[key].nunique() == 1 < self.points[key].nunique():
                return f"they would all have the same {self.name_of(key)}"
        return confounding(rows.N.tolist(), rows.D.tolist()) if self.law.sizes == ["N", "D"] else None

    def fit(self, results: pd.DataFrame, draws: int) -> FittedLaw:
        """Fit the law to a table of finished runs. Raise SweepError if they cannot determine it."""
        spec = self._spec_for(results)
        law, runs = estimating.prepare(self.law_class, results, spec)
        method = method_for(law, replace(self.options, draws=draws))
        return FittedLaw(spec.law, law, estimating.estimate(law, runs, method))

    def tuning_laws(self, results: pd.DataFrame) -> dict[str, Estimate]:
        """Fit each arm's best rate and batch size to a table of finished runs, at every rate."""
        spec = self._spec_for(results)
        law, runs = estimating.prepare(self.law_class, results, spec)
        return tuning_laws(results, runs.all_rows, law, spec)

    def _spec_for(self, results: pd.DataFrame) -> LawSpec:
        options = with_time_roles(self.options.for_columns(results.columns), results.columns)
        spec = replace(self.spec, roles=roles_for(results, options), has_losses=True)
        if options.compare and self.law.arms:  # whichever arm happened to finish first
            return replace(spec, reference=self.law.arms.reference)
        return spec

    def stand_in(self, chosen: list[int]) -> FittedLaw | None:
        """Return the fit that these points would give if their losses were typical, to plan by before there are any."""
        is_plain = self.law.sizes == ["N", "D"] and all(each is self.law.arms for each in self.law.other_inputs)
        if not (is_plain or self.law_class is GeneralLaw):
            return None
        try:
            law, runs = GeneralLaw.read(self.table.loc[self.first_rows[chosen]], self.spec)
            problem = Problem(law, runs.rows.assign(loss=_USUAL_LOSS))
            runs.rows = runs.rows.assign(loss=problem.values(problem.means[None])[0])
            law = law.settled(runs)
            estimate = estimating.estimate(law, runs, method_for(law, Options(draws=FEW_DRAWS)))
        except SweepError:  # they are too few, or too alike
            return None
        estimate.details["scales"] = _USUAL_SCALES
        return FittedLaw(self.spec.law, law, estimate)
