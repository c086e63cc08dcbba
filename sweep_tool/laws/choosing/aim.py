"""A run to predict, in a law's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from sweep_tool.laws import intervals
from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.loss_law import LossLaw


@dataclass(frozen=True)
class Fitted:
    law: LossLaw
    estimate: Estimate


@dataclass(frozen=True)
class Aim:
    inputs: dict[str, float]  # by role. C alone stands for the best N and D at that compute
    group: str | None  # its precision or recipe


def rows_of(aims: Sequence[Aim], fitted: Fitted) -> pd.DataFrame:
    """Return the law's inputs for each aim."""
    law, rows = fitted.law, []
    for aim in aims:
        row: dict[str, object] = {**aim.inputs, "group": aim.group}
        if "N" in law.inputs and "N" not in row:
            in_group = {law.group_argument: aim.group} if "group" in law.inputs else {}
            best = law.allocate(fitted.estimate, pd.DataFrame([{"flops": row["C"], **in_group}]))
            row |= {"N": best.n_params.item(), "D": best.tokens.item()}
        rows.append(row)
    return pd.DataFrame(rows)


def predict(aims: Sequence[Aim], fitted: Fitted) -> pd.DataFrame:
    """Add `loss`, `low` and `high` to the inputs of each aim. Raise SweepError if the fit cannot place one."""
    rows = rows_of(aims, fitted)
    return rows.assign(**intervals.with_bounds(fitted.law, fitted.estimate, rows))
