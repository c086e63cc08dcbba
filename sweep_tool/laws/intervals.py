"""The 95% interval of a loss law's prediction for a single run."""

from typing import cast

import numpy as np
import pandas as pd

from sweep_tool.laws import uncertainty
from sweep_tool.laws.curve import Curve
from sweep_tool.laws.error_model import ErrorModel, Scales
from sweep_tool.laws.estimate import Estimate, log_half_width
from sweep_tool.laws.solver import Array

DEVIATIONS = 1.96  # in half of a 95% interval
_UNTESTED_DRIFT = 0.1  # stands in for the back-tests' drift where there are too few runs for any


def error_model(curve: Curve, estimate: Estimate) -> ErrorModel:
    nudged = {name: np.array(values) for name, values in estimate.details["nudged"].items()}
    return ErrorModel(curve, nudged, cast(Scales, estimate.details["scales"]), estimate.rows)


def drift_variance(curve: Curve, estimate: Estimate, rows: pd.DataFrame, beyond: pd.DataFrame | None = None) -> Array:
    """Return the variance that each row's distance from the fitted runs, or from `beyond`, adds to its log loss."""
    ranges = estimate.details["ranges"] if beyond is None else uncertainty.ranges(curve, beyond)
    decades = uncertainty.distance(curve, ranges, rows)
    backtested = estimate.details["drift"]
    measured = curve.drift.share_of_backtests * (_UNTESTED_DRIFT if backtested is None else backtested) / DEVIATIONS
    return np.maximum(curve.drift.least**2 * decades, (measured * decades) ** 2)


def with_bounds(curve: Curve, estimate: Estimate, rows: pd.DataFrame) -> dict[str, Array]:
    """Return the columns `loss`, `low` and `high` for these rows."""
    loss = curve.loss(estimate.best, rows)[0]
    below, above = _log_bounds(curve, estimate, rows)
    return {"loss": loss, "low": loss * np.exp(below), "high": loss * np.exp(above)}


def _log_bounds(curve: Curve, estimate: Estimate, rows: pd.DataFrame) -> tuple[Array, Array]:
    """Return the logs of each interval's ends over the law's own value.

    Where the runs suggest that the law is too high or too low, the interval reaches further on that side.
    """
    if "scales" not in estimate.details:
        width = _first_release_width(curve, estimate, rows)
        return -width, width
    model = error_model(curve, estimate)
    sites = model.sites(rows)
    variance = model.variance(sites) + model.noise_variance(sites) + drift_variance(curve, estimate, rows)
    shift, width = model.shift(sites), DEVIATIONS * np.sqrt(variance)
    return np.minimum(shift, 0) - width, np.maximum(shift, 0) + width


def _first_release_width(curve: Curve, estimate: Estimate, rows: pd.DataFrame) -> Array:
    """Answer as the release that saved a fit without an error model did: bootstrap, noise and drift, as independent."""
    details = estimate.details
    spread = log_half_width(curve.loss(estimate.draws, rows))
    drift = (details["drift"] or 0.0) * uncertainty.distance(curve, details["ranges"], rows)
    return np.sqrt(spread**2 + cast(float, details["noise"]) ** 2 + drift**2)
