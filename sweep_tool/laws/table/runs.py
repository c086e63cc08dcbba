"""The rows that a law is fitted to, with a count of every row left out."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from sweep_tool.errors import first_few
from sweep_tool.laws.estimate import Array, BacktestErrors, Details, Estimate, Params
from sweep_tool.roles import Roles


@dataclass
class Runs:
    table: pd.DataFrame  # as the user gave it
    roles: Roles
    rows: pd.DataFrame  # those still in use, under the table's index, with a column for each role (N, D, loss, ...)
    columns: dict[str, str] = field(default_factory=dict)  # the table's name for each role
    left_out: dict[str, int] = field(default_factory=dict)  # rows, by reason
    warnings: list[str] = field(default_factory=list)
    all_rows: pd.DataFrame = field(default_factory=pd.DataFrame)  # before the best of each point was chosen
    diverged: pd.DataFrame = field(default_factory=pd.DataFrame)  # their settings, if the law has a rate
    diverged_seeds: dict[Hashable, int] = field(default_factory=dict)  # at each row's setting, where there are any
    variables: list[str] = field(default_factory=list)  # the table's columns that the law reads beside the roles
    derived_size: str | None = None  # the one of N, D and C that was worked out from the others
    is_size_assumed: bool = False  # the table has a shape and no size, so N is only in proportion to the true one
    bracketed: list[Hashable] = field(default_factory=list)  # rows whose point diverged at a higher learning rate

    def drop(self, unwanted: "pd.Series[bool]", reason: str) -> None:
        """Leave out the rows that are marked, and count them under the reason."""
        if count := int(unwanted.sum()):
            self.left_out[reason] = self.left_out.get(reason, 0) + count
            self.rows = self.rows[~unwanted.to_numpy()]

    def source(self, name: str) -> pd.Series:
        """Return a column of the table, for the rows still in use."""
        return self.table[name].loc[self.rows.index]

    def recompute_size(self, third_size: Callable[[pd.DataFrame], Mapping[str, Array]]) -> None:
        """Work out the size that the table lacks again, by another rule than C = 6 N D."""
        rows = self.rows.drop(columns=self.derived_size or [])
        self.columns.pop(self.derived_size or "", None)
        self.rows = self.all_rows = rows.assign(**third_size(rows))

    def estimate(
        self,
        *,
        formula: str,
        best: Params,
        draws: Params,
        objective: float,
        backtest: BacktestErrors | None,
        details: Details,
        warnings: Sequence[str] = (),
    ) -> Estimate:
        """Join what a law found with the account of the rows that it was fitted to."""
        return Estimate(
            formula=formula,
            best=best,
            draws=draws,
            objective=float(objective),
            backtest=backtest,
            warnings=list(dict.fromkeys([*self.warnings, *warnings])),
            rows=self.rows.drop(columns=["run", "seed"], errors="ignore"),
            all_rows=self.all_rows.drop(columns=["run", "seed"], errors="ignore"),
            columns=self.columns,
            roles=self.roles.as_json(),
            left_out=self.left_out,
            details=details,
        )


def some_rows(index: pd.Index) -> str:
    """Name the first few rows, for a message."""
    noun = "rows" if len(index) > 1 else "row"
    return f"{noun} {first_few(list(map(str, index)), limit=5)}"
