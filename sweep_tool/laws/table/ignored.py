"""Columns that tell apart rows which a law takes to be alike, such as the optimizer."""

import re
from collections import defaultdict

import pandas as pd

from sweep_tool.laws.options import KNOWN
from sweep_tool.laws.table import columns
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import are_shares

_BOOKKEEPING = {
    *("run_id", "state", "reason", "attempts", "seconds", "gpu_hours", "hardware", "best", "predicted"),
    *("code_version", "data_version", "caveat", "confirmation", KNOWN),
}
_MAX_NAMED = 8


def warn_of_ignored_columns(runs: Runs, point: list[str]) -> None:
    """Find the parameters that vary within a point, apart from its seed, rate and batch size, and warn of them.

    A number may follow from the rate or the batch size, as the count of steps does, so it must vary while those are
    fixed. Text need not: two optimizers are seldom run at the same rate.
    """
    rows = runs.rows
    tuned = [name for name in ("lr", "batch") if name in rows and name not in point]
    alike = rows[rows.duplicated(point, keep=False)] if point else rows.head(0)
    if alike.empty:
        return
    used = {*runs.columns.values(), *runs.variables}
    unused = [name for name in runs.table.columns if name not in {*_BOOKKEEPING, *used} and "seed" not in name.lower()]
    shares = _shares_among(runs, unused)
    parameters = {*_parameter_columns(runs.table, alike.index), *shares}
    for name in unused:
        if name in parameters:
            cells = runs.table[name].loc[alike.index]
            fixed = [*point, *tuned] if _holds_amounts(cells) else point
            if _as_text(cells).groupby([alike[role] for role in fixed], dropna=False).nunique().max() > 1:
                runs.ignored.append(name)
    if runs.ignored:
        runs.warnings.append(_warning(runs, shares if set(shares) & set(runs.ignored) else []))
        runs.warning_of_ignored = runs.warnings[-1]


def _warning(runs: Runs, shares: list[str]) -> str:
    others = [name for name in runs.ignored if name not in shares]
    options = []
    if others:
        options.append(f"--variables {','.join(others[:_MAX_NAMED])}")
    if shares:
        prefix = re.split(r"(?<=[\W_])", shares[0])[0]
        is_pattern = shares == [name for name in runs.table.columns if name.startswith(prefix)]
        options.append(f"--mixture '{prefix}*'" if is_pattern else f"--mixture {','.join(shares)}")
    remedies = f"add {' and '.join(options)}, or fit one value at a time with --where"
    if len(others) == 1 and not _holds_amounts(runs.table[others[0]]):
        remedies += f", or use --compare {others[0]}"
    named = columns.first_few([*others, *(name for name in shares if name in runs.ignored)], limit=_MAX_NAMED)
    return f"the rows also differ in {named}, which this law ignores; {remedies}"


def _shares_among(runs: Runs, names: list[str]) -> list[str]:
    """Find columns that sum to one: all those that hold fractions, or those whose names start alike."""
    numeric = [name for name in names if runs.table[name].dtype.kind in "iuf" and not columns.is_measurement(name)]
    families = defaultdict(list)
    for name in numeric:
        families["".join(columns.words(name)[:1])].append(name)
    fractions = [name for name in numeric if runs.source(name).dropna().between(0, 1).all()]
    return next((each for each in (*families.values(), fractions) if are_shares(runs, each)), [])


def _as_text(cells: pd.Series) -> pd.Series:
    """Keep empty cells empty, which pandas 2 would write as "nan"."""
    return cells.astype(str).where(cells.notna())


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
        and _as_text(table[name].loc[index]).nunique() <= len(index) / 2
    ]
