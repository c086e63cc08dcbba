"""The best value of everything that a question leaves open, within its budget and its limits.

Precisions and categories are tried in every combination. For each, `lowest` finds the numbers. A number's range
comes from searching again with each draw of the parameters.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.estimate import Array, Params
from sweep_tool.laws.model.inputs import Coordinate, Labelled
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE, SIZES

MAX_COMBINATIONS = 500
# Sizes are tried from 1e-5 to 1e3 times that at which N equals D.
_SIZES = Coordinate("N", np.log(1e-5), np.log(1e3), steps=401)
_MOVES = np.array([-1.2, -0.5, 0.5, 1.2])

Values = dict[str, Array]  # by key, each with a row for each set of parameters
Point = Mapping[str, Array]  # a coordinate in each dimension, with a row for each function

_WIDE_ROUNDS = 2  # look over a dimension's whole range; the later rounds look near the best so far
_MAX_ROUNDS = 30
_NEARBY = np.linspace(-1, 1, 9)
_NEARBY_SHARE = 1 / 20  # of the range
_SETTLED = 1e-4  # a move, as a share of the range


@dataclass(frozen=True)
class Space:
    """The runs that a question allows, with its precisions and categories set."""

    law: Law
    tried: pd.DataFrame
    given: Mapping[str, Array]  # by key; C is the budget
    limits: Limits
    fills_memory: bool = False  # whether N is the largest that fits

    @property
    def _searches_size(self) -> bool:
        return {"N", "D"} <= set(self.law.sizes) - set(self.given) and not self.fills_memory

    @property
    def dimensions(self) -> list[Coordinate]:
        others = [each for variable in self.law.other_inputs for each in variable.dimensions(self.tried, self.given)]
        return [_SIZES, *others] if self._searches_size else others

    def run_at(self, point: Point) -> Values:
        """Return the law's inputs at a point of the dimensions. Its sizes are NaN if the limits rule it out."""
        law, cost, (memory, served) = self.law, self.law.cost, (self.limits.memory, self.limits.serve_tokens)
        run = dict(self.given)
        for variable in law.other_inputs:
            run |= variable.values_at(point, self.given)
        if self._searches_size:
            run["N"] = np.sqrt(run["C"] / 6) * np.exp(point["N"])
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

    def _lowest(self, columns: Params, count: int) -> Point:
        with np.errstate(all="ignore"):
            return lowest(lambda at: self.law.function(columns, self.run_at(at)), self.dimensions, count)

    def _with_loss(self, columns: Params, point: Point, count: int) -> Values:
        with np.errstate(all="ignore"):
            run = self.run_at(point)
            run["loss"] = self.law.function(columns, run)
        return {key: np.broadcast_to(values, (count, 1))[:, 0] for key, values in run.items()}

    def best(self, params: Params) -> Values:
        """Return the best run under each set of parameters, with its `loss`."""
        columns = {name: values[:, None] for name, values in params.items()}
        count = max(len(values) for values in (*params.values(), *self.given.values()))
        return self._with_loss(columns, self._lowest(columns, count), count)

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


def ranked_options(
    law: Law, tried: pd.DataFrame, best: Params, given: Mapping[str, object], limits: Limits
) -> list[Option]:
    """Return the best run for each combination of the precisions and categories that are open, best first."""
    check(law, given, limits)
    open_labels = [each for each in law.other_inputs if isinstance(each, Labelled) and each.key not in given]
    if math.prod(len(each.levels) for each in open_labels) > MAX_COMBINATIONS:
        names = ", ".join(each.name for each in open_labels)
        raise SweepError(f"{names} have more than {MAX_COMBINATIONS} combinations; give some of them a value")
    options = []
    # The reference comes first, and so wins a tie.
    for levels in itertools.product(*(dict.fromkeys([each.reference, *each.levels]) for each in open_labels)):
        fixed = {**given, **{each.key: level for each, level in zip(open_labels, levels, strict=True)}}
        space = Space(law, tried, {key: np.array([[value]]) for key, value in fixed.items()}, limits)
        if found := [each for each in _options_in(space, best) if np.isfinite(each.run["loss"])]:
            options.append(min(found, key=lambda option: option.run["loss"]))
    if not options:
        raise SweepError(_why_nothing_fits(limits))
    options.sort(key=lambda option: option.run["loss"])
    if options[0].space.is_at_extreme(options[0].run):
        raise SweepError("this fit has no best size at that budget: its loss keeps falling towards one extreme")
    return options


def _options_in(space: Space, best: Params) -> list[Option]:
    return [Option(each, {key: values.item() for key, values in each.best(best).items()}) for each in _cases(space)]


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


def lowest(function: Callable[[Point], Array], dimensions: Sequence[Coordinate], count: int) -> Point:
    """`function` takes coordinates that broadcast to (count, tries), and returns values of that shape."""
    point = {each.key: np.full((count, 1), (each.low + each.high) / 2) for each in dimensions}
    is_one_fine_grid = len(dimensions) == 1 and dimensions[0].steps > 100
    for round_number in range(1 if is_one_fine_grid else _MAX_ROUNDS):
        largest_move = 0.0
        for key, low, high, steps in (each for each in dimensions if each.high > each.low):
            if round_number < _WIDE_ROUNDS:
                tries = np.linspace(low, high, steps)[None]
            else:
                reach = (high - low) * min(_NEARBY_SHARE, 4 / steps)
                tries = np.clip(point[key], low + reach, high - reach) + reach * _NEARBY
            values = np.broadcast_to(function({**point, key: tries}), (count, tries.shape[1]))
            best = _refined(np.broadcast_to(tries, values.shape), values, point[key])
            largest_move = max(largest_move, np.abs(best - point[key]).max() / (high - low))
            point[key] = best
        if round_number >= _WIDE_ROUNDS and largest_move < _SETTLED:
            break
    return point


def _refined(tries: Array, values: Array, before: Array) -> Array:
    """Return each row's best try, moved to the bottom of a parabola through its neighbours if it has two."""
    values = np.nan_to_num(values, nan=np.inf, posinf=np.inf)
    best = values.argmin(axis=1)[:, None]
    inner = np.clip(best, 1, values.shape[1] - 2)
    left, middle, right = (np.take_along_axis(values, inner + offset, axis=1) for offset in (-1, 0, 1))
    with np.errstate(all="ignore"):
        shift = np.clip((left - right) / (2 * np.maximum(left - 2 * middle + right, 1e-300)), -1, 1)
    shift = np.where((best == inner) & np.isfinite(left + right), shift, 0.0)
    found = np.take_along_axis(tries, best, axis=1) + shift * (tries[:, 1:2] - tries[:, :1])
    return np.where(np.isfinite(values.min(axis=1, keepdims=True)), found, before)
