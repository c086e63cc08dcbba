"""Columns that tell apart rows which a law takes to be alike, such as the optimizer."""

import pandas as pd

from sweep_tool.laws import columns
from sweep_tool.laws.runs import Runs

_BOOKKEEPING = {
    *("run_id", "state", "reason", "attempts", "seconds", "gpu_hours", "hardware", "best", "predicted"),
    *("code_version", "data_version", "caveat", "confirmation"),
}


def warn_of_ignored_columns(runs: Runs, point: list[str]) -> None:
    """Find the parameters that vary within a point, apart from its seed, rate and batch size, and warn of each.

    A number may follow from the rate or the batch size, as the count of steps does, so it must vary while those are
    fixed. Text need not: two optimizers are seldom run at the same rate.
    """
    rows = runs.rows
    tuned = [name for name in ("lr", "batch") if name in rows and name not in point]
    alike = rows[rows.duplicated(point, keep=False)] if point else rows.head(0)
    if alike.empty:
        return
    for name in _parameter_columns(runs.table, alike.index):
        if name in _BOOKKEEPING or "seed" in name.lower() or name in runs.columns.values():
            continue
        cells = runs.table[name].loc[alike.index]
        fixed = [*point, *tuned] if _holds_amounts(cells) else point
        if cells.astype(str).groupby([alike[role] for role in fixed], dropna=False).nunique().max() > 1:
            runs.ignored.append(name)
            runs.warnings.append(
                f"the rows also differ in {name}, which this law ignores; "
                f"fit one value at a time with --where, or use --compare {name}"
            )


def _holds_amounts(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf" and not columns.find("bits", [str(cells.name)])


def _parameter_columns(table: pd.DataFrame, index: pd.Index) -> list[str]:
    """List the columns that hold a run's parameters, rather than its results or its name.

    A sweep's table says which they are. In any other, they are those whose values repeat.
    """
    if "swept" in table.attrs:
        return [name for name in table.attrs["swept"] if name in table]
    metrics = {name for name in table.columns if f"{name}_step" in table}  # as `sweep results` writes them
    return [
        name
        for name in table.columns
        if name.removesuffix("_step") not in metrics
        and not columns.is_measurement(name)
        and table[name].loc[index].astype(str).nunique() <= len(index) / 2
    ]
