"""How the best learning rate and batch size move with N and D (the method of Li et al. 2025)."""

from typing import Any

import numpy as np

from sweep_tool.errors import SweepError
from sweep_tool.laws.data import Runs
from sweep_tool.laws.points import average_seeds, warn_of_edges, warn_of_hidden_differences
from sweep_tool.laws.regression import fit_line
from sweep_tool.laws.result import Fit, make_fit

NEAR_BEST = 0.0025  # runs this close to their point's best all count, which smooths over a coarse grid


def fit_hyperparameters(runs: Runs, draws: int) -> Fit:
    point = [name for name in ("N", "D") if name in runs.rows]
    warn_of_hidden_differences(runs, point)
    average_seeds(runs, point)
    warn_of_edges(runs, point)
    swept = {
        name for name in ("lr", "batch") if name in runs.rows and runs.rows.groupby(point)[name].nunique().max() > 1
    }
    if "lr" not in swept:
        raise SweepError("no point was run with more than one learning rate, so there is no best one to fit; sweep it")
    runs.drop(runs.rows.groupby(point).lr.transform("nunique") < 2, "the only learning rate tried at its point")
    runs.drop(
        runs.rows.loss > runs.rows.groupby(point).loss.transform("min") * (1 + NEAR_BEST), "not near its point's best"
    )
    rows, warnings = runs.rows, []
    inputs = [name for name in point if rows[name].nunique() > 1]
    if len(inputs) == 2 and abs(np.corrcoef(np.log(rows.N), np.log(rows.D))[0, 1]) > 0.998:
        inputs = ["N"]
        warnings.append("N and D move together, so the exponent of N stands for both; vary D/N to tell them apart")
    units = rows.groupby(point).ngroup().to_numpy()
    if not inputs or units.max() + 1 < len(inputs) + 2:
        raise SweepError(
            f"the law needs {max(1, len(inputs)) + 2} points (N, D) with a tuned rate, and has {units.max() + 1}"
        )
    warnings += [
        f"there are only 2 distinct values of {name}; 3 or more are better"
        for name in inputs
        if rows[name].nunique() < 3
    ]
    sizes = rows[point].prod(axis=1).to_numpy()
    best: dict[str, Any] = {}
    sampled: dict[str, Any] = {}
    lines, formulas = {}, []
    for output, used in (("lr", inputs), ("batch", inputs[-1:])):
        if output in swept:
            line = lines[output] = fit_line(
                [rows[name].to_numpy() for name in used], rows[output].to_numpy(), units, sizes, draws
            )
            names = [f"{output}_0", *(f"{output}_{name}" for name in used)]
            best |= dict(zip(names, [np.exp(line.best[0]), *line.best[1:]], strict=True))
            with np.errstate(over="ignore"):
                sampled |= dict(zip(names, [np.exp(line.draws[:, 0]), *line.draws.T[1:]], strict=True))
            formulas.append(f"{output} = " + " * ".join([names[0], *(f"{name}^{output}_{name}" for name in used)]))
    for name in (name for name in best if not name.endswith("_0")):
        low, high = np.quantile(sampled[name], [0.025, 0.975])
        warnings += [f"{name} is not identified: values from {low:.3g} to {high:.3g} fit about as well"] * int(
            high - low > 1.5
        )
    details = {"noise": {output: line.noise for output, line in lines.items()}}
    lr = lines["lr"]
    return make_fit(
        "hyperparameters", ", ".join(formulas), runs, best, sampled, lr.total, lr.backtest, warnings, details
    )
