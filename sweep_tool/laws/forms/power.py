"""The loss as a power of compute alone."""

from collections.abc import Iterator

import pandas as pd

from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.panels import LossByCompute, Panel
from sweep_tool.laws.terms import SumOfTerms, Term


class Power(SumOfTerms):
    formula = "E + A / C^alpha"
    terms = (Term("A", "C", "alpha"),)
    inputs = ("C",)

    def point_columns(self, rows: pd.DataFrame) -> list[str]:
        """Include N and D where they are known, because two models with the same compute are different points."""
        return [name for name in ("C", "N", "D") if name in rows]

    def loss_panels(self, estimate: Estimate) -> Iterator[Panel]:
        yield LossByCompute(estimate.rows)
