"""The mathematics of a loss law: all that the solver, the bootstrap and the checks need to know of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Params
from sweep_tool.laws.priors import Prior
from sweep_tool.laws.solver import Array, Model, Objective, Solutions

Rows: TypeAlias = pd.DataFrame | Mapping[str, Array]


class CurveOnRows(Model, Protocol):
    """A curve on fixed rows, in the form that the solver works on."""

    names: list[str]  # of the parameters, in the order of theta's columns
    prior: Prior | None

    def starts(self, loss: Array, objective: Objective) -> Array:
        """Return the values of theta that the solver should start from."""

    def params(self, theta: Array) -> Params:
        """Convert theta to the parameters as the formula writes them."""


@dataclass(frozen=True)
class Optimum:
    model: CurveOnRows
    theta: Array  # the optimum reached from each start, best first
    totals: Array  # the objective of each

    @classmethod
    def best_first(cls, model: CurveOnRows, solutions: Solutions) -> "Optimum":
        order = np.argsort(solutions.totals)
        return cls(model, solutions.theta[order], solutions.totals[order])

    @property
    def best(self) -> Array:
        """The best theta, in the shape (1, parameters)."""
        return self.theta[:1]


class Plausible(NamedTuple):
    """A parameter's best value, and the range of those that fit about as well."""

    best: float
    low: float
    high: float


class Drift(NamedTuple):
    """How much a curve's error grows beyond its data, over and above what the error model foresees."""

    least: float  # a deviation in log loss after one decade, however well it fitted; its square grows with the decades
    share_of_backtests: float  # it grows by this share of what the back-tests missed by, if that is more


class Curve(ABC):
    # Chosen so that 95% intervals hold on published tables: `benchmarks/extrapolation.py` measures it.
    drift: ClassVar[Drift] = Drift(least=0.012, share_of_backtests=0.6)
    inputs: tuple[str, ...]  # the columns that the loss depends on

    @abstractmethod
    def loss(self, params: Params, rows: Rows) -> Array:
        """Return the loss for each set of parameters and each row, in the shape (sets, rows)."""

    @abstractmethod
    def on(self, rows: pd.DataFrame) -> CurveOnRows:
        """Fix the curve to these rows, for the solver."""

    @abstractmethod
    def optimise(self, rows: pd.DataFrame, objective: Objective) -> Optimum:
        """Find the best parameters for these rows. Refuse rows that cannot determine them."""

    def refusal(self, rows: pd.DataFrame) -> str | None:
        """Say why these rows cannot determine the curve, if it has a reason of its own."""
        return None

    def is_anchored_by(self, rows: pd.DataFrame) -> bool:
        """Return whether the rows include those that the parameters are measured against, if there are any such."""
        return True

    def is_too_uncertain(self, name: str, values: Plausible, lowest_loss: float) -> bool:
        """Return whether a parameter's range is so wide that it should be reported as not identified."""
        if values.low > 0:
            return values.high > 5 * values.low
        return values.high - values.low > 2 * abs(values.best)

    def headline_parameters(self, names: list[str]) -> list[str]:
        """Choose the parameters that deserve a warning when outliers move them."""
        return names
