"""The panels that a law can ask for in its figure, each with the data that it shows. `show/` draws them.

In each, `rows` holds runs, with a column for each role, and `fitted` is the law's loss for each of them.
"""

from dataclasses import dataclass
from typing import NamedTuple, NotRequired, TypedDict

import pandas as pd

from sweep_tool.laws.estimate import Array, Minimum

# What a comparison holds. `fit --json` prints it as it is. `low` and `high` bound a 95% interval.


class Paired(TypedDict):
    recipe: str
    pairs: int  # settings at which both it and the reference finished
    difference: float  # its mean loss there minus the reference's
    low: float | None  # None for a single pair
    high: float | None


class AtSize(TypedDict):
    recipe: str
    n_params: float
    multiplier: float  # how many times the tokens the reference needs at this size to match it
    low: float
    high: float


class AtCompute(TypedDict):
    recipe: str
    flops: float
    multiplier: float  # how many times the compute the reference needs to match it, each with its best N and D
    low: float
    high: float


class Comparison(TypedDict):
    column: str  # that names the recipe; several are joined by commas
    reference: str
    verdict: str  # one sentence
    at: NotRequired[dict[str, float]]  # the sizes of the run that the verdict is about
    trends: NotRequired[dict[str, str]]  # how each arm's gain moves over the runs, in words
    paired: list[Paired]
    by_size: list[AtSize]
    by_compute: list[AtCompute]


# The main part.

MAX_CURVES = 8  # in one panel; more cannot be told apart


class Panel:
    """One pair of axes in a figure."""


class Series(NamedTuple):
    x: Array
    y: Array


@dataclass(frozen=True)
class LossBySize(Panel):
    """Loss against tokens, with a curve for each model size."""

    rows: pd.DataFrame
    precision: str | None = None  # that of all the rows, if the law tells precisions apart


@dataclass(frozen=True)
class LossByPrecision(Panel):
    """Loss against model size, with a curve for each precision."""

    rows: pd.DataFrame  # with their losses moved along the law to `tokens`
    tokens: float
    groups: list[str]


@dataclass(frozen=True)
class LossByCompute(Panel):
    """Loss against compute, for a law in compute alone."""

    rows: pd.DataFrame
    predictions: pd.DataFrame | None = None  # to mark, with the columns `flops`, `loss`, `low` and `high`


@dataclass(frozen=True)
class BestLossByCompute(Panel):
    """Loss against compute, with the law at the best N and D for each budget."""

    rows: pd.DataFrame
    fitted: Array
    groups: list[str]  # each gets a curve; empty if the law has no groups
    predictions: pd.DataFrame | None = None  # as in `LossByCompute`


@dataclass(frozen=True)
class LossByVariable(Panel):
    """Loss against one variable of a formula."""

    name: str
    runs: Series  # with their losses moved along the law to `held`
    held: dict[str, float]  # the value of each other variable


@dataclass(frozen=True, kw_only=True)
class EffectCurve:
    name: str
    law: Series  # its x is text for a precision or a category
    low: Array
    high: Array
    best: Series  # of one point
    runs: Series  # with their losses moved along the law to the curve's other settings


@dataclass(frozen=True, kw_only=True)
class EffectOfVariable(Panel):
    """Loss against a variable, with the others at their best. A mixture has a curve for each source."""

    name: str
    curves: list[EffectCurve]
    sizes: dict[str, float]  # the N and D that it is drawn at
    levels: dict[str, str]  # and the other precisions and categories


class ScoreByLoss(Panel):
    """Each task's score against the loss."""


class ScoreByCompute(Panel):
    """Each task's score against compute."""


@dataclass(frozen=True)
class FittedAgainstObserved(Panel):
    rows: pd.DataFrame
    fitted: Array


@dataclass(frozen=True)
class Residuals(Panel):
    rows: pd.DataFrame
    fitted: Array
    noise: float  # the 95% half-width of a log residual


@dataclass(frozen=True, kw_only=True)
class Efficiency(Panel):
    """The efficiency of a parameter at each precision, with its interval."""

    groups: list[str]
    widths: list[float] | None  # in bits; None unless each group has a width of its own
    best: Array
    low: Array
    high: Array
    between: Series | None  # against bits, if the law predicts widths that were not run


@dataclass(frozen=True)
class PairedDifferences(Panel):
    comparison: Comparison


@dataclass(frozen=True)
class MultipliersBySize(Panel):
    comparison: Comparison


@dataclass(frozen=True)
class MultipliersByCompute(Panel):
    comparison: Comparison


class Profile(NamedTuple):
    """Loss against model size at one compute budget."""

    runs: Series
    curve: Series
    minimum: Minimum


@dataclass(frozen=True)
class Profiles(Panel):
    profiles: list[Profile]


@dataclass(frozen=True, kw_only=True)
class BestForBudget(Panel):
    """The best N or the best D against compute."""

    role: str  # N or D
    column: str  # the same quantity in the answers of `allocate`
    exponent: float
    minima: Series


@dataclass(frozen=True)
class LossByRate(Panel):
    """Loss against learning rate, with a curve for each point."""

    rows: pd.DataFrame  # including those that were not the best of their point
    arm: str | None = None  # that all of them have


@dataclass(frozen=True, kw_only=True)
class TunedSetting(Panel):
    """The best learning rate or batch size against N or D."""

    role: str  # lr or batch
    column: str  # the same quantity in the answers of `predict`
    against: str  # N or D
    exponent: float
    runs: Series
    middle: dict[str, float]  # of the runs' N and D; the curve passes through it
    scaled_to_tokens: float | None  # the D to which the runs were moved along the law, if they were


@dataclass(frozen=True)
class DifferenceByCompute(Panel):
    comparison: Comparison
    curves: pd.DataFrame  # with `arm`, `flops`, `difference`, `low` and `high`
    pairs: pd.DataFrame  # with the first three of those, where the arm and the reference were both run
