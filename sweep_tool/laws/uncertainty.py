"""How far to trust a loss law: the bootstrap, back-tests, and the error of extrapolating."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.curve import Curve, Optimum
from sweep_tool.laws.estimate import BacktestErrors, summarise_errors
from sweep_tool.laws.solver import Array, Objective, solve

REPORTED_SHARE = 0.1  # of the runs, held out by the back-test that a fit reports
DRIFT_SHARES = (REPORTED_SHARE, 0.2, 0.3, 0.4, 0.5)  # by those that measure the drift
_DRAW_TOLERANCE = 1e-5  # a draw need not be solved as finely as the fit


def bootstrap(optimum: Optimum, rows: pd.DataFrame, objective: Objective, draws: int) -> Array:
    """Fit again to many resamples of the runs, and return the theta of each."""
    generator = np.random.default_rng(0)
    model, loss = optimum.model, rows.loss.to_numpy()
    starts = np.repeat(optimum.best, draws, axis=0)
    if len(rows) >= 3 * len(model.names):
        weights = _resample(rows, draws, generator)
        return solve(model, objective, starts, loss, weights=weights, tolerance=_DRAW_TOLERANCE).theta
    # So few runs, resampled, would often not determine the law. Add noise like the residuals to the fit instead.
    fitted = model.values(optimum.best)
    spare = len(rows) - len(model.names)
    deviations = np.sqrt((np.log(fitted / loss) ** 2).sum() / generator.chisquare(spare, (draws, 1)))
    noisy = fitted * np.exp(deviations * generator.standard_normal((draws, len(rows))))
    return solve(model, objective, starts, noisy, tolerance=_DRAW_TOLERANCE).theta


def _resample(rows: pd.DataFrame, draws: int, generator: np.random.Generator) -> Array:
    """Count how often each draw takes each row. Runs are drawn within each precision, so that none goes missing."""
    runs = _run_numbers(rows)
    groups = rows.group.to_numpy() if "group" in rows else np.zeros(len(rows))
    counts = np.zeros((draws, runs.max() + 1))
    for _, members in pd.Series(runs).groupby(groups):
        own = members.unique()
        counts[:, own] = generator.multinomial(len(own), np.full(len(own), 1 / len(own)), draws)
    return counts[:, runs]


def _run_numbers(rows: pd.DataFrame) -> Array:
    """Number the rows so that the checkpoints of one run share a number."""
    if "run" not in rows or (rows.run == "").any():
        return np.arange(len(rows))
    return rows.groupby([name for name in ("run", "N", "group") if name in rows], sort=False).ngroup().to_numpy()


def _magnitudes(curve: Curve, rows: pd.DataFrame) -> dict[str, Array]:
    """Return the log10 of each numeric input, and under "size" that of the compute or its nearest stand-in."""
    logs = {name: np.log10(np.maximum(rows[name].to_numpy(float), 1e-300)) for name in curve.inputs if name != "group"}
    if "C" in logs:
        size = logs["C"]
    elif "N" in logs or "D" in logs:
        size = np.sum([logs[name] for name in ("N", "D") if name in logs], axis=0)
    else:
        size = next(iter(logs.values()))
    return logs | {"size": size}


def ranges(curve: Curve, rows: pd.DataFrame) -> dict[str, list[float]]:
    """Return the lowest and highest of each magnitude, for `distance` to measure from."""
    return {name: [float(logs.min()), float(logs.max())] for name, logs in _magnitudes(curve, rows).items()}


def distance(curve: Curve, fitted_ranges: dict[str, list[float]], rows: pd.DataFrame) -> Array:
    """Return the decades by which each row lies outside the fitted ones."""
    logs = _magnitudes(curve, rows)
    beyond = {
        name: np.maximum(0, np.maximum(low - logs[name], logs[name] - high))
        for name, (low, high) in fitted_ranges.items()
    }
    return np.maximum(beyond["size"], beyond.get("N", 0) + beyond.get("D", 0))


@dataclass(frozen=True)
class Backtest:
    errors: Array  # the log of predicted over observed, for each row held out
    distances: Array  # of each from the rows that were fitted, in decades

    def summary(self) -> BacktestErrors:
        return summarise_errors(self.errors)


def backtests(curve: Curve, rows: pd.DataFrame, objective: Objective, shares: tuple[float, ...]) -> list[Backtest]:
    """Fit without the largest runs and predict them, for each share that leaves enough to fit."""
    row_sizes = np.log10(rows.C.to_numpy()) if "C" in rows else _magnitudes(curve, rows)["size"]
    sizes = pd.Series(row_sizes).groupby(_run_numbers(rows)).transform("max").to_numpy()  # a run is held out whole
    found = []
    for cut in dict.fromkeys(np.quantile(sizes, [1 - share for share in shares], method="higher")):
        small, large = rows[sizes < cut - 1e-9], rows[sizes >= cut - 1e-9]
        if "group" in rows:
            large = large[large.group.isin(small.group)]
        if large.empty or small.empty or not curve.is_anchored_by(small):
            continue
        try:
            optimum = curve.optimise(small, objective)
        except SweepError:  # too little is left, and a larger share would leave less
            break
        with np.errstate(all="ignore"):
            errors = np.log(curve.loss(optimum.model.params(optimum.best), large)[0] / large.loss.to_numpy())
        if np.isfinite(errors).all():
            found.append(Backtest(errors, distance(curve, ranges(curve, small), large)))
    return found


def noise_width(residuals: Array, parameters: int) -> float:
    """Return the half-width, in log loss, that holds 95% of single runs about the curve."""
    from scipy.special import stdtrit

    spare = max(1, len(residuals) - parameters)  # a law with a prior may have more parameters than runs
    if spare >= 40:  # enough to read off the quantile, which outliers do not distort
        return float(np.quantile(np.abs(residuals), 0.95) * np.sqrt(len(residuals) / spare))
    deviation = np.sqrt((residuals**2).sum() / spare)
    return float(stdtrit(spare, 0.975) * deviation)


def drift(tests: list[Backtest]) -> float | None:
    """Return the 95% half-width, in log loss, that each decade of extrapolation added in the back-tests."""
    if not tests:
        return None
    errors = np.concatenate([test.errors for test in tests])
    distances = np.concatenate([test.distances for test in tests])
    return float(1.96 * np.sqrt((errors**2).sum() / (np.maximum(distances, 0.1) ** 2).sum()))
