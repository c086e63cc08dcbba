"""A run to predict, in a law's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.model.law import GROUP


@dataclass(frozen=True)
class Aim:
    inputs: dict[str, Any]  # by key. What it leaves out is taken at its best, so C alone stands for the best N and D
    group: str | None  # its precision or recipe


def rows_of(aims: Sequence[Aim], fitted: FittedLaw) -> pd.DataFrame:
    """Return the law's inputs for each aim."""
    rows = []
    for aim in aims:
        row = aim.inputs if aim.group is None else {**aim.inputs, GROUP: aim.group}
        if any(each.lacks(row) for each in fitted.law.inputs):
            given = {key: value for key, value in row.items() if key != "C" or not {"N", "D"} <= set(row)}
            row = fitted.options(given, Limits())[0].run
        rows.append(row)
    return pd.DataFrame(rows)


def predict(aims: Sequence[Aim], fitted: FittedLaw) -> pd.DataFrame:
    """Add `loss`, `low` and `high` to the inputs of each aim. Raise SweepError if the fit cannot place one."""
    rows = rows_of(aims, fitted)
    return rows.assign(**fitted.intervals.with_bounds(rows))
