"""Data that is seen more than once, given as unique tokens or as epochs. It has no effect up to one epoch.

Each repeat is worth less than the last, as in Muennighoff et al. 2023. Beyond that, repeats may waste parameters, and
may raise the loss by overfitting. None of the three can make repeated data better than fresh data.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.estimate import Array, Params, Rows
from sweep_tool.laws.model.inputs import Coordinate, Scale
from sweep_tool.laws.model.kinds.variable import Effect, Features, Influences, Variable, weighted_sum
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column
from sweep_tool.roles import Role

_USUAL_REPEATS = 15.0  # however often data is repeated, it is worth at most so many times more
_USUAL_OVERFITTING = 0.001  # times the squared log of the epochs, in log loss
_USUAL_WASTE = 0.05  # N's efficiency is the epochs to minus this power
_DEVIATION_OF_SLOPES = 0.7  # of the logs of those two, in N, D and the epochs
_INFLUENCE = 0.3


@dataclass(frozen=True, kw_only=True)
class Repetition(Variable):
    kind = "repetition"
    stage = 1

    counts_epochs: bool  # or else unique tokens

    @classmethod
    def from_columns(cls, columns: Sequence[Column], runs: Runs) -> Self | None:
        column = columns[0]
        if not column.is_numeric or column.role not in (Role.EPOCHS, Role.UNIQUE_TOKENS):
            return None
        Scale().check(column.name, runs.rows[column.key].to_numpy(float))
        return cls(name=column.name, key=column.key, counts_epochs=column.role is Role.EPOCHS)

    @property
    def _other_name(self) -> str:
        return "unique_tokens" if self.counts_epochs else "epochs"

    @property
    def _other_key(self) -> str:
        return f"{self.key} as {self._other_name}"

    @property
    def keys(self) -> dict[str, str]:
        return {self.name: self.key, self._other_name: self._other_key}

    def from_question(self, asked: pd.DataFrame) -> dict[str, Array]:
        given = super().from_question(asked)
        if len(given) > 1:
            raise SweepError(f"give {self.name} or {self._other_name}, not both")
        for name, key in self.keys.items():
            if key in given:
                Scale().check(name, given[key])
        return given

    def lacks(self, rows: Rows) -> list[str]:
        return [] if self.key in rows or self._other_key in rows else [self.name]

    def epochs(self, rows: Rows) -> Array:
        key = self.key if self.key in rows else self._other_key
        values = np.asarray(rows[key], float)
        if (key == self.key) == self.counts_epochs:
            return values
        if "D" not in rows:
            raise SweepError("unique tokens say nothing of repetition without the tokens trained; name those with --d")
        return np.asarray(rows["D"], float) / values

    def coordinates(self, rows: Rows) -> list[Array]:
        return [np.log(np.maximum(self.epochs(rows), 1))]

    def numbers(self, rows: Rows) -> dict[str, Array]:
        if "D" not in rows:
            return super().numbers(rows)
        epochs = self.epochs(rows)
        unique = np.asarray(rows["D"], float) / epochs
        own, other = (epochs, unique) if self.counts_epochs else (unique, epochs)
        return {self.name: own, self._other_name: other}

    def names_to_show(self, rows: Rows) -> list[str]:
        return [self.name if self.counts_epochs else self._other_name]

    def set_to(self, name: str, values: Array, run: Mapping[str, float]) -> dict[str, Array]:
        """Its other name follows from this one."""
        return {self.keys[name]: values}

    def dimensions(self, tried: Rows, given: Collection[str]) -> list[Coordinate]:
        return []

    def values_at(self, point: Mapping[str, Array], given: Mapping[str, Array]) -> dict[str, Array]:
        """Without a limit on the data, there is no reason to repeat it."""
        if self.key in given or self._other_key in given:
            return {}
        return {self.key if self.counts_epochs else self._other_key: np.ones((1, 1))}

    @property
    def turn(self) -> int:
        return 1

    def rounded(self, best: Mapping[str, float], tried: pd.DataFrame) -> list[dict[str, float]]:
        return [{name: round(value) for name, value in best.items()}]

    @property
    def influences(self) -> Influences:
        return {self.name: _INFLUENCE}

    def parameters(self, earlier: Influences) -> list[Parameter]:
        return [
            Parameter.near(f"{self.name}_repeats", np.log(_USUAL_REPEATS), 1.0),
            Parameter.near(f"f.{self.name}", np.log(_USUAL_WASTE), 1.5),
            *(Parameter.near(f"f.{self.name}*{name}", 0, _DEVIATION_OF_SLOPES) for name in earlier),
            Parameter.near(f"h.{self.name}", np.log(_USUAL_OVERFITTING), 1.5),
            *(Parameter.near(f"h.{self.name}*{name}", 0, _DEVIATION_OF_SLOPES) for name in (self.name, *earlier)),
        ]

    def natural(self, solved: Params) -> Params:
        return solved | {f"{self.name}_repeats": np.exp(solved[f"{self.name}_repeats"])}

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        (log_epochs,) = self.coordinates(rows)
        most = params[f"{self.name}_repeats"]
        worth = 1 - most * np.expm1(-np.expm1(log_epochs) / most)  # in epochs of fresh data
        waste = np.exp(params[f"f.{self.name}"] + weighted_sum(params, f"f.{self.name}*", earlier))
        drivers = {self.name: np.tanh(log_epochs / 4), **earlier}
        overfitting = np.exp(params[f"h.{self.name}"] + weighted_sum(params, f"h.{self.name}*", drivers))
        return Effect(
            size=-waste * log_epochs,
            tokens=np.log(worth) - log_epochs,
            level=np.log(1 + overfitting * log_epochs**2),
            features={self.name: log_epochs},
        )
