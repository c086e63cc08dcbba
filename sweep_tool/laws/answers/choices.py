"""A recipe as a row of an answer: each chosen value with its range, and a note on those that are in doubt."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from sweep_tool.errors import first_few
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.recipes import Option, Space, drawn_runs
from sweep_tool.laws.estimate import Array, Params, middle_95
from sweep_tool.laws.model.edge import MOST_RISK
from sweep_tool.laws.model.inputs import Input, Labelled
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.model.kinds.shape import ASPECT, Shape
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.laws.table.groups import is_number
from sweep_tool.laws.uncertainty.intervals import Intervals, in_size

_MAX_DRAWS = 200  # where there is more to choose than the size
_MOST_OF_THE_RANGE = 0.8  # a choice whose own range covers this share of the tried one is undecided
_LEAST_SCATTER, _SCATTER_PER_DECADE = 0.07, 0.12  # deviations of the log of a hyperparameter's best value
_CLOSE = 0.01  # in log loss
_ON_EDGE = 0.01  # as a share of the tried range


@dataclass(frozen=True)
class ChosenValue:
    name: str
    value: Any
    low: Any
    high: Any
    note: str | None = None
    doubt: Literal["undecided", "at_edge"] | None = None  # the field of a recipe that lists it

    @property
    def columns(self) -> dict[str, Any]:
        return {self.name: self.value, f"{self.name}_low": self.low, f"{self.name}_high": self.high}


def some_draws(best: Option, draws: Params) -> Params:
    if best.space.rules or any(each.key != "N" for each in best.space.dimensions):
        return {name: values[:_MAX_DRAWS] for name, values in draws.items()}
    return draws


def choices_of(options: Sequence[Option], asked: Sequence[str], intervals: Intervals) -> list[ChosenValue]:
    """Describe what the best option chose. `asked` has the keys that the question set."""
    best, law = options[0], intervals.law
    draws = some_draws(best, intervals.estimate.draws)
    runs = drawn_runs(best, draws)
    found = list(_sizes(best, runs, asked))
    for variable in sorted(law.other_inputs, key=lambda each: not isinstance(each, Shape)):
        if isinstance(variable, Hyperparameter) and variable.key not in asked:
            found += _numbers(variable, best, _drawn_alone(variable, best, draws), asked)
        elif isinstance(variable, Shape):
            found += _shape(variable, best, runs, asked)
        elif not isinstance(variable, Labelled):
            found += _numbers(variable, best, runs, asked)
        elif variable.key not in asked:
            found.append(_level(variable, options, intervals))
    return found


def _sizes(best: Option, runs: pd.DataFrame, asked: Sequence[str]) -> Iterator[ChosenValue]:
    for role in best.space.law.sizes:
        if role in asked:
            continue
        # The tokens are taken through their inverse, so that each end of their range goes with one of the size's.
        low, high = 1 / middle_95(1 / runs[role].to_numpy())[::-1] if role == "D" else middle_95(runs[role].to_numpy())
        yield _around(ARGUMENT_OF_ROLE[role], best.run[role], low, high)


def scatter_of_best(best: Option) -> float:
    """Return how far the log of a hyperparameter's best value may lie from the power law that is fitted to it."""
    decades = in_size(best.space.law, pd.DataFrame([best.run]), best.space.tried).item()
    return float(np.hypot(_LEAST_SCATTER, _SCATTER_PER_DECADE * decades))


def _drawn_alone(variable: Hyperparameter, best: Option, draws: Params) -> pd.DataFrame:
    """Return a hyperparameter's best value under each draw, for the rest of the recipe as it stands.

    Each is within the bounds of the search, and is safe and allowed.
    """
    law, tried = best.space.law, best.space.tried
    rest = {key: np.array([[best.run[key]]]) for key in best.run.keys() - {variable.key, "loss"}}
    space = Space(law, tried, rest, Limits(), rules=best.space.rules)
    runs = pd.DataFrame(space.best(draws))
    ((_, low, high, _),) = space.dimensions
    moves = scatter_of_best(best) * np.random.default_rng(0).standard_normal(len(runs))
    moved = runs.assign(
        **{variable.key: variable.scale.inverse(np.clip(variable.coordinates(runs)[0] + moves, low, high))}
    )
    is_allowed = np.broadcast_to(space.breach(moved) == 0, len(runs))
    if law.edge and variable.key == law.edge.rate:
        is_allowed = is_allowed & (law.edge.risk(moved) <= MOST_RISK)
    return runs.assign(**{variable.key: np.where(is_allowed, moved[variable.key], runs[variable.key])})


def _shape(shape: Shape, best: Option, runs: pd.DataFrame, asked: Sequence[str]) -> Iterator[ChosenValue]:
    for (name, key), step in zip(shape.keys.items(), shape.steps, strict=True):
        if key not in asked:
            value, (low, high) = (
                int(best.run[key]),
                step * np.maximum(1, np.round(middle_95(runs[key].to_numpy()) / step)),
            )
            yield ChosenValue(name, value, min(int(low), value), max(int(high), value))
    if shape.dimensions(best.space.tried, asked):
        chosen, drawn, tried = (shape.numbers(each)[ASPECT] for each in (best.run, runs, best.space.tried))
        choice = _around(ASPECT, chosen.item(), *middle_95(drawn))
        marks = [tried.min(), tried.max(), choice.value, choice.low, choice.high]
        yield _with_doubt(choice, np.log(marks), tried)


def _around(name: str, value: float, low: float, high: float) -> ChosenValue:
    return ChosenValue(name, value, min(float(low), value), max(float(high), value))


def _numbers(variable: Input, best: Option, runs: pd.DataFrame, asked: Sequence[str]) -> Iterator[ChosenValue]:
    chosen, tried = pd.DataFrame([best.run]), best.space.tried
    values, drawn = variable.numbers(chosen), variable.numbers(runs)
    searched = {each.key for each in best.space.dimensions}
    for name, value in values.items():
        key = variable.keys[name]
        if key in asked:
            continue
        choice = _around(name, value.item(), *middle_95(drawn[name]))
        if key in searched:
            marks = [tried[key].min(), tried[key].max(), choice.value, choice.low, choice.high]
            places = max(variable.coordinates(pd.DataFrame([best.run] * 5).assign(**{key: marks})), key=np.ptp)
            choice = _with_doubt(choice, places, tried[key].to_numpy(), is_share=len(variable.keys) > 1)
        yield choice


def _with_doubt(choice: ChosenValue, places: Array, tried: Array, *, is_share: bool = False) -> ChosenValue:
    """Say if the runs leave a number open, or if it lies at the edge of what was tried or beyond.

    `places` has the ends of what was tried, and the choice with the ends of its range, on the variable's scale.
    """
    start, end, value, low, high = places
    span, range_tried = end - start, f"{tried.min():.3g} to {tried.max():.3g}"
    if min(high, end) - max(low, start) >= _MOST_OF_THE_RANGE * span:
        note = f"{choice.name} is undecided: the runs allow nearly all of what was tried, {range_tried}"
        return replace(choice, note=note, doubt="undecided")
    inside = end - value if is_share and tried.min() == 0 else min(value - start, end - value)
    if inside > _ON_EDGE * span:
        return choice
    place = "at the edge" if inside > -_ON_EDGE * span else "beyond the edge"
    return replace(choice, note=f"{choice.name} is {place} of what was tried, {range_tried}", doubt="at_edge")


def _level(variable: Labelled, options: Sequence[Option], intervals: Intervals) -> ChosenValue:
    """The range of a precision or a category spans the levels that the runs do not show to be worse."""
    firsts: dict[str, Option] = {}
    for option in options:
        firsts.setdefault(str(option.run[variable.key]), option)
    runs = pd.DataFrame([option.run for option in firsts.values()])
    least_margins, _ = intervals.margins(runs)
    # Those margins take the law for linear, so they lend a level that is far behind a chance that no draw gives it.
    drawn = np.log(intervals.law.loss(intervals.estimate.draws, runs))
    drawn = drawn[np.isfinite(drawn).all(axis=1)]  # far beyond the runs, a draw may overflow
    is_close = least_margins <= 0
    if len(drawn):
        is_close &= middle_95(drawn - drawn[:, :1])[0] < _CLOSE
    chosen, *others = firsts
    return level_among(variable, chosen, list(itertools.compress(others, is_close[1:])))


def level_among(variable: Labelled, chosen: str, rivals: list[str]) -> ChosenValue:
    """`rivals` are the other levels that may be as good."""
    low, *_, high = sorted([chosen, chosen, *rivals], key=variable.levels.index)
    choice = ChosenValue(variable.name, as_given(variable, chosen), as_given(variable, low), as_given(variable, high))
    if rivals:
        note = f"{variable.name} is undecided: the runs cannot tell {chosen} from {first_few(rivals, limit=5)}"
        return replace(choice, note=note, doubt="undecided")
    if variable.is_edge(chosen):
        note = f"{variable.name} is at the edge of what was tried, so a narrower width may be better still"
        return replace(choice, note=note, doubt="at_edge")
    return choice


def as_given(variable: Labelled, level: str) -> str | float:
    """Return a level as a number, if all of the variable's are numbers."""
    if not all(map(is_number, variable.levels)):
        return level
    return int(level) if level.isdigit() else float(level)
