"""Rules that a recipe must obey, such as `batch_size <= 256`. A sweep's come from its `where`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sweep_tool.laws.estimate import Array
from sweep_tool.laws.table import arithmetic


@dataclass(frozen=True)
class Rule:
    text: str  # as the user wrote it
    excess: str  # a formula over `Law.numbers`. It is above 0 where the rule is broken, and grows with the breach.

    @cached_property
    def _formula(self) -> arithmetic.Arithmetic:
        return arithmetic.parse(self.excess)

    @property
    def names(self) -> set[str]:
        return set(self._formula.names)

    def breach(self, numbers: Mapping[str, Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.maximum(self._formula.evaluate(numbers), 0)
