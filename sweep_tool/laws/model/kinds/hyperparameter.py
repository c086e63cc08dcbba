"""A setting with a best value, such as the learning rate. Its effect is a bowl whose bottom moves with N and D.

At the bottom it has no effect, so the rest of the law describes runs that are tuned.

In the general law, h is `cost` * u^2, where u is the log of the value over the best value. One side may be steeper.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Normal, Params, Rows
from sweep_tool.laws.model.inputs import Coordinate, Scale
from sweep_tool.laws.model.kinds.variable import SIZE_UNIT, Effect, Features, Influences, NumericVariable
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column
from sweep_tool.roles import HYPERPARAMETERS, Role

_INFLUENCE = 0.3
_ROUGHNESS = 0.2  # a real bowl is less like this one the further up its sides a run lies
_MOVES = np.linspace(-1.5, 1.5, 61)  # from the best value, to find round ones
_DEVIATION_OF_COST = 1.0  # in logs
_DEVIATION_OF_COST_EXPONENT = 0.3
_DEVIATION_OF_SKEW = 0.5
_LEAST_DEVIATION_OF_BEST = 1.0  # in logs


@dataclass(frozen=True)
class Family:
    """What is known of a hyperparameter before any run."""

    cost: float  # what a factor of e from the best value adds to the log loss
    skew: float  # above 0 if too high a value costs more than too low a one
    exponents: dict[str, Normal] = field(default_factory=dict)  # of the best value in N, D, C and earlier families
    reach: float = 1.0  # the factor by which a recipe may lie outside the values that were tried
    moves_the_edge: Normal = Normal(0, 0.2)  # noqa: RUF009, since it is immutable


# Each family's bottom may depend on those before it. The exponents span what has been published: for rates and batches
# by DeepSeek-AI 2024, Bjorck et al. 2024 and Li et al. 2025, and for weight decay by Bergsma et al. 2025.
FAMILIES = {
    "batch": Family(
        0.006,
        0.0,
        {"N": Normal(0, 0.2), "D": Normal(0.45, 0.2), "C": Normal(0.25, 0.15)},
        reach=100,
        moves_the_edge=Normal(0.4, 0.3),
    ),
    "rate": Family(
        0.006,
        0.4,
        {"N": Normal(-0.4, 0.3), "D": Normal(0, 0.25), "C": Normal(-0.15, 0.15), "batch": Normal(0.5, 0.3)},
        reach=100,
    ),
    "decay": Family(
        0.002,
        0.4,
        {"N": Normal(0, 0.35), "D": Normal(-0.2, 0.35), "batch": Normal(0.3, 0.5), "rate": Normal(-0.5, 0.5)},
        reach=3,
    ),
    "momentum": Family(0.002, 0.0),
    "other": Family(0.002, 0.0),
}
_FAMILY_OF_ROLE: dict[Role | None, str] = dict(zip(HYPERPARAMETERS, FAMILIES, strict=True))
_FAMILY_OF_ROLE[Role.SCHEDULE] = "other"  # such as the share of the run that the cooldown takes
_USUAL_EXPONENT = Normal(0, 0.25)


@dataclass(frozen=True, kw_only=True)
class Hyperparameter(NumericVariable):
    kind = "hyperparameter"
    stage = 4
    has_default = True

    family: str
    families: dict[str, str] = field(default_factory=dict)  # of the table's other hyperparameters

    @classmethod
    def from_columns(cls, columns: Sequence[Column], runs: Runs) -> Self | None:
        column = columns[0]
        family = _FAMILY_OF_ROLE.get(column.role)
        if family is None or not column.is_numeric:
            return None
        values = runs.rows[column.key].to_numpy(float)
        if values.min() < 0 or values.max() == 0:
            return None
        if family == "momentum" and values.max() < 1:
            scale = Scale("near one")
        else:
            scale = Scale("log", 0.0 if values.min() > 0 else float(values[values > 0].min() / 3))
        coordinates = scale.forward(values)
        return cls(
            name=column.name,
            key=column.key,
            scale=scale,
            centre=float(coordinates.mean()),
            spread=float(np.std(coordinates)),
            family=family,
            families={name: _FAMILY_OF_ROLE[runs.roles.of(name)] for name in runs.roles.names(*HYPERPARAMETERS)},
        )

    @property
    def order(self) -> tuple[int, int]:
        return self.stage, list(FAMILIES).index(self.family)

    @property
    def influences(self) -> Influences:
        return {self.name: _INFLUENCE}

    @property
    def moves_the_edge(self) -> Normal:
        return FAMILIES[self.family].moves_the_edge

    def _slope_name(self, feature: str) -> str:
        return f"{self.name}_{feature}" if feature in SIZES else f"h.{self.name}*{feature}"

    def exponent(self, params: Params, size: str, trend: str) -> Array:
        """Return the exponent of its best value in a size, for the runs that have a category's `trend`."""
        return params[self._slope_name(size)] + params[self._slope_name(trend)] / SIZE_UNIT

    def parameters(self, earlier: Influences) -> list[Parameter]:
        family = FAMILIES[self.family]
        found = [
            Parameter.near(f"{self.name}_best", self.centre, max(_LEAST_DEVIATION_OF_BEST, 1.5 * self.spread)),
            Parameter.near(f"{self.name}_cost", np.log(family.cost), _DEVIATION_OF_COST),
            Parameter(f"h.{self.name}_skew", -2, 2, Normal(family.skew, _DEVIATION_OF_SKEW)),
        ]
        for feature, influence in earlier.items():
            if feature in SIZES:
                prior = family.exponents.get(feature, _USUAL_EXPONENT)
                found.append(Parameter.near(f"h.{self.name}_cost*{feature}", 0, _DEVIATION_OF_COST_EXPONENT))
            else:
                prior = family.exponents.get(self.families.get(feature, ""), Normal(0, influence))
            found.append(Parameter.near(self._slope_name(feature), *prior))
        return found

    def natural(self, solved: Params) -> Params:
        best, cost = f"{self.name}_best", f"{self.name}_cost"
        if self.scale.kind == "near one":
            value = 1 - np.exp(-solved[best])
        else:
            value = np.exp(solved[best]) - self.scale.constant
        return solved | {best: value, cost: np.exp(solved[cost])}

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        distance = self.coordinates(rows)[0] - self.scale.forward(params[f"{self.name}_best"])
        log_cost = np.log(params[f"{self.name}_cost"])
        for feature, values in earlier.items():
            if feature in SIZES:  # in plain logs, so that the slopes are exponents
                values = values * SIZE_UNIT
                log_cost = log_cost + params[f"h.{self.name}_cost*{feature}"] * values
            distance = distance - params[self._slope_name(feature)] * values
        # Each side is a parabola, and the skew makes one steeper than the other.
        log_cost = log_cost + params[f"h.{self.name}_skew"] * np.tanh(distance / 2)
        level = np.exp(log_cost) * distance * distance
        return Effect(level=level, roughness=_ROUGHNESS * level, features={self.name: distance})

    def dimensions(self, tried: Rows, given: Collection[str]) -> list[Coordinate]:
        """Look beyond the tried values if the best one is known to move with scale."""
        found, beyond = [], np.log(FAMILIES[self.family].reach)
        for key, low, high, steps in super().dimensions(tried, given):
            takes_zero = self.scale.constant > 0 or self.scale.kind == "near one"
            lowest = float(self.scale.forward(np.zeros(()))) if takes_zero else -np.inf
            found.append(Coordinate(key, max(lowest, low - beyond), high + beyond, steps))
        return found

    @property
    def turn(self) -> int:
        """The rate is rounded last, since it must suit the others and be safe with them."""
        return 1 + (len(FAMILIES) if self.family == "rate" else self.order[1])

    def rounded(self, best: Mapping[str, float], tried: pd.DataFrame) -> list[dict[str, float]]:
        """Round in the way that the tried values are round, as to a power of two."""
        value, values = best[self.name], tried[self.name].dropna().unique()
        near = {self._round(each, values) for each in self.scale.inverse(self.scale.forward(np.array(value)) + _MOVES)}
        near = {each for each in (*near, *values.tolist()) if each >= 0}
        nearest = self._round(value, values)
        others = sorted(near - {nearest}, key=lambda each: abs(np.diff(self.scale.forward(np.array([each, value])))[0]))
        return [{self.name: each} for each in (nearest, *others)]

    def _round(self, value: float, tried: Array) -> float:
        if self.scale.kind == "near one":
            return round(1 - float(f"{1 - value:.2g}"), 12)
        if tried.dtype.kind not in "iu":
            return float(f"{value:.2g}")
        if all(int(each).bit_count() == 1 for each in tried):
            return int(2 ** round(math.log2(max(value, 1))))
        step = math.gcd(*map(int, tried))
        return step * max(int(min(tried) > 0), round(value / step))
