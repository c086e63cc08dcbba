"""What a fit keeps so that one budget gives one answer: the best rates and batch sizes, and the GPUs' speed."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.best_rates import Hyperparameters
from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.options import LawSpec
from sweep_tool.laws.table.columns import with_derived_columns
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.numbers import parse_column, table_mark
from sweep_tool.roles import Role

_TUNING_DRAWS = 200
_LARGEST_SHARE = 0.25  # of the runs, whose speed is taken; small runs use a GPU badly


def _by_arm(all_rows: pd.DataFrame, law: Law | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each arm's finished rows, at every rate. A law without arms has one, whose name is empty."""
    if law is None or law.arms is None:
        yield "", all_rows
        return
    for arm, own in all_rows.groupby(law.arms.key):
        yield str(arm), own


def tuning_laws(table: pd.DataFrame, all_rows: pd.DataFrame, law: Law | None, spec: LawSpec) -> dict[str, Estimate]:
    """Fit the best learning rate and batch size of each arm in which they were tuned at enough points."""
    if not {"N", "D", "lr"} <= set(all_rows):
        return {}
    found, table = {}, with_derived_columns(table, None, spec.arms)
    for arm, rows in _by_arm(all_rows, law):
        if rows.groupby(["N", "D"]).lr.nunique().max() > 1:
            own = table[table[spec.arms].map(label) == arm] if arm and spec.arms else table  # with those that diverged
            with suppress(SweepError):
                found[arm] = Hyperparameters.fit(own, spec, _TUNING_DRAWS)
    return found


def flops_per_gpu_hour(table: pd.DataFrame, estimate: Estimate, spec: LawSpec) -> dict[str, float]:
    """Measure one speed on the largest runs, for a law that predicts no loss and so cannot weigh speed against it."""
    column, kind = spec.roles.name(Role.GPU_HOURS), spec.roles.name(Role.GPU_KIND)
    if column is None or "C" not in estimate.all_rows or (kind and table[kind].nunique() > 1):
        return {}
    try:
        timed = estimate.all_rows.assign(hours=parse_column(table[column], table_mark(table))).query("hours > 0")
    except SweepError:
        return {}
    speeds = (timed.C / timed.hours)[timed.C.quantile(1 - _LARGEST_SHARE) <= timed.C]
    return {"": float(speeds.median())} if len(speeds) else {}
