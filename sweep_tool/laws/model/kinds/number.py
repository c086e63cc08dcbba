"""Any number that has no kind of its own, such as experts or the vocabulary's size. Its effect is only smooth.

In the general law, f, g and h each have a term in its standardised log, and in the product of that with itself, ln N,
ln D and each other number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sweep_tool.laws.estimate import Params, Rows
from sweep_tool.laws.model.inputs import Scale
from sweep_tool.laws.model.kinds.variable import Effect, Features, Influences, NumericVariable, weighted_sum
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import Column

# The deviations of the priors in f, g and h: of the variable, of its product with a variable, and with N or D.
_DEVIATIONS = {"f": (1.0, 0.35, 0.2), "g": (1.0, 0.35, 0.2), "h": (0.01, 0.006, 0.005)}
_INFLUENCE = 0.25


@dataclass(frozen=True, kw_only=True)
class Number(NumericVariable):
    kind = "number"
    stage = 2

    @classmethod
    def from_columns(cls, columns: Sequence[Column], runs: Runs) -> Self | None:
        column = columns[0]
        if not column.is_numeric:
            return None
        values = runs.rows[column.key].to_numpy(float)
        scale = Scale.suiting(values)
        coordinates = scale.forward(values)
        return cls(
            name=column.name,
            key=column.key,
            scale=scale,
            centre=float(coordinates.mean()),
            spread=float(np.std(coordinates)) or 1.0,
        )

    @property
    def influences(self) -> Influences:
        return {self.name: _INFLUENCE}

    def parameters(self, earlier: Influences) -> list[Parameter]:
        found = []
        for part, (alone, with_variable, with_size) in _DEVIATIONS.items():
            found.append(Parameter.near(f"{part}.{self.name}", 0, alone))
            for other in (self.name, *earlier):
                found.append(
                    Parameter.near(f"{part}.{self.name}*{other}", 0, with_size if other in SIZES else with_variable)
                )
        return found

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        own = (self.coordinates(rows)[0] - self.centre) / self.spread
        terms = {"": own} | {f"*{name}": own * other for name, other in {self.name: own, **earlier}.items()}
        size, tokens, level = (weighted_sum(params, f"{part}.{self.name}", terms) for part in _DEVIATIONS)
        return Effect(size, tokens, level, features={self.name: own})
