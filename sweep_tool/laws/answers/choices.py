"""A recipe as a row of an answer: each chosen value with its range, and a note on those that are in doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import first_few
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.recipes import Option, Space, drawn_runs
from sweep_tool.laws.estimate import Params, middle_95
from sweep_tool.laws.model.inputs import Input, Labelled
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.laws.table.groups import is_number
from sweep_tool.laws.uncertainty.intervals import Intervals, in_size

_MAX_DRAWS = 200  # where there is more to choose than the size
_MOST_OF_THE_RANGE = 0.8  # a choice whose own range covers this share of the tried one is undecided
_LEAST_SCATTER, _SCATTER_PER_DECADE = 0.07, 0.12  # deviations of the log of a hyperparameter's best value
_ON_EDGE = 0.01  # as a share of the tried range


@dataclass(frozen=True)
class ChosenValue:
    name: str
    value: Any
    low: Any
    high: Any
    note: str | None = None

    @property
    def columns(self) -> dict[str, Any]:
        return {self.name: self.value, f"{self.name}_low": self.low, f"{self.name}_high": self.high}


def choices_of(options: Sequence[Option], asked: Sequence[str], intervals: Intervals) -> list[ChosenValue]:
    """Describe what the best option chose. `asked` has the keys that the question set."""
    best, law, draws = options[0], intervals.law, intervals.estimate.draws
    if any(each.key != "N" for each in best.space.dimensions):
        draws = {name: values[:_MAX_DRAWS] for name, values in draws.items()}
    runs = drawn_runs(best, draws)
    found = list(_sizes(best, runs, asked))
    for variable in law.other_inputs:
        if isinstance(variable, Hyperparameter) and variable.key not in asked:
            found += _numbers(variable, best, _drawn_alone(variable, best, draws), asked)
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


def _drawn_alone(variable: Hyperparameter, best: Option, draws: Params) -> pd.DataFrame:
    """Return a hyperparameter's best value under each draw, for the rest of the recipe as it stands.

    The values are scattered further, since it is only nearly true that the best one follows a power law.
    """
    law, tried = best.space.law, best.space.tried
    rest = {key: np.array([[best.run[key]]]) for key in best.run.keys() - {variable.key, "loss"}}
    runs = pd.DataFrame(Space(law, tried, rest, Limits()).best(draws))
    decades = in_size(law, pd.DataFrame([best.run]), tried).item()
    scatter = np.hypot(_LEAST_SCATTER, _SCATTER_PER_DECADE * decades)
    moves = scatter * np.random.default_rng(0).standard_normal(len(runs))
    return runs.assign(**{variable.key: variable.scale.inverse(variable.coordinates(runs)[0] + moves)})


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
            choice = ChosenValue(
                name, choice.value, choice.low, choice.high, _doubt(variable, key, choice, best, tried)
            )
        yield choice


def _doubt(variable: Input, key: str, choice: ChosenValue, best: Option, tried: pd.DataFrame) -> str | None:
    """Say if the runs leave a number open, or if it lies at the edge of what was tried or beyond."""
    lowest, highest = tried[key].min(), tried[key].max()
    marks = pd.DataFrame([best.run] * 5).assign(**{key: [lowest, highest, choice.value, choice.low, choice.high]})
    start, end, value, low, high = max(variable.coordinates(marks), key=np.ptp)
    span, range_tried = end - start, f"{lowest:.3g} to {highest:.3g}"
    if min(high, end) - max(low, start) >= _MOST_OF_THE_RANGE * span:
        return f"{choice.name} is undecided: the runs allow nearly all of what was tried, {range_tried}"
    inside = min(value - start, end - value)
    is_share_of_zero = len(variable.keys) > 1 and lowest == 0 and value < end
    if inside > _ON_EDGE * span or (is_share_of_zero and end - value > _ON_EDGE * span):
        return None
    place = "at the edge" if inside > -_ON_EDGE * span else "beyond the edge"
    return f"{choice.name} is {place} of what was tried, {range_tried}"


def _level(variable: Labelled, options: Sequence[Option], intervals: Intervals) -> ChosenValue:
    """The range of a precision or a category spans the levels that the runs do not show to be worse."""
    firsts: dict[str, Option] = {}
    for option in options:
        firsts.setdefault(str(option.run[variable.key]), option)
    least_margins, _ = intervals.margins(pd.DataFrame([option.run for option in firsts.values()]))
    chosen, *rivals = [level for level, margin in zip(firsts, least_margins, strict=True) if margin <= 0]
    low, *_, high = sorted([chosen, chosen, *rivals], key=variable.levels.index)
    note = None
    if rivals:
        note = f"{variable.name} is undecided: the runs cannot tell {chosen} from {first_few(rivals, limit=5)}"
    elif variable.is_edge(chosen):
        note = f"{variable.name} is at the edge of what was tried, so a narrower width may be better still"
    return ChosenValue(
        variable.name, as_given(variable, chosen), as_given(variable, low), as_given(variable, high), note
    )


def as_given(variable: Labelled, level: str) -> str | float:
    """Return a level as a number, if all of the variable's are numbers."""
    if not all(map(is_number, variable.levels)):
        return level
    return int(level) if level.isdigit() else float(level)
