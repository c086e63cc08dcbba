"""The runs of a table that diverged. They have no loss to fit, but they show where the edge is."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sweep_tool.laws.options import LawSpec
from sweep_tool.laws.table.numbers import parse_column, table_mark
from sweep_tool.laws.table.reading import read_runs, states_of
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import add_variables
from sweep_tool.roles import ENDED_WELL, Role

BLOWN_UP = np.log(1.15)  # a run whose log loss is this far above what it should be has blown up


def diverged_rows(runs: Runs, spec: LawSpec, rate: str) -> pd.DataFrame:
    """Return their settings, under the same keys as those of the finished runs."""
    table, finished = runs.table, runs.all_rows
    states = states_of(table, runs.roles)
    ended = table[states == ENDED_WELL]
    losses = parse_column(ended[runs.columns["loss"]], table_mark(table))
    blank = losses.index[losses.isna()]
    marked = table.index[states == "diverged"].append(losses.index[np.isinf(losses)]).append(blank)
    if marked.empty:
        return finished.head(0)
    no_states = {name: Role.IGNORE if role is Role.STATE else role for name, role in runs.roles.by_name.items()}
    settings = replace(spec, roles=replace(spec.roles, by_name=no_states), has_losses=False)
    read = read_runs(table.loc[finished.index.append(marked)], settings, needed=[], any_sizes=True)
    add_variables(read, spec.variables)
    rows = read.rows[read.rows.index.isin(marked)]
    return rows[~(rows.index.isin(blank) & _may_be_unfinished(rows, finished, rate))]


def _may_be_unfinished(rows: pd.DataFrame, finished: pd.DataFrame, rate: str) -> pd.Series:
    """A blank loss reads as NaN does. It is no divergence beyond the finished runs, or at every rate of a point."""
    sizes = [role for role in ("N", "D", "C") if role in rows and role in finished][:2]
    if not sizes:
        return pd.Series(False, rows.index)
    has_result = pd.MultiIndex.from_frame(rows[sizes]).isin(pd.MultiIndex.from_frame(finished[sizes]))
    is_beyond = rows[sizes].prod(axis=1) > finished[sizes].prod(axis=1).max()
    return is_beyond | (~has_result & (rows.groupby(sizes)[rate].transform("nunique") > 1))
