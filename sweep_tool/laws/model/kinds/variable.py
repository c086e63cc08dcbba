"""What a kind of variable supplies. To add one, write a file beside this one and list it in `registry.py`."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Params, Rows
from sweep_tool.laws.model.inputs import Input, Numeric, numbers_of
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column

# Standardised numbers that describe a run, by name: N, D, and those of the variables that the law has applied so far.
# A variable's effect may depend on them.
Features = Mapping[str, Array]
# For each feature, how far a unit of it may move the log of a hyperparameter's best value.
Influences = Mapping[str, float]

SIZE_UNIT = 1.5  # the features N and D are logs, measured from the middle of the data in steps of this


@dataclass(frozen=True)
class Effect:
    """What a variable adds to the logs of N, D, the loss and its floor E."""

    size: Array | float = 0.0
    tokens: Array | float = 0.0
    level: Array | float = 0.0
    floor: Array | float = 0.0
    roughness: Array | float = 0.0  # how far off its shape may be here, as a deviation in log loss
    features: Features = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Variable(Input):
    """Its fields are saved with a fit, so they must be plain values."""

    kind: ClassVar[str]
    stage: ClassVar[int]  # variables are applied in this order, and each sees the features of those before it
    is_chosen: ClassVar[bool] = True  # whether a recipe can choose it
    has_default: ClassVar[bool] = False  # whether a prediction may leave it out, and get it at its best

    @classmethod
    def from_columns(cls, columns: Sequence[Column], runs: Runs) -> Self | None:
        """Return the variable that the first column belongs to, or None if that is of another kind.

        It may take any of the later columns too. Its `keys` say which it has taken.
        """
        return None

    @property
    def order(self) -> tuple[int, int]:
        return self.stage, 0

    @property
    def influences(self) -> Influences:
        """The features that its effect has."""
        return {}

    def parameters(self, earlier: Influences) -> list[Parameter]:
        """List its unknowns, each with a prior."""
        raise NotImplementedError

    def natural(self, solved: Params) -> Params:
        """Return all the parameters, with its own converted to those that `effect` reads."""
        return solved

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        """Each parameter is a column with a value for each draw, so make an array of a column of `rows` first."""
        raise NotImplementedError

    @property
    def turn(self) -> int:
        """When a recipe's value is rounded. What the size depends on comes before the size, in turn 0."""
        return 0

    def rounded(self, best: Mapping[str, float], tried: pd.DataFrame) -> list[dict[str, float]]:
        """List values near the best that a trainer can take, the nearest first. Both arguments go by name."""
        near = [_near(value, tried[name]) for name, value in best.items()]
        return [dict(zip(best, values, strict=True)) for values in itertools.product(*near)]


@dataclass(frozen=True, kw_only=True)
class NumericVariable(Numeric, Variable):
    centre: float  # of the runs, on its scale
    spread: float  # their standard deviation

    def from_question(self, asked: pd.DataFrame) -> dict[str, Array]:
        if self.name in asked:
            self.scale.check(self.name, numbers_of(asked[self.name]))
        return super().from_question(asked)


def weighted_sum(params: Params, prefix: str, features: Features) -> Array:
    """Multiply each feature by the parameter that is named after it, and add them up."""
    return sum((params[prefix + name] * values for name, values in features.items()), start=np.zeros(1))


def _near(value: float, tried: pd.Series) -> list[float]:
    """A whole number must be one of those that were tried."""
    if tried.dtype.kind not in "iu":
        return [float(f"{value:.3g}")]
    return sorted(map(int, tried.unique()), key=lambda each: abs(math.log1p(abs(each)) - math.log1p(abs(value))))
