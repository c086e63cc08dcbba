"""Runs from elsewhere, whose losses may all lie somewhat higher or lower, as with another validation set.

No user names it. Questions are always about the sweep's own runs, which have no offset.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Params, Rows
from sweep_tool.laws.model.inputs import Coordinate
from sweep_tool.laws.model.kinds.variable import Effect, Features, Influences, Variable, weighted_sum
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.table.compute import SIZES

_DEVIATION = 0.05  # of the prior on an offset, in log loss
_DEVIATION_OF_TREND = 0.002  # of that on its slope in N or D


@dataclass(frozen=True, kw_only=True)
class Offset(Variable):
    kind = "offset"
    stage = 5
    is_chosen = False
    lies_on_a_scale = False

    sources: list[str]

    def from_question(self, asked: pd.DataFrame) -> dict[str, Array]:
        return {}

    def lacks(self, rows: Rows) -> list[str]:
        return []

    def numbers(self, rows: Rows) -> dict[str, Array]:
        return {}

    def dimensions(self, tried: Rows, given: Collection[str]) -> list[Coordinate]:
        return []

    def names_to_show(self, rows: Rows) -> list[str]:
        return []

    def parameters(self, earlier: Influences) -> list[Parameter]:
        found = []
        for source in self.sources:
            found.append(Parameter.near(f"offset {source}", 0, _DEVIATION))
            found += [Parameter.near(f"h.{source}*{name}", 0, _DEVIATION_OF_TREND) for name in earlier if name in SIZES]
        return found

    def effect(self, params: Params, rows: Rows, earlier: Features) -> Effect:
        if self.key not in rows:
            return Effect()
        sizes = {name: values for name, values in earlier.items() if name in SIZES}
        level: Array = np.zeros(1)
        for source in self.sources:
            offset = params[f"offset {source}"] + weighted_sum(params, f"h.{source}*", sizes)
            level = level + offset * (np.asarray(rows[self.key]) == source)
        return Effect(level=level)
