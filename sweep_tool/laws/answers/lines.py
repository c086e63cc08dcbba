"""Power laws through optima: straight lines in logs, with a bootstrap and a back-test."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sweep_tool.laws.estimate import (
    Array,
    BacktestErrors,
    Estimate,
    Params,
    log_half_width,
    summarise_errors,
)


@dataclass(frozen=True, kw_only=True)
class Line:
    best: Params
    draws: Params
    objective: float  # half the sum of squared log residuals
    noise: float  # the 95% half-width of a log residual
    backtest: BacktestErrors | None


def fit_line(
    output: Array, coefficient: str, inputs: Mapping[str, Array], *, points: Array, sizes: Array, draws: int
) -> Line:
    """Fit `output` as a coefficient times a power of each input. `inputs` is keyed by the names of the exponents.

    `points` numbers each row's point, from 0. The rows of a point are resampled together. The back-test holds out
    the points that are largest by `sizes`.
    """
    from scipy.special import stdtrit

    design = np.column_stack([np.ones(len(output)), *map(np.log, inputs.values())])
    target = np.log(output)
    best, *_ = np.linalg.lstsq(design, target, rcond=None)
    residuals = design @ best - target
    count, generator = points.max() + 1, np.random.default_rng(0)
    spare = max(1, count - len(best))  # degrees of freedom
    deviation = np.sqrt(np.mean(residuals**2) * count / spare)
    if count >= 3 * len(best):
        resamples = generator.multinomial(count, [1 / count] * count, draws)
        solutions = (_least_squares(design, target, weights[points]) for weights in resamples)
        sampled = np.array([solution for solution in solutions if solution is not None] or [best])
    else:  # too few to resample: add noise of the residuals' size instead
        deviations = deviation * np.sqrt(spare / generator.chisquare(spare, draws))
        noise = deviations * generator.standard_normal((count, draws))
        shifts, *_ = np.linalg.lstsq(design, noise[points], rcond=None)
        sampled = best + shifts.T

    def named(solutions: Array) -> Params:
        log_coefficients, *exponents = solutions.T
        with np.errstate(over="ignore"):
            return {coefficient: np.exp(log_coefficients), **dict(zip(inputs, exponents, strict=True))}

    return Line(
        best=named(best[None]),
        draws=named(sampled),
        objective=float((residuals**2).sum() / 2),
        noise=float(stdtrit(spare, 0.975) * deviation),
        backtest=_backtest(design, target, points, sizes),
    )


def power_law(params: Params, coefficient: str, inputs: Mapping[str, Array]) -> Array:
    """Evaluate a fitted line, in the shape (sets, rows). `inputs` is keyed by the names of the exponents."""
    logs = sum(np.outer(params[exponent], np.log(values)) for exponent, values in inputs.items())
    return params[coefficient][:, None] * np.exp(logs)


def with_interval(
    estimate: Estimate, coefficient: str, inputs: Mapping[str, Array], *, noise: float, column: str
) -> dict[str, Array]:
    """Evaluate a fitted line, as a column and two more for the ends of its interval."""
    value = power_law(estimate.best, coefficient, inputs)[0]
    with np.errstate(all="ignore"):
        width = np.hypot(log_half_width(power_law(estimate.draws, coefficient, inputs)), noise)
        return {column: value, f"{column}_low": value * np.exp(-width), f"{column}_high": value * np.exp(width)}


def _backtest(design: Array, target: Array, points: Array, sizes: Array) -> BacktestErrors | None:
    held_out = sizes >= np.quantile(np.unique(sizes), 0.9, method="higher")
    solution = _least_squares(design, target, weights=np.where(held_out, 0.0, 1.0))
    if solution is None:
        return None
    errors = design @ solution - target
    return summarise_errors(errors[points == point].mean() for point in np.unique(points[held_out]))


def _least_squares(design: Array, target: Array, weights: Array) -> Array | None:
    """Solve a weighted least-squares problem, or return None if the rows do not determine the solution."""
    roots = np.sqrt(weights)
    solution, _, rank, _ = np.linalg.lstsq(design * roots[:, None], target * roots, rcond=1e-9)
    return solution if rank == design.shape[1] else None
