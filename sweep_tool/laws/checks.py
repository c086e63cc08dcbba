"""Reasons to doubt a fitted loss law, in plain words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweep_tool.laws.data import some_rows
from sweep_tool.laws.design import confounding, distinct
from sweep_tool.laws.law import Law, Params
from sweep_tool.laws.solver import Objective, solve
from sweep_tool.laws.uncertainty import Optimum

_NOUNS = {"N": "model sizes", "D": "token budgets", "C": "compute budgets"}


def of_design(inputs: tuple[str, ...], rows: pd.DataFrame) -> Iterator[str]:
    """What can be told before any run is trained."""
    for name in inputs:
        if name in _NOUNS and (count := distinct(rows[name].tolist())) < 4:
            verdict = (
                "which leaves nothing to check the law's shape against" if count == 3 else "too few to tell its shape"
            )
            yield f"distinct {_NOUNS[name]}: only {count}, {verdict}; 4 or more are better"
    if {"N", "D"} <= set(inputs) and (fault := confounding(rows.N.tolist(), rows.D.tolist())):
        yield fault


def of_parameters(law: Law, optimum: Optimum, draws: Params, loss: float) -> Iterator[str]:
    """`loss` is the lowest observed."""
    model = optimum.model
    best = model.params(optimum.best)
    rivals = model.params(optimum.theta[optimum.totals <= 1.01 * optimum.totals[0] + 1e-20])
    slopes = model.with_slopes(optimum.best)[1][0]
    lengths = np.linalg.norm(slopes, axis=1)
    directions, strengths, _ = np.linalg.svd(
        np.nan_to_num(slopes / np.maximum(lengths, 1e-300)[:, None]), full_matrices=False
    )
    idle = (np.abs(directions[:, strengths < 1e-6 * strengths[0]]) > 0.1).any(1) | (lengths < 1e-9)
    for index, name in enumerate(model.names):
        value, theta = best[name][0], optimum.best[0, index]
        low, high = np.quantile(draws[name], [0.025, 0.975])
        low, high = min(low, rivals[name].min()), max(high, rivals[name].max())
        if law.name != "formula" and name in ("A", "B"):  # these swing with their exponents, which are judged
            wide = False
        elif law.name != "formula" and name == "E":
            wide = high - low > 0.7 * loss
        else:
            wide = high > 5 * low if low > 0 else high - low > 2 * abs(value)
        if min(theta - model.low[index], model.high[index] - theta) < 1e-9:
            yield f"{name} sits on its bound of {value:.3g}: the data would push it further, so it means little"
        elif idle[index]:
            yield f"{name} is not identified: other parameters can make up for any change in it"
        elif wide:
            yield f"{name} is not identified: values from {low:.3g} to {high:.3g} fit about as well"


def of_outliers(law: Law, optimum: Optimum, rows: pd.DataFrame, objective: Objective, draws: Params) -> Iterator[str]:
    model, loss = optimum.model, rows.loss.to_numpy()
    residuals = np.abs(np.log(model.values(optimum.best)[0] / loss))
    far = residuals > max(4 * 1.4826 * np.median(residuals), 0.005)  # four robust standard deviations
    if not far.any() or (~far).sum() < 3 * len(model.names):
        return
    before, after = model.params(optimum.best), model.params(solve(model, objective, optimum.best, loss, 1.0 * ~far)[0])
    moved = [
        f"{name} from {before[name][0]:.3g} to {after[name][0]:.3g}"
        for name in (model.names if law.name == "formula" else sorted({"alpha", "beta", "gamma"} & set(model.names)))
        if abs(after[name][0] - before[name][0]) > max(np.std(draws[name]), 0.1 * abs(before[name][0]))
    ]
    if moved:
        worst = some_rows(rows.index[np.argsort(-residuals)[: far.sum()]])
        yield f"outliers move the fit: leaving out {far.sum()} ({worst}) takes {' and '.join(moved)}"
