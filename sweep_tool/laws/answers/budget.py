"""What a fit keeps so that one budget gives one answer: the best rates and batch sizes, and the GPUs' speed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws import catalogue
from sweep_tool.laws.answers.hyperparameters import Hyperparameters
from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.model.cost import Cost
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.options import CheckedOptions
from sweep_tool.laws.table import columns
from sweep_tool.laws.table.numbers import parse_column, table_mark

_TUNING_DRAWS = 200
_LARGEST_SHARE = 0.25  # of the runs, whose speed is taken; small runs use a GPU badly


def _by_group(estimate: Estimate) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each group's finished rows, at every rate. A law without groups has one, whose name is empty."""
    rows = estimate.all_rows
    if "group" not in rows:
        yield "", rows
        return
    for group, own in rows.groupby("group"):
        yield str(group), own


def tuning_laws(table: pd.DataFrame, estimate: Estimate, settings: CheckedOptions) -> dict[str, Estimate]:
    """Fit the best learning rate and batch size of each group in which they were tuned at enough points."""
    if not {"N", "D", "lr"} <= set(estimate.all_rows):
        return {}
    without_groups = {role: name for role, name in settings.columns.items() if role != "bits"}
    own_settings = replace(settings, law=catalogue.TUNING, columns=without_groups, draws=_TUNING_DRAWS)
    found = {}
    for group, rows in _by_group(estimate):
        if rows.groupby(["N", "D"]).lr.nunique().max() > 1:
            with suppress(SweepError):
                found[group] = Hyperparameters.fit(table.loc[rows.index], own_settings)
    return found


def flops_per_gpu_hour(table: pd.DataFrame, estimate: Estimate, law: Law | None) -> dict[str, float]:
    """Measure each group's speed on its largest runs, if the table says how many GPU-hours they took."""
    column = columns.find("gpu_hours", list(table.columns))
    if column is None or "C" not in estimate.all_rows:
        return {}
    try:
        hours = parse_column(table[column], table_mark(table))
    except SweepError:
        return {}
    found = {}
    for group, rows in _by_group(estimate):
        timed = rows.assign(hours=hours).query("hours > 0")
        flops = _flops(timed, law)
        if not timed.empty:
            found[group] = float((flops / timed.hours)[flops >= flops.quantile(1 - _LARGEST_SHARE)].median())
    return found


def _flops(rows: pd.DataFrame, law: Law | None) -> pd.Series:
    """Count FLOPs as a recipe's budget does."""
    if not {"N", "D"} <= set(rows):
        return rows.C
    if law is None:
        return pd.Series(Cost().of_training(dict(rows.items())), rows.index)
    return pd.Series(law.cost.of_training(law.numbers(rows)), rows.index)
