"""What a loss law supplies, whether it is built in or a user's formula."""

from collections.abc import Mapping
from typing import Any, Protocol

import pandas as pd

from sweep_tool.laws.solver import Array, Model, Objective

Params = dict[str, Array]  # each with one value for each set of parameters; eff of group 4 is "eff.4"


class Bound(Model, Protocol):
    """A law on fixed rows."""

    names: list[str]  # of theta's columns

    def starts(self, loss: Array, objective: Objective) -> Array: ...

    def params(self, theta: Array) -> Params: ...


class Law(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def formula(self) -> str: ...

    @property
    def inputs(self) -> tuple[str, ...]: ...

    def on(self, rows: pd.DataFrame) -> Bound: ...

    def predict(self, params: Params, rows: Mapping[str, Any] | pd.DataFrame) -> Array:
        """(sets, rows)"""
