"""The best parameters of a curve for some rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.curve import Curve, CurveOnRows
from sweep_tool.laws.solver import Array, Objective, solve


@dataclass(frozen=True)
class Optimum:
    model: CurveOnRows
    theta: Array  # the optimum reached from each start, best first
    totals: Array  # the objective of each

    @property
    def best(self) -> Array:
        """The best theta, in the shape (1, parameters)."""
        return self.theta[:1]


def optimise(curve: Curve, rows: pd.DataFrame, objective: Objective) -> Optimum:
    """Solve from each of the curve's starts. Refuse rows that cannot determine it."""
    model, loss = curve.on(rows), rows.loss.to_numpy()
    points = len(rows.drop_duplicates(list(curve.inputs)))
    if points <= len(model.names):
        raise SweepError(
            f"the law has {len(model.names)} parameters, so needs more distinct points than the {points} here; "
            "add runs, or choose a law with fewer (tied, power)"
        )
    if refusal := curve.refusal(rows):
        raise SweepError(refusal)
    theta, totals = solve(model, objective, model.starts(loss, objective), loss)
    if not np.isfinite(totals.min()):
        raise SweepError("the law gives no positive, finite loss anywhere in its parameters' ranges; check both")
    order = np.argsort(totals)
    return Optimum(model, theta[order], totals[order])
