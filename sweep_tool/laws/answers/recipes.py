"""The best value of everything that a question leaves open, within its budget and its limits.

Precisions and categories are tried in every combination. For each, `search.py` finds the numbers. If the best rate is
not safe, or a rule is broken, the search is made again within those bounds. A number's range comes from searching again
with each draw of the parameters.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.search import Point, closer, lowest
from sweep_tool.laws.estimate import Array, Params, Rows
from sweep_tool.laws.model.edge import CAUTION
from sweep_tool.laws.model.inputs import Coordinate
from sweep_tool.laws.model.kinds.shape import Shape, shape_of
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.model.rules import Rule
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE, SIZES

MAX_COMBINATIONS = 500
# Sizes are tried from 1e-5 to 1e3 times that at which N equals D.
_SIZES = Coordinate("N", np.log(1e-5), np.log(1e3), steps=401)
_ROUNDS_OF_SIZE = 8
_PENALTY = 5.0  # on the log loss, for each unit by which a rule is broken
_SLIGHT_BREACH = 1e-4
_SLOPE_IN_SIZE = 0.05  # of the log loss; the price of a shape that misses the size that was asked for
_MOVES = np.array([-1.2, -0.5, 0.5, 1.2])

Values = dict[str, Array]  # by key, each with a row for each set of parameters


@dataclass(frozen=True)
class Space:
    """The runs that a question allows, with its precisions and categories set."""

    law: Law
    tried: pd.DataFrame
    given: Mapping[str, Array]  # by key; C is the budget
    limits: Limits
    fills_memory: bool = False  # whether N is the largest that fits
    at_edge: bool = False  # whether the rate is the highest that is safe
    caution: Array | float = CAUTION  # in deviations of the edge
    rules: tuple[Rule, ...] = ()

    @property
    def _searches_size(self) -> bool:
        return {"N", "D"} <= set(self.law.sizes) - set(self.given) and not self.fills_memory

    @property
    def dimensions(self) -> list[Coordinate]:
        settled = {*self.given, *([self.law.edge.rate] if self.law.edge and self.at_edge else [])}
        others = [each for variable in self.law.other_inputs for each in variable.dimensions(self.tried, settled)]
        return [_SIZES, *others] if self._searches_size else others

    def run_at(self, point: Point) -> Values:
        """Return the law's inputs at a point of the dimensions. Its sizes are NaN if the limits rule it out."""
        law, settings = self.law, dict(self.given)
        for variable in law.other_inputs:
            settings |= variable.values_at(point, self.given)
        run = self._with_sizes(settings, point)
        shape, hours = shape_of(law), self.limits.gpu_hours if "C" in self.given else None
        is_shape_open = shape and shape.lacks(self.given)
        is_size_direct = self._searches_size or "N" in self.given or (self.fills_memory and not law.cost.weight_bytes)
        # The size may depend on the speed or on a cost that reads the shape, and both of those depend on the size.
        for _ in range(0 if not (is_shape_open or hours) else 1 if is_size_direct else _ROUNDS_OF_SIZE):
            if shape and is_shape_open:
                settings |= shape.of_size(run["N"], point, self.given)
            if hours:
                settings["C"] = hours / law.timing.hours_per_flop(settings | {"N": run["N"]}, self.limits.setup)
            run = self._with_sizes(settings, point)
        if law.edge and self.at_edge:
            run[law.edge.rate] = law.edge.highest(run, self.caution)
        return run

    def _with_sizes(self, settings: Values, point: Point) -> Values:
        law, cost, (memory, served) = self.law, self.law.cost, (self.limits.memory, self.limits.serve_tokens)
        run = dict(settings)
        if self._searches_size:
            run["N"] = np.sqrt(self.given["C"] / 6) * np.exp(point["N"])
        elif self.fills_memory and memory:
            run["N"] = cost.size_that_fills(memory, law.numbers(run))
        if "C" in run and served:
            run |= self._within_budget(run, served)
        run |= cost.third_size(law.numbers(run))
        if memory and not self.fills_memory:
            run["N"] = np.where(cost.bytes_of(law.numbers(run)) <= memory, run["N"], np.nan)
        return run

    def _within_budget(self, run: Values, served: float) -> Values:
        """Return the FLOPs that serving leaves for training, with the size if that is still open."""
        cost, numbers = self.law.cost, self.law.numbers(run)
        size = run["N"] if "N" in run else cost.size_that_costs(run["C"], numbers, served=served)
        left = run["C"] - cost.of_serving({**numbers, "N": size}, served)
        return {"N": size, "C": np.where(left > 0, left, np.nan)}

    def breach(self, run: Rows) -> Array:
        numbers = self.law.numbers(run) if self.rules else {}
        return sum((rule.breach(numbers) for rule in self.rules), start=np.zeros(()))

    def _lowest(self, columns: Params, count: int) -> Point:
        def cost(point: Point) -> Array:
            run = self.run_at(point)
            return self.law.function(columns, run) * (1 + _PENALTY * self.breach(run))

        with np.errstate(all="ignore"):
            found = lowest(cost, self.dimensions, count)
            return closer(cost, self.dimensions, found) if self.rules else found

    def _with_loss(self, columns: Params, point: Point, count: int) -> Values:
        with np.errstate(all="ignore"):
            run = self.run_at(point)
            run["loss"] = self.law.function(columns, run)
        return {key: np.broadcast_to(values, (count, 1))[:, 0] for key, values in run.items()}

    def best(self, params: Params) -> Values:
        """Return the best safe run under each set of parameters, with its `loss`."""
        columns = {name: values[:, None] for name, values in params.items()}
        count = max(len(values) for values in (*params.values(), *self.given.values()))
        found = self._with_loss(columns, self._lowest(columns, count), count)
        edge = self.law.edge
        if edge is None or self.at_edge or edge.rate in self.given:
            return found
        with np.errstate(all="ignore"):
            is_unsafe = found[edge.rate] > edge.highest(found, np.ravel(self.caution))
        if not is_unsafe.any():
            return found
        safe = replace(self, at_edge=True).best(params)
        return {key: np.where(is_unsafe, safe[key], values) for key, values in found.items()}

    def is_at_edge(self, run: Mapping[str, Any]) -> bool:
        """Say whether it is the risk that limits a run's rate."""
        edge = self.law.edge
        if edge is None or edge.rate in self.given:
            return False
        return bool(run[edge.rate] > 0.999 * edge.highest(run, self.caution).item())

    def near_best(self, params: Params) -> list[dict[str, float]]:
        """Return runs that differ from the best one in a single dimension, by a little or by a lot."""
        columns = {name: values[:, None] for name, values in params.items()}
        best, found = self._lowest(columns, 1), []
        for key, low, high, _ in self.dimensions:
            moved = np.clip(best[key].item() + min(1.0, (high - low) / 4) * _MOVES, low, high)
            moved = np.unique(moved[~np.isclose(moved, best[key].item())])
            runs = pd.DataFrame(self._with_loss(columns, {**best, key: moved[:, None]}, len(moved)))
            found += runs.dropna(subset="loss").to_dict("records")
        return found

    def is_at_extreme(self, run: Mapping[str, float]) -> bool:
        if not self._searches_size:
            return False
        step = (_SIZES.high - _SIZES.low) / (_SIZES.steps - 1)
        place = np.log(run["N"] / np.sqrt(self.given["C"].item() / 6))
        return not _SIZES.low + step < place < _SIZES.high - step


@dataclass(frozen=True)
class Option:
    """The best run with one combination of precisions and categories."""

    space: Space
    run: dict[str, float]  # by key, with its loss. Precisions and categories are text.
    limited_by: tuple[Rule, ...] = ()

    def rivals(self, params: Params) -> list[dict[str, float]]:
        return replace(self.space, at_edge=self.space.is_at_edge(self.run)).near_best(params)


def ranked_options(
    law: Law, tried: pd.DataFrame, best: Params, given: Mapping[str, object], limits: Limits
) -> list[Option]:
    """Return the best run for each combination of the precisions and categories that are open, best first.

    A rule that no such run can obey is passed over. It is then about the small runs, or the question overrides it.
    """
    given = {**given, **{key: float(value) for key, value in law.implied(given).items()}}
    check(law, given, limits)
    space = Space(law, tried, {key: np.array([[value]]) for key, value in given.items()}, limits)
    options = _ranked(space, best)
    if not options:
        raise SweepError(_why_nothing_fits(limits))
    if options[0].space.is_at_extreme(options[0].run):
        raise SweepError("this fit has no best size at that budget: its loss keeps falling towards one extreme")
    limiting = []
    for rule in law.rules:
        stricter = replace(space, rules=(*space.rules, rule))
        if stricter.breach(options[0].run) < _SLIGHT_BREACH:
            space = stricter
        elif obedient := _ranked(stricter, best):
            space, options = stricter, obedient
            limiting.append(rule)
    return [
        Option(replace(each.space, rules=space.rules), each.run, tuple(limiting))
        for each in options
        if space.breach(each.run) < _SLIGHT_BREACH
    ]


def _ranked(space: Space, best: Params) -> list[Option]:
    open_labels = [each for each in space.law.labelled if each.key not in space.given]
    if math.prod(len(each.levels) for each in open_labels) > MAX_COMBINATIONS:
        names = ", ".join(each.name for each in open_labels)
        raise SweepError(f"{names} have more than {MAX_COMBINATIONS} combinations; give some of them a value")
    options = []
    # The reference comes first, and so wins a tie.
    for levels in itertools.product(*(dict.fromkeys([each.reference, *each.levels]) for each in open_labels)):
        fixed = {each.key: np.array([[level]]) for each, level in zip(open_labels, levels, strict=True)}
        found = [_option_in(each, best) for each in _cases(replace(space, given={**space.given, **fixed}))]
        if allowed := [each for each in found if each]:
            options.append(min(allowed, key=lambda option: option.run["loss"]))
    return sorted(options, key=lambda option: option.run["loss"])


def _option_in(space: Space, best: Params) -> Option | None:
    run = {key: values.item() for key, values in space.best(best).items()}
    shape = shape_of(space.law)
    if shape and shape.lacks(space.given) and np.isfinite(run["loss"]):
        run = _buildable(space, shape, run, best)
    return Option(space, run) if np.isfinite(run["loss"]) and space.breach(run) < _SLIGHT_BREACH else None


def _buildable(space: Space, shape: Shape, run: dict[str, float], best: Params) -> dict[str, float]:
    """Return the best run near this one whose width and depth are whole steps."""
    shapes = shape.buildable(run, space.given)
    sizes = shape.size(shapes)
    given = {**space.given, **{str(key): values.to_numpy(float)[:, None] for key, values in shapes.items()}}
    is_size_asked = "N" in given or {"D", "C"} <= set(given)
    if not is_size_asked:
        given["N"] = sizes[:, None]
    runs = pd.DataFrame(replace(space, given=given, fills_memory=False).best(best))
    costs = np.log(runs.loss) + _SLOPE_IN_SIZE * np.abs(np.log(sizes / runs.N)) + (space.breach(runs) > _SLIGHT_BREACH)
    return {str(key): value for key, value in runs.iloc[costs.fillna(np.inf).argmin()].items()}


def _cases(space: Space) -> list[Space]:
    """The best size either fills the memory, or lies below the one that does."""
    free = replace(space, fills_memory=False)
    if not space.limits.memory or "N" in space.given or {"D", "C"} <= set(space.given):
        return [free]
    full = replace(space, fills_memory=True)
    return [full, free] if "C" in space.given else [full]


def drawn_runs(option: Option, draws: Params) -> pd.DataFrame:
    """Return the best run under each draw, with the option's precisions and categories."""
    cases = pd.concat(pd.DataFrame(space.best(draws)) for space in _cases(option.space)).dropna(subset="loss")
    runs = cases.sort_values("loss", kind="stable")
    return runs[~runs.index.duplicated()] if len(runs) else pd.DataFrame([option.run])


def check_size_is_known(law: Law, given: Mapping[str, Any] | pd.DataFrame, limits: Limits) -> None:
    shape = shape_of(law)
    if shape and shape.is_size_assumed and (limits != Limits() or {"N", "C"} & set(given) or not shape.implied(given)):
        raise SweepError(
            f"the runs have no size, so give {' and '.join(shape.keys)} and not a size or FLOPs; or let each run have "
            "n_params, under derive or as a metric"
        )


def check(law: Law, given: Mapping[str, object], limits: Limits) -> None:
    """Refuse a question whose sizes are left open without a limit, or cannot all hold."""
    known = {role for role in SIZES if role in given}
    if (limits.memory or limits.serve_tokens) and "N" not in law.sizes:
        raise SweepError("memory and serve_tokens limit the model's size, which this law does not depend on")
    if limits.memory and law.cost.total_size and not law.cost.weight_bytes:
        raise SweepError(
            f"the law's size counts active parameters, but all of {law.cost.total_size} take memory; say how much, as "
            "in --weight-bytes '2 * N * (1 + experts) / 2'"
        )
    if limits.serve_tokens and "C" not in known:
        raise SweepError("serve_tokens is paid for from a budget; give flops too")
    if "C" in known and "C" not in law.sizes:
        if unknown := [role for role in law.cost.sizes_read if role not in law.sizes]:
            names = " or ".join(ARGUMENT_OF_ROLE[role] for role in unknown)
            raise SweepError(
                f"the runs have no {names}, so the law cannot spend FLOPs; leave the budget out, or give the fit a cost"
            )
        if set(law.cost.sizes_read) <= known:
            raise SweepError(
                f"{' and '.join(ARGUMENT_OF_ROLE[role] for role in law.sizes)} fix the FLOPs; leave one out"
            )
        return
    if lacking := [role for role in law.sizes if role not in known and not (role == "N" and limits.memory)]:
        names = " and ".join(ARGUMENT_OF_ROLE[role] for role in lacking)
        raise SweepError(f"give a budget as either flops or gpu_hours, or give {names}")


def _why_nothing_fits(limits: Limits) -> str:
    if limits.memory and limits.serve_tokens:
        return "no such run both fits the memory and leaves FLOPs to train after serving; loosen one"
    if limits.memory:
        return "the weights of that run do not fit the memory; raise it, or leave the size open"
    if limits.serve_tokens:
        return "serving that many tokens leaves no FLOPs to train; raise the budget, or take a smaller size"
    return "the law gives no finite loss for such a run; check the values that were given"
