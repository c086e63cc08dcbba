"""The 95% interval of a law's prediction for a single run, and of the difference between two runs."""

from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Drift, Estimate, log_half_width
from sweep_tool.laws.model.inputs import DECADE, Numeric
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.points import merge_close
from sweep_tool.laws.uncertainty.error_model import ErrorModel, ErrorScales

# How far a run lies beyond the runs that were fitted, in factors of ten.

_SAME_RUNG = 0.25  # sizes within this share of each other show no more than one of them does


def log_scale(law: Law, rows: pd.DataFrame) -> Array:
    """Return the log10 of each run's compute, or of the law's nearest stand-in for it."""
    if law.sizes:
        return np.log10(rows[["C"] if "C" in law.sizes else law.sizes].to_numpy(float)).sum(axis=1)
    first = law.inputs[0]
    if isinstance(first, Numeric) and not law.is_regularised:  # a formula over, say, a width
        return first.coordinates(rows)[0] / DECADE
    return np.zeros(len(rows))


def in_size(law: Law, rows: pd.DataFrame, fitted: pd.DataFrame) -> Array:
    """Measure in compute, or in N and D together if that is further."""
    apart = sum(each.decades_beyond(rows, fitted) for each in law.inputs if each.key in ("N", "D"))
    own, known = log_scale(law, rows), log_scale(law, fitted)
    return np.maximum(np.maximum(known.min() - own, own - known.max()), apart)


def in_variables(law: Law, rows: pd.DataFrame, fitted: pd.DataFrame) -> Array:
    return np.zeros(len(rows)) + sum(each.decades_beyond(rows, fitted) for each in law.other_inputs)


def unchecked_decades(law: Law, rows: pd.DataFrame, fitted: pd.DataFrame) -> Array:
    """Measure in each of N and D, and count the distance by the share of a ladder's errors that its fit cannot show.

    Each size has an error of its own, as from its shape or its tuning, and so has each budget. A law can bend through
    three of them, so it takes their errors for its slope and its curvature, and its residuals stay small.
    """
    found = np.zeros(len(rows))
    for each in law.inputs:
        if each.key in SIZES:
            rungs = merge_close(fitted[each.key].drop_duplicates(), _SAME_RUNG).nunique()
            found += each.decades_beyond(rows, fitted) / max(1, rungs - 2) ** 2
    return found


# The main part.

DEVIATIONS = 1.96  # in half of a 95% interval
_BACKTEST_REACH = 0.3  # in decades; about how far beyond the other runs those that it holds out lie
_UNTESTED_DRIFT = 0.1  # stands in for the back-tests' drift where there are too few runs for any


class Intervals:
    def __init__(self, law: Law, estimate: Estimate) -> None:
        self.law, self.estimate = law, estimate

    @property
    def has_error_model(self) -> bool:
        """A fit that release 0.1 saved has none."""
        return "scales" in self.estimate.details

    @cached_property
    def model(self) -> ErrorModel:
        details = self.estimate.details
        nudged = {name: np.array(values) for name, values in details["nudged"].items()}
        most = details["rows_seen"]
        return ErrorModel(self.law, nudged, cast(ErrorScales, details["scales"]), self.estimate.rows, most)

    def drift_variance(self, rows: pd.DataFrame, beyond: pd.DataFrame | None = None) -> Array:
        """Return the variance that each row's distance from the fitted runs, or from `beyond`, adds to its log loss."""
        details, fitted = self.estimate.details, self.estimate.rows if beyond is None else beyond
        rates = Drift(*details["drift_rates"])
        backtested = _UNTESTED_DRIFT if details["drift"] is None else details["drift"]
        decades = in_size(self.law, rows, fitted)
        of_size = np.maximum(
            rates.least**2 * decades, (rates.share_of_backtests * backtested / DEVIATIONS * decades) ** 2
        )
        of_ladder = rates.of_thin_ladders**2 * unchecked_decades(self.law, rows, fitted)
        missed = self.estimate.backtest["mean_error"] if self.estimate.backtest else 0.0
        of_backtest = (rates.of_backtest * missed * np.minimum(decades / _BACKTEST_REACH, 1)) ** 2
        return of_size + of_ladder + of_backtest + (rates.of_variables * in_variables(self.law, rows, fitted)) ** 2

    def with_bounds(self, rows: pd.DataFrame) -> dict[str, Array]:
        """Return the columns `loss`, `low` and `high` for these rows, and `prior_share` if the law has priors.

        Where the runs suggest that the law is too high or too low, the interval reaches further on that side.
        """
        loss = self.law.loss(self.estimate.best, rows)[0]
        if not self.has_error_model:
            width = self._first_release_width(rows)
            return {"loss": loss, "low": loss * np.exp(-width), "high": loss * np.exp(width)}
        model = self.model
        sites = model.sites(rows)
        variance = model.variance(sites) + model.noise_variance(sites) + self.drift_variance(rows)
        shift, width = model.shift(sites), DEVIATIONS * np.sqrt(variance)
        with np.errstate(over="ignore"):
            low, high = loss * np.exp([np.minimum(shift, 0) - width, np.maximum(shift, 0) + width])
        shares = {"prior_share": model.prior_share(sites)} if self.law.is_regularised else {}
        return {"loss": loss, "low": low, "high": high, **shares}

    def margins(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """Return the bounds of each row's true log loss minus the first row's.

        Errors that two runs share cancel, so this is often much narrower than either run's own interval.
        """
        logs = np.log(self.law.loss(self.estimate.best, rows)[0])
        if not self.has_error_model:
            widths = self._first_release_width(rows)
            return logs - logs[0] - widths - widths[0], logs - logs[0] + widths + widths[0]
        sites = self.model.sites(rows)
        drifts = np.sqrt(self.drift_variance(rows))
        covariance = self.model.covariance(sites, sites) + np.outer(drifts, drifts) * sites.correlation(sites)
        width = DEVIATIONS * np.sqrt(np.maximum(np.diag(covariance) + covariance[0, 0] - 2 * covariance[0], 0))
        shift = self.model.shift(sites) - self.model.shift(sites)[0]
        return logs - logs[0] + np.minimum(shift, 0) - width, logs - logs[0] + np.maximum(shift, 0) + width

    def _first_release_width(self, rows: pd.DataFrame) -> Array:
        """Answer as the release that saved the fit did, with bootstrap, noise and drift as independent errors."""
        details = self.estimate.details
        spread = log_half_width(self.law.loss(self.estimate.draws, rows))
        drift = (details["drift"] or 0.0) * in_size(self.law, rows, self.estimate.rows)
        return np.sqrt(spread**2 + cast(float, details["noise"]) ** 2 + drift**2)


def noise_width(residuals: Array, parameters: int) -> float:
    """Return the half-width, in log loss, that holds 95% of single runs about the curve."""
    from scipy.special import stdtrit

    spare = max(1, len(residuals) - parameters)  # a law with a prior may have more parameters than runs
    if spare >= 40:  # enough to read off the quantile, which outliers do not distort
        return float(np.quantile(np.abs(residuals), 0.95) * np.sqrt(len(residuals) / spare))
    deviation = np.sqrt((residuals**2).sum() / spare)
    return float(stdtrit(spare, 0.975) * deviation)
