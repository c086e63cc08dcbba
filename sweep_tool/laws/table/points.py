"""Rows that share a point: seeds are averaged, and the best learning rate stands for the rest.

In this file, `point` lists the columns that define a point. A setting is a point with one value of each hyperparameter.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, first_few
from sweep_tool.laws.options import KNOWN, split_names
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.seeds import mean_over_seeds
from sweep_tool.laws.table.variables import are_shares
from sweep_tool.roles import COUNTS, HYPERPARAMETERS, NOT_SETTINGS, Role

# Rows that a law would take for repeats of one run, although some column tells them apart. They are never pooled.
#
# A sweep says which keys it swept, and each of those counts. In another table, a column counts only if it explains why
# the losses at one point differ.

_CLEAR = 0.01  # the chance that noise alone would pass for an effect
_SMALLEST_EFFECT, _LARGE_EFFECT = 0.002, 0.02  # in log loss


class Pooled(SweepError):
    """The law would pool rows that differ in these columns. There are several only if they are shares of a mixture."""

    def __init__(self, names: list[str], *, is_setting: bool) -> None:
        self.names = names
        self.is_setting = is_setting  # it is known to be one, so it can become a variable without asking
        listed = first_few(names, limit=8)
        remedy = f"use --law auto with --variables {names[0]}" if len(names) == 1 else "use --law auto"
        if not is_setting:
            remedy = f"say what it is, as in --role {names[0]}=category (or number, lr, seed, ignore)"
        super().__init__(
            f"runs at one point differ in {listed}, which the law would ignore; {remedy}, or fit one value at a time "
            "with --where"
        )


def refuse_pooling(runs: Runs, point: list[str], tuned: list[pd.Series]) -> None:
    """`point` lists the rows' columns that the law reads. `tuned` has the settings of which it takes the best."""
    rows = runs.rows[runs.source(KNOWN) == ""] if KNOWN in runs.table else runs.rows
    alike = rows[rows.duplicated(point, keep=False)] if point else rows.head(0)
    if alike.empty:
        return
    swept = [name for name in runs.table.attrs.get("swept", ()) if name in runs.table]
    has_other_rows = "swept" not in runs.table.attrs or runs.table.attrs.get("is_joined", False)
    unread = _unread_columns(runs)
    shares = _shares_among(runs, unread)
    keys = [alike[key] for key in point]
    settings = [each.loc[alike.index] for each in tuned]
    for name in unread:
        cells = runs.table[name].loc[alike.index]
        texts = cells.map(str).where(cells.notna(), None if runs.table.attrs.get("is_joined") else "")
        may_be_a_setting = has_other_rows and (name in shares or texts.nunique() <= len(alike) / 2)
        if name not in swept and not may_be_a_setting:
            continue
        # A number may follow from the batch size, as the steps do. But two optimizers seldom share their rates.
        is_amount = cells.dtype.kind in "iuf" and runs.roles.of(name) not in (Role.PRECISION, Role.CATEGORY)
        fixed = [*keys, *settings] if is_amount else keys
        if texts.groupby(fixed, dropna=False).nunique().max() < 2:
            continue
        if name in swept or name in runs.roles.declared or _explains(alike.loss, texts, fixed, settings):
            raise Pooled(shares if name in shares else [name], is_setting=name in shares or bool(runs.roles.of(name)))


def _unread_columns(runs: Runs) -> list[str]:
    """List the columns that may be settings which the law does not read. Those whose roles are known come first."""
    read = {*runs.columns.values(), *runs.variables, *(part for name in runs.variables for part in split_names(name))}
    read.update(runs.roles.names(*NOT_SETTINGS, Role.SEED, *HYPERPARAMETERS))
    read.update(name for name in runs.table.columns if f"{name}_step" in runs.table)  # metrics, as sweep writes them
    unread = [name for name in runs.table.columns if name not in read]
    return sorted(unread, key=lambda name: (runs.roles.of(name) is None, runs.roles.of(name) in COUNTS))


def tuned_columns(runs: Runs, point: list[str]) -> list[str]:
    """List the table's hyperparameters that the law does not read. Each point is fitted at the best of them."""
    read = {*runs.variables, *(runs.columns.get(key) for key in point)}
    return [name for name in runs.roles.names(*HYPERPARAMETERS) if name not in read]


def _explains(losses: pd.Series, values: pd.Series, point: list[pd.Series], tuned: list[pd.Series]) -> bool:
    """Compare the values at equal points, each at its best tuning, by an F-test with an effect for each value."""
    from scipy.special import fdtrc

    rows = pd.DataFrame({"point": losses.groupby(point, dropna=False).ngroup(), "value": values, "log": np.log(losses)})
    rows["log"] = rows.groupby(["point", "value", *tuned], dropna=False).log.transform("mean")
    cells = rows.groupby(["point", "value"], as_index=False).log.min()
    cells = cells[cells.duplicated("point", keep=False)]
    spread = cells.groupby("point").log.agg(np.ptp).median()
    if not _SMALLEST_EFFECT < spread < _LARGE_EFFECT:
        return bool(spread >= _LARGE_EFFECT)
    design = pd.get_dummies(cells.value, dtype=float)
    effects = (design - design.groupby(cells.point).transform("mean")).to_numpy()
    logs = (cells.log - cells.groupby("point").log.transform("mean")).to_numpy()
    solution, _, rank, _ = np.linalg.lstsq(effects, logs, rcond=None)
    unexplained, spare = ((logs - effects @ solution) ** 2).sum(), len(cells) - cells.point.nunique() - rank
    if spare < 1:
        return False
    ratio = ((logs**2).sum() - unexplained) / rank / max(unexplained / spare, 1e-30)
    return bool(fdtrc(rank, spare, ratio) < _CLEAR)


def _shares_among(runs: Runs, names: list[str]) -> list[str]:
    """Find columns that sum to one: all those that hold fractions, or those whose names start alike."""
    numeric = [name for name in runs.table.columns if name in names and runs.table[name].dtype.kind in "iuf"]
    families = defaultdict(list)
    for name in numeric:
        families[re.split(r"[\W_]", name)[0]].append(name)
    fractions = [name for name in numeric if runs.source(name).dropna().between(0, 1).all()]
    return next((each for each in (*families.values(), fractions) if are_shares(runs, each)), [])


# The main part.

SEEDS = "seeds averaged"  # a column of the rows, where some have several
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
    runs.rows = rows.assign(loss=rows.loss.mask(replicated, losses), **{SEEDS: settings.seed.transform("nunique")})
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
