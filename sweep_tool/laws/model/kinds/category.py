"""Values that lie on no scale, such as optimizers. Each has an efficiency for its parameters and one for its tokens.

In the general law, f is ln `eff`, and g is ln `token_eff` with a slope in ln N. h has a small offset. Each value has
a floor of its own, which may lie as far from the others as its losses do. The best value of a hyperparameter may move
with N and D in a way of its own too, as the rate does with and without muP.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.estimate import Array, Params, Rows
from sweep_tool.laws.model.inputs import Labelled
from sweep_tool.laws.model.kinds.variable import SIZE_UNIT, Effect, Features, Influences, Variable
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.table import groups
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column

MAX_LEVELS = 40
_EFFICIENCY = 0.7  # the deviation of the prior on its log
_TREND = 0.1  # the same for the slope of the tokens' efficiency in N
_OFFSET = 0.01  # the same for a difference in the log loss that no scale makes up for
_INFLUENCE = 0.8
_ON_EXPONENTS = {"N": 0.2, "D": 0.1}  # how far a level's exponent of a best value may lie from the common one


@dataclass(frozen=True, kw_only=True)
class LabelledVariable(Labelled, Variable):
    def tag(self, level: str) -> str:
        """Name a level in its parameters, as in `eff.muon`."""
        return level if self.is_arms else f"{self.name}={level}"


@dataclass(frozen=True, kw_only=True)
class Category(LabelledVariable):
    """Every level has the same prior, so no prediction depends on which is the reference."""

    kind = "category"
    stage = 3

    floor_spread: float = 0.0  # the deviation of the prior on the log of each level's floor; 0 if they share one
    trends: list[str] = field(default_factory=list)  # the sizes in which each level has such exponents

    @classmethod
    def from_columns(cls, columns: Sequence[Column], runs: Runs) -> Self:
        column = columns[0]
        values = runs.rows[column.key]
        if values.nunique() > MAX_LEVELS:
            raise SweepError(
                f"{column.name} has {values.nunique()} values, and a law tells at most {MAX_LEVELS} apart; "
                "select some with --where"
            )
        groups.warn_of_near_twins(runs, column.name, values)
        spread = _spread_of_losses(runs.rows, column.key) if "loss" in runs.rows else 0.0
        return cls(
            name=column.name,
            key=column.key,
            levels=groups.in_order(values),
            reference=values.iloc[0],
            floor_spread=spread,
            trends=[role for role in _ON_EXPONENTS if role in runs.rows],
        )

    @property
    def influences(self) -> Influences:
        found = {f"is {self.tag(level)}": _INFLUENCE for level in self.levels}
        for role, level in product(self.trends, self.levels):
            found[self.trend(level, role)] = _ON_EXPONENTS[role] * SIZE_UNIT
        return found

    def trend(self, level: str, role: str) -> str:
        """Name the feature that is a size in this level's runs, and 0 in the others."""
        return f"is {self.tag(level)}*{role}"

    def parameters(self, earlier: Influences) -> list[Parameter]:
        deviations = {"eff": _EFFICIENCY, "token_eff": _EFFICIENCY, "h": _OFFSET}
        if "N" in earlier:
            deviations["g"] = _TREND
        if self.floor_spread:
            deviations["floor"] = self.floor_spread
        return [
            Parameter.near(f"{part}.{self.tag(level)}", 0, deviation)
            for part, deviation in deviations.items()
            for level in self.levels
        ]

    def natural(self, solved: Params) -> Params:
        """Efficiencies are measured against the reference's, which A and B take up."""
        found = dict(solved)
        for part in ("eff", "token_eff"):
            of_reference = solved[f"{part}.{self.tag(self.reference)}"]
            for name in (f"{part}.{self.tag(level)}" for level in self.levels):
                found[name] = np.exp(solved[name] - of_reference)
        return found

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        labels = self.labels(rows)
        size: Array = np.zeros(1)
        tokens, offset, floor = size, size, size
        for level in np.unique(labels):
            if level not in self.levels:
                raise self.unknown(level)
            own, tag = 1.0 * (labels == level), self.tag(level)
            trend = params[f"g.{tag}"] * earlier["N"] if "N" in earlier else 0.0
            size = size + np.log(params[f"eff.{tag}"]) * own
            tokens = tokens + (np.log(params[f"token_eff.{tag}"]) + trend) * own
            offset = offset + params[f"h.{tag}"] * own
            floor = floor + params.get(f"floor.{tag}", 0.0) * own
        features = {f"is {self.tag(level)}": 1.0 * (labels == level) for level in self.levels}
        for role, level in product(self.trends, self.levels):
            features[self.trend(level, role)] = (labels == level) * earlier[role]
        return Effect(size, tokens, offset, floor, features=features)


def _spread_of_losses(rows: pd.DataFrame, key: str) -> float:
    """Return the deviation of the levels' log losses, once a straight line in each size is taken out."""
    levels = pd.get_dummies(rows[key], dtype=float)
    sizes = np.log(rows.filter(["N", "D", "C"]).to_numpy(float))
    design = np.column_stack([levels, sizes - sizes.mean(axis=0)])
    offsets = np.linalg.lstsq(design, np.log(rows.loss.to_numpy(float)), rcond=None)[0][: levels.shape[1]]
    return float(np.std(offsets, ddof=1)) if len(offsets) > 1 else 0.0
