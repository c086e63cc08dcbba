"""The best parameters of a curve for some rows."""

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.curve import Curve, Optimum
from sweep_tool.laws.solver import Objective, solve


def optimise(curve: Curve, rows: pd.DataFrame, objective: Objective) -> Optimum:
    """Solve from each of the curve's starts. Refuse rows that cannot determine it."""
    model, loss = curve.on(rows), rows.loss.to_numpy()
    points = len(rows.drop_duplicates(list(curve.inputs)))
    if points <= len(model.names):
        raise SweepError(
            f"the law has {len(model.names)} parameters, so needs more distinct points than the {points} here; "
            "add runs, or use --law auto, which needs fewer"
        )
    if refusal := curve.refusal(rows):
        raise SweepError(refusal)
    solutions = solve(model, objective, model.starts(loss, objective), loss)
    if not np.isfinite(solutions.totals.min()):
        raise SweepError("the law gives no positive, finite loss anywhere in its parameters' ranges; check both")
    return Optimum.best_first(model, solutions)
