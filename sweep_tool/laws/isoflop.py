"""IsoFLOP profiles: the best model size for each compute budget, and how it grows (Hoffmann et al. 2022)."""

from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.data import Runs
from sweep_tool.laws.points import keep_best
from sweep_tool.laws.regression import fit_line
from sweep_tool.laws.result import Fit, make_fit
from sweep_tool.laws.solver import Array

SAME_BUDGET = 0.05  # budgets within this share of each other are one, since steps are whole numbers


def budgets(compute: pd.Series) -> pd.Series:
    first, starts = 0.0, {}
    for value in np.unique(compute):
        first = first if value <= first * (1 + SAME_BUDGET) else value
        starts[value] = first
    return compute.groupby(compute.map(starts)).transform("median")


def profile(sizes: Array, losses: Array) -> tuple[Array, Array]:
    """Akima's interpolation in logs, as in Porian et al. 2024. A parabola would be bent by the far ends."""
    from scipy.interpolate import Akima1DInterpolator

    grid = np.linspace(np.log(sizes[0]), np.log(sizes[-1]), 2001)
    return np.exp(grid), np.exp(Akima1DInterpolator(np.log(sizes), np.log(losses))(grid))


def _minimum(budget: float, rows: pd.DataFrame) -> dict[str, Any]:
    by_size = rows.groupby("N")[["loss", "D"]].mean()
    sizes, losses = by_size.index.to_numpy(), by_size.loss.to_numpy()
    grid, curve = profile(sizes, losses) if len(sizes) > 2 else (sizes, losses)
    lowest = int(np.argmin(curve))
    tokens = np.exp(np.interp(np.log(grid[lowest]), np.log(sizes), np.log(by_size.D)))
    found = {"flops": budget, "n_params": grid[lowest], "tokens": tokens, "loss": curve[lowest]}
    return {name: float(value) for name, value in found.items()} | {"bracketed": 0 < lowest < len(grid) - 1}


def fit_isoflop(runs: Runs, draws: int) -> Fit:
    runs.rows = runs.rows.assign(C=budgets(runs.rows.C))
    keep_best(runs, ["C", "N"])
    runs.all_rows = runs.rows
    minima = pd.DataFrame([_minimum(float(str(budget)), rows) for budget, rows in runs.rows.groupby("C")])
    usable = minima[minima.bracketed]
    if len(usable) < 3:
        raise SweepError(
            f"a line through IsoFLOP minima needs 3 budgets whose best size has a worse one on both sides, "
            f"and {len(usable)} of {len(minima)} have; add budgets or sizes, or use the law chinchilla"
        )
    warnings = []
    if (open_ended := minima[~minima.bracketed]).size:
        listed = ", ".join(f"{budget:.3g}" for budget in open_ended.flops[:6]) + ", ..." * (len(open_ended) > 6)
        warnings.append(
            f"the minimum is not bracketed at {listed} FLOPs, so is left out; add sizes beyond the best there"
        )
        runs.drop(runs.rows.C.isin(open_ended.flops), "its budget's minimum is not bracketed")
    if len(usable) < 4:
        warnings.append("there are only 3 compute budgets to draw a line through; 4 or more are better")
    flops = usable.flops.to_numpy()
    size, tokens = (
        fit_line([flops], usable[name].to_numpy(), np.arange(len(flops)), flops, draws)
        for name in ("n_params", "tokens")
    )
    best = {"N0": np.exp(size.best[0]), "a": size.best[1], "D0": np.exp(tokens.best[0]), "b": tokens.best[1]}
    with np.errstate(over="ignore"):
        sampled = {
            "N0": np.exp(size.draws[:, 0]),
            "a": size.draws[:, 1],
            "D0": np.exp(tokens.draws[:, 0]),
            "b": tokens.draws[:, 1],
        }
    details = {"minima": minima.to_dict("records"), "noise": size.noise}
    return make_fit(
        "isoflop", "N* = N0 * C^a, D* = D0 * C^b", runs, best, sampled, size.total, size.backtest, warnings, details
    )
