"""What each variable does to the loss of a run like the largest, when the other variables are at their best."""

from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from sweep_tool.laws.answers import recipes
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.choices import as_given, choices_of
from sweep_tool.laws.answers.panels import EffectCurve, EffectOfVariable, Series
from sweep_tool.laws.estimate import Array, middle_95
from sweep_tool.laws.model.inputs import Input, Labelled, Scale
from sweep_tool.laws.model.kinds.category import Category
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.model.kinds.mixture import Mixture
from sweep_tool.laws.model.kinds.variable import Variable
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.options import ARMS
from sweep_tool.laws.uncertainty.intervals import Intervals

_STEPS = 60
_MARGIN = 0.08  # how far a curve reaches beyond the runs and the best value, as a share of their range


class Exponent(TypedDict):
    """How the best value of a hyperparameter moves with the size, for one value of a category."""

    category: str
    level: str
    value: float
    low: float
    high: float


class VariableSummary(TypedDict):
    """`fit --json` prints it as it is. A mixture has one for each source."""

    name: str
    kind: str
    tried: list[Any]  # the lowest and the highest value, or every level
    best: Any  # at the size and tokens of the largest run
    low: Any  # the 95% range of the best value
    high: Any
    effect: float  # how far above the best loss the worst value that was tried is, as a share
    note: str | None  # if the best value is undecided, or at the edge of what was tried
    exponents: NotRequired[list[Exponent]]


def has_effects(law: Law) -> bool:
    """Say whether there are variables to sum up. Arms alone have figures and tables of their own."""
    return law.has_choices or any(not each.is_arms for each in law.labelled)


def largest_run(intervals: Intervals) -> dict[str, float]:
    """Return the sizes of the fitted run with most compute."""
    sizes = intervals.estimate.rows[intervals.law.sizes]
    return {role: float(sizes[role].iloc[sizes.prod(axis=1).argmax()]) for role in intervals.law.sizes}


def options_at_largest_run(intervals: Intervals) -> list[recipes.Option]:
    estimate = intervals.estimate
    return recipes.ranked_options(intervals.law, estimate.rows, estimate.best, largest_run(intervals), Limits())


def summaries(intervals: Intervals) -> list[VariableSummary]:
    law, rows = intervals.law, intervals.estimate.rows
    options = options_at_largest_run(intervals)
    choices = {choice.name: choice for choice in choices_of(options, law.sizes, intervals)}
    found = []
    for variable in (each for each in law.other_inputs if isinstance(each, Variable)):
        for name in variable.names_to_show(rows):
            values = np.unique(_values(variable, name, rows))
            losses = law.loss(intervals.estimate.best, _varied(variable, name, options[0].run, values))[0]
            if isinstance(variable, Labelled):
                tried = [as_given(variable, level) for level in variable.levels]
            else:
                tried = [float(values[0]), float(values[-1])]
            choice = choices[name]
            found.append(
                VariableSummary(
                    name=name,
                    kind=variable.kind,
                    tried=tried,
                    best=choice.value,
                    low=choice.low,
                    high=choice.high,
                    effect=max(0.0, float(losses.max() / options[0].run["loss"] - 1)),
                    note=choice.note,
                )
            )
            if isinstance(variable, Hyperparameter):
                found[-1]["exponents"] = list(_exponents(variable, intervals))
    return found


def _exponents(variable: Hyperparameter, intervals: Intervals) -> Iterator[Exponent]:
    estimate = intervals.estimate
    if "N" not in estimate.rows or estimate.rows.N.nunique() < 2:
        return
    for each in (each for each in intervals.law.labelled if isinstance(each, Category) and "N" in each.trends):
        for level in each.levels:
            best, drawn = (
                variable.exponent(one, "N", each.trend(level, "N")) for one in (estimate.best, estimate.draws)
            )
            low, high = middle_95(drawn).tolist()
            name = estimate.columns[ARMS] if each.is_arms else each.name
            yield Exponent(category=name, level=level, value=best.item(), low=low, high=high)


def panels(intervals: Intervals) -> list[EffectOfVariable]:
    best, rows = options_at_largest_run(intervals)[0].run, intervals.estimate.rows
    return [
        EffectOfVariable(
            name=variable.name,
            curves=[_curve(intervals, variable, name, best) for name in variable.names_to_show(rows)],
            sizes=largest_run(intervals),
            levels={
                intervals.estimate.columns[ARMS] if each.is_arms else each.name: str(best[each.key])
                for each in intervals.law.labelled
                if each is not variable
            },
        )
        for variable in intervals.law.other_inputs
        if variable.names_to_show(rows)
    ]


def _curve(intervals: Intervals, variable: Input, name: str, best: dict[str, float]) -> EffectCurve:
    law, params, rows = intervals.law, intervals.estimate.best, intervals.estimate.rows
    tried, (best_value,) = _values(variable, name, rows), _values(variable, name, pd.DataFrame([best]))
    if isinstance(variable, Labelled):
        x = np.array(variable.levels)
    else:
        x = _around(np.append(tried, best_value), is_share=isinstance(variable, Mixture))
    bounds = intervals.with_bounds(_varied(variable, name, best, x))
    on_curve = law.loss(params, _varied(variable, name, best, tried))[0]
    return EffectCurve(
        name=name,
        law=Series(x, bounds["loss"]),
        low=bounds["low"],
        high=bounds["high"],
        best=Series(np.array([best_value]), np.array([best["loss"]])),
        runs=Series(tried, rows.loss.to_numpy() * on_curve / law.loss(params, rows)[0]),
    )


def _around(values: Array, *, is_share: bool) -> Array:
    """Spread points over the values. Positive ones that may take any size get a margin."""
    if is_share:
        return np.linspace(0, np.sqrt(values.max()), _STEPS) ** 2
    scale = Scale.suiting(values)
    low, high = scale.forward(np.array([values.min(), values.max()]))
    margin = _MARGIN * (high - low) if values.min() > 0 and values.max() > 4 * values.min() else 0
    return scale.inverse(np.linspace(low - margin, high + margin, _STEPS))


def _values(variable: Input, name: str, rows: pd.DataFrame) -> Array:
    labels = variable.labels(rows)
    return variable.numbers(rows)[name] if labels is None else labels


def _varied(variable: Input, name: str, run: dict[str, float], values: Array) -> pd.DataFrame:
    """Return a copy of the run for each value."""
    others = {key: value for key, value in run.items() if key not in variable.keys.values()}
    return pd.DataFrame({**others, **variable.set_to(name, values, run)})
