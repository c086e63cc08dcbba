"""Finding the runs that blew up, and fitting a law's edge to them and to those that diverged."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweep_tool.laws.model.edge import Edge, fit_edge
from sweep_tool.laws.model.inputs import Input, Labelled
from sweep_tool.laws.options import KNOWN
from sweep_tool.laws.solver.optimum import Optimum
from sweep_tool.laws.table.divergence import BLOWN_UP


def blown_up(optimum: Optimum) -> pd.Index:
    """Return the rows that lie far above the law, if it has a rate to blame."""
    return optimum.problem.rows.index[(-optimum.residuals > BLOWN_UP) & bool(optimum.problem.law.rate)]


def edge_between(rate: str, inputs: Sequence[Input], healthy: pd.DataFrame, others: Sequence[pd.DataFrame]) -> Edge:
    keys = [key for each in inputs for key in each.keys.values() if key in healthy and key != KNOWN]
    keys = list(dict.fromkeys([rate, *keys]))
    failed = pd.concat([each.reindex(columns=keys) for each in others]).dropna()
    for each in inputs:
        if isinstance(each, Labelled):
            failed = failed[failed[each.key].isin(each.levels)]
    rows = pd.concat([healthy[keys].dropna(), *([failed] if len(failed) else [])])
    return fit_edge(rate, inputs, rows, blew_up=np.arange(len(rows)) >= len(rows) - len(failed))
