"""The loss as a power of compute alone."""

import pandas as pd

from sweep_tool.laws.terms import SumOfTerms, Term


class Power(SumOfTerms):
    formula = "E + A / C^alpha"
    terms = (Term("A", "C", "alpha"),)
    inputs = ("C",)

    def point_columns(self, rows: pd.DataFrame) -> list[str]:
        """Include N and D where they are known, because two models with the same compute are different points."""
        return [name for name in ("C", "N", "D") if name in rows]
