"""Power laws through optima: straight lines in logs, with a bootstrap and a back-test over groups of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep_tool.laws.solver import Array


@dataclass(frozen=True)
class Line:
    best: Array  # the log of the coefficient, then the exponents
    draws: Array
    total: float  # half the sum of squared log residuals
    noise: float  # the 95% half-width of a residual
    backtest: dict[str, Any] | None


def _least_squares(design: Array, target: Array, weights: Array) -> Array | None:
    roots = np.sqrt(weights)
    solution, _, rank, _ = np.linalg.lstsq(design * roots[:, None], target * roots, rcond=1e-9)
    return solution if rank == design.shape[1] else None


def fit_line(inputs: list[Array], output: Array, units: Array, sizes: Array, draws: int) -> Line:
    """`units` numbers the groups of rows that are resampled together; the largest by `sizes` are held out."""
    from scipy.special import stdtrit

    design, target = np.column_stack([np.ones(len(output)), *map(np.log, inputs)]), np.log(output)
    best = np.linalg.lstsq(design, target, rcond=None)[0]
    residuals = design @ best - target
    count, generator = units.max() + 1, np.random.default_rng(0)
    spare = max(1, count - design.shape[1])
    deviation = np.sqrt(np.mean(residuals**2) * count / spare)
    if count >= 3 * design.shape[1]:
        samples = (
            _least_squares(design, target, w[units]) for w in generator.multinomial(count, [1 / count] * count, draws)
        )
        sampled = np.array([sample for sample in samples if sample is not None] or [best])
    else:  # too few to resample: add noise of the residuals' size instead
        noise = (
            deviation * np.sqrt(spare / generator.chisquare(spare, draws)) * generator.standard_normal((count, draws))
        )
        sampled = best + np.linalg.lstsq(design, noise[units], rcond=None)[0].T
    large = sizes >= np.quantile(np.unique(sizes), 0.9, method="higher")
    without = _least_squares(design, target, 1.0 * ~large)
    backtest = None
    if without is not None:
        errors = design @ without - target
        relative = np.abs(np.expm1([errors[units == unit].mean() for unit in np.unique(units[large])]))
        backtest = {"n_runs": len(relative), "mean_error": float(relative.mean()), "max_error": float(relative.max())}
    return Line(best, sampled, float((residuals**2).sum() / 2), float(stdtrit(spare, 0.975) * deviation), backtest)
