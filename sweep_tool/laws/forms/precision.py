"""The Chinchilla law with a separate efficiency for each precision."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.efficiency import EfficiencyInTerms, EfficiencyOnRows
from sweep_tool.laws.estimate import Params
from sweep_tool.laws.groups import in_order
from sweep_tool.laws.solver import Array
from sweep_tool.laws.terms import Limits, Term, TermsOnRows

_LOG_EFFICIENCY_LIMITS = Limits(-14.0, 7.0)


class Precision(EfficiencyInTerms):
    formula = "E + A / (N * eff)^alpha + B / D^beta"

    def efficiency(self, params: Params, names: list[str]) -> Array:
        known = [name.removeprefix("eff.") for name in params if name.startswith("eff.")]
        for name in names:
            if name not in known:
                raise SweepError(
                    f"no run has the precision {name}{suggest(name, known)}; the law precision-smooth predicts others"
                )
        return np.stack([params[f"eff.{name}"] for name in names], axis=1)

    def on(self, rows: pd.DataFrame) -> TermsOnRows:
        return _OnRows(self.terms, rows, self.reference)


class _OnRows(EfficiencyOnRows):
    """Theta ends with the log of the efficiency of each group but the reference."""

    def __init__(self, terms: Sequence[Term], rows: pd.DataFrame, reference: str) -> None:
        free_groups = [group for group in in_order(rows.group) if group != reference]
        super().__init__(terms, rows, others={f"eff.{group}": _LOG_EFFICIENCY_LIMITS for group in free_groups})
        self.reference = reference
        self.efficiencies = slice(len(self.names) - len(free_groups), None)  # their columns in theta
        # In the shape (groups, rows): 1 where the row is in the group, and 0 elsewhere.
        self.membership = np.array([rows.group == group for group in free_groups], float).reshape(-1, len(rows))

    def log_efficiency(self, theta: Array) -> Array:
        return theta[:, self.efficiencies] @ self.membership

    def fill_efficiency_slopes(self, slopes: Array, theta: Array, by_log_efficiency: Array) -> None:
        slopes[:, self.efficiencies] = by_log_efficiency[:, None] * self.membership

    def params(self, theta: Array) -> Params:
        params = super().params(theta)
        for name in self.names[self.efficiencies]:
            params[name] = np.exp(params[name])
        params[f"eff.{self.reference}"] = np.ones(len(theta))
        return params
