"""Rows that share a point: seeds are averaged, and the best learning rate stands for the rest.

In this file, `point` lists the columns that define a point. A setting is a point with one value of each hyperparameter.
"""

import math
from collections.abc import Mapping

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.pooling import refuse_pooling, tuned_columns
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.seeds import mean_over_seeds

# Reasons for leaving a row out. Saved fits hold them as keys, which `were_tuned` looks up, so do not reword them.
_NOT_THE_WINNER = "not the best of its tuned point"
_NOT_THE_BEST_RATE = "not the best learning rate of its point"


def were_tuned(left_out: Mapping[str, int]) -> bool:
    """Return whether rows were left out because tuning found a better one."""
    return _NOT_THE_WINNER in left_out or _NOT_THE_BEST_RATE in left_out


def keep_winners(runs: Runs, point: list[str]) -> None:
    """Keep the rows that a tuned sweep marked in its column `best`, if the table has such marks.

    Where the tuned key is a variable of the law, the other rows are points of their own, and are kept too.
    """
    if "best" not in runs.table:
        return
    marks = runs.source("best").astype(str).str.lower()
    if not marks.isin(["true", "false"]).all():
        return
    if not (marks == "true").any():
        raise SweepError("none of these rows is the `best` of a tuned point; let tuning end, or select more rows")
    losers = marks == "false"
    if runs.variables:
        losers &= (~losers).groupby([runs.rows[key] for key in point]).transform("any")
    warn_of_edges(runs, point if runs.variables else _present(runs.rows, "N", "D"))
    runs.drop(losers, _NOT_THE_WINNER)


def keep_best(runs: Runs, point: list[str]) -> None:
    """Where a point was run with several values of a hyperparameter, keep the setting with the lowest mean loss."""
    average_seeds(runs, point)
    rows, tuned = runs.rows, _tuned_settings(runs, point)
    if not tuned or not point:
        return
    warn_of_edges(runs, point)
    keys = [rows[name] for name in point]
    means = rows.loss.groupby([*keys, *tuned], dropna=False).transform("mean")
    lowest = means.groupby(keys).transform("min")
    names = [str(each.name) for each in tuned if each.groupby(keys).nunique().max() > 1]
    is_rate = runs.columns.get("lr") in names
    runs.drop(means > lowest, _NOT_THE_BEST_RATE if is_rate else f"not the best {' and '.join(names)} of its point")


def _tuned_settings(runs: Runs, point: list[str]) -> list[pd.Series]:
    return [runs.source(name).map(label) for name in tuned_columns(runs, point)]


def average_seeds(runs: Runs, point: list[str]) -> None:
    """Replace the seeds of each setting by their mean. A setting that is not stable loses to any that is."""
    refuse_pooling(runs, point, _tuned_settings(runs, point))
    if runs.diverged_seeds and point:
        _drop_unstable_settings(runs, point)
    rows = runs.rows
    if "seed" not in rows or rows.seed.nunique() < 2:
        return
    keys = [*(rows[name] for name in point), *_tuned_settings(runs, point)]
    settings = rows.groupby([key.map(repr) for key in keys])
    losses = rows.loss.to_numpy(copy=True)
    for positions in settings.indices.values():
        losses[positions] = mean_over_seeds(losses[positions]).mean
    replicated = settings.seed.transform("nunique") > 1
    runs.rows = rows.assign(loss=rows.loss.mask(replicated, losses))
    runs.drop(replicated & (settings.cumcount() > 0), "averaged with another seed")


def _drop_unstable_settings(runs: Runs, point: list[str]) -> None:
    stable = []
    for row, loss in runs.rows.loss.items():
        diverged = [math.nan] * runs.diverged_seeds.get(row, 0)
        stable.append(mean_over_seeds([loss, *diverged]).is_stable)
    rows = runs.rows.assign(stable=stable)
    point_has_stable_setting = rows.groupby(point).stable.transform("any")
    runs.drop(~rows.stable & point_has_stable_setting, "another seed diverged at its rate")


def warn_of_edges(runs: Runs, point: list[str]) -> None:
    """Warn of points whose best learning rate is the highest or lowest tried. A higher one that diverged counts."""
    if "lr" not in runs.rows or "lr" in point or not point:
        return
    rows = runs.rows.assign(bracketed=runs.rows.index.isin(runs.bracketed))
    rates = rows.groupby([*point, "lr"], as_index=False).agg({"loss": "min", "bracketed": "any"})
    points = rates.groupby(point)
    best = rates.loc[points.loss.idxmin()].set_index(point)
    is_tuned = points.lr.nunique() > 1
    on_edge = {
        "highest": is_tuned & (best.lr == points.lr.max()) & ~best.bracketed,
        "lowest": is_tuned & (best.lr == points.lr.min()),
    }
    if edges := [f"the {side} tried at {marks.sum()}" for side, marks in on_edge.items() if marks.any()]:
        runs.warnings.append(
            f"the best learning rate is {' and '.join(edges)} of {is_tuned.sum()} points, "
            "so a better one may lie beyond"
        )


def merge_close(values: pd.Series, share: float) -> pd.Series:
    """Replace each cluster of values that lie within a share of each other by its median."""
    cluster_start, start_of = 0.0, {}
    for value in sorted(values.unique()):
        if value > cluster_start * (1 + share):
            cluster_start = value
        start_of[value] = cluster_start
    return values.groupby(values.map(start_of)).transform("median")


def _present(rows: pd.DataFrame, *names: str) -> list[str]:
    """List the names that are columns of the rows, each once."""
    return [name for name in dict.fromkeys(names) if name in rows]
