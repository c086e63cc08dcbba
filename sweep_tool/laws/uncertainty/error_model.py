"""How far a run's log loss may lie from a fitted law, as a Gaussian process. Intervals and `target` both rest on it.

Three errors add up:

1. The parameters are uncertain. The law is taken to be linear in them near the fit.
2. The law's form is not exact. This misfit is smooth, so runs that are near each other share it.
3. Each run has noise of its own.

The sizes of the last two are estimated from the runs. Both may grow with the loss, because laws describe small and
undertrained runs worst.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array, Params
from sweep_tool.laws.model.law import Law, stretch_of
from sweep_tool.laws.solver.optimum import Optimum

_NUDGE = 1e-5  # the step of the finite differences, in deviations of the prior
_MAX_ROWS = 200  # the cost grows with their cube
_ROWS_PER_PARAMETER = 10  # for a law with many
_MISFIT_LENGTH = 2.0  # in the natural log of an input; misfits further apart than this are little alike
_MISFIT_SHARED_BY_GROUPS = 0.75  # the correlation of the misfits of two precisions at one point


class _Scale(NamedTuple):
    """A log-normal prior on a deviation in log loss."""

    middle: float
    deviation: float

    def candidates(self, stretch: float) -> tuple[Array, Array]:
        """Return values to average over, and the log of each one's prior probability."""
        steps = np.linspace(-2.5, 5.5, 11)
        return stretch * self.middle * np.exp(self.deviation * steps), -(steps**2) / 2


_MISFIT = _Scale(0.004, 0.5)
_NOISE = _Scale(0.003, 1.0)
_GROWTHS = (0.0, 3.0, 6.0)
_MOST_GROWN = 20


class ErrorScales(TypedDict):
    misfit: float  # a deviation in log loss, at the lowest loss
    noise: float
    growth: float  # both are multiplied by (loss / lowest loss)^growth


def nudged_params(optimum: Optimum) -> Params:
    """Return the best parameters, followed by a set that is nudged along each direction of the prior."""
    problem, best = optimum.problem, optimum.best
    if problem.law.is_regularised:
        deviations = problem.deviations
    else:  # any value that the bounds allow, within reason
        deviations = np.minimum((problem.high - problem.low) / np.sqrt(12), 3 * np.maximum(1, np.abs(best[0])))
    return problem.params(np.vstack([best, best + _NUDGE * np.diag(deviations)]))


@dataclass(frozen=True)
class Sites:
    """Rows as the process sees them."""

    log_loss: Array  # by the law
    slopes: Array  # of the log loss along each direction of the prior, in the shape (rows, directions)
    roughness: Array  # see `Law.roughness`
    coordinates: Array  # of the numeric inputs, in the shape (rows, coordinates)
    labels: list[Array]  # of each other input

    @classmethod
    def of(cls, law: Law, nudged: Params, rows: pd.DataFrame) -> "Sites":
        with np.errstate(all="ignore"):
            best, *others = np.log(law.loss(nudged, rows))
            slopes = np.nan_to_num((np.array(others) - best).T / _NUDGE, posinf=0, neginf=0)
        labels = [labels for each in law.inputs if (labels := each.labels(rows)) is not None]
        return cls(best, slopes, law.roughness(nudged, rows), coordinates_of(law, rows), labels)

    def correlation(self, other: "Sites") -> Array:
        """Return the correlation of the misfit between each of these rows and each of the others."""
        distances = np.zeros((len(self.log_loss), len(other.log_loss)))
        for own, others in zip(self.coordinates.T, other.coordinates.T, strict=True):
            distances += (own[:, None] - others) ** 2
        correlation = np.exp(-distances / (2 * _MISFIT_LENGTH**2))
        for own, others in zip(self.labels, other.labels, strict=True):
            correlation *= np.where(own[:, None] == others, 1.0, _MISFIT_SHARED_BY_GROUPS)
        return correlation

    def amplitude(self, growth: float, observed: "Sites") -> Array:
        """Return how many times larger misfit and noise are at each row than at the lowest observed loss."""
        lowest, highest = observed.log_loss.min(), observed.log_loss.max()
        return np.minimum(np.exp(growth * (np.clip(self.log_loss, lowest, highest) - lowest)), _MOST_GROWN)


def coordinates_of(law: Law, rows: pd.DataFrame) -> Array:
    """Place rows on the scales of the law's numeric inputs, in the shape (rows, coordinates)."""
    return np.array([column for each in law.inputs for column in each.coordinates(rows)]).reshape(-1, len(rows)).T


def estimate_scales(law: Law, nudged: Params, rows: pd.DataFrame) -> ErrorScales:
    """Average the scales over their posterior, so that few runs give wide scales and not lucky narrow ones."""
    rows = _thinned(rows, _MAX_ROWS)
    sites, stretch = Sites.of(law, nudged, rows), stretch_of(rows.loss.to_numpy())
    residuals = np.log(rows.loss.to_numpy()) - sites.log_loss
    correlation = sites.correlation(sites)
    noises, noise_priors = _NOISE.candidates(stretch)
    found = []
    for growth in np.array(_GROWTHS) / stretch:
        amplitude = sites.amplitude(growth, sites)
        slopes = sites.slopes / amplitude[:, None]
        known = slopes @ slopes.T + np.diag((sites.roughness / amplitude) ** 2)
        for misfit, misfit_prior in zip(*_MISFIT.candidates(stretch), strict=True):
            # In the eigenvectors' basis, the likelihood of every noise is a sum.
            strengths, basis = np.linalg.eigh(known + misfit**2 * correlation)
            variances = np.maximum(strengths, 0) + noises[:, None] ** 2
            squares = (basis.T @ (residuals / amplitude)) ** 2
            likelihoods = -(squares / variances + np.log(variances)).sum(axis=1) / 2 - np.log(amplitude).sum()
            posteriors = likelihoods + misfit_prior + noise_priors
            found += [(each, misfit**2, noise**2, growth) for each, noise in zip(posteriors, noises, strict=True)]
    log_posterior, *values = np.array(found).T
    weights = np.exp(log_posterior - log_posterior.max())
    misfit_variance, noise_variance, mean_growth = np.average(values, axis=1, weights=weights)
    return ErrorScales(misfit=float(misfit_variance**0.5), noise=float(noise_variance**0.5), growth=float(mean_growth))


def _thinned(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep the rows with the lowest losses, and as many again that are spread over the rest."""
    if len(rows) <= most:
        return rows
    half = most // 2
    positions = np.concatenate([np.arange(half), np.linspace(half, len(rows) - 1, half).astype(int)])
    return rows.sort_values("loss", kind="stable").iloc[positions]


def rows_to_see(parameters: int) -> int:
    return int(np.clip(_ROWS_PER_PARAMETER * parameters, _MAX_ROWS, 4 * _MAX_ROWS))


class ErrorModel:
    """The process, once it has seen the fitted runs."""

    def __init__(self, law: Law, nudged: Params, scales: ErrorScales, rows: pd.DataFrame, most: int) -> None:
        """Of a larger table, it sees the `most` rows that `rows_to_see` allows."""
        self.rows = rows = _thinned(rows, most)
        self.law, self.nudged, self.scales = law, nudged, scales
        self.observed = self.sites(rows)
        self.residuals = np.log(rows.loss.to_numpy()) - self.observed.log_loss
        noise = np.diag(self.noise_variance(self.observed))
        self._beside_parameters = self._misfit_covariance(self.observed, self.observed) + noise
        self.covariance_of_runs = self.observed.slopes @ self.observed.slopes.T + self._beside_parameters

    def sites(self, rows: pd.DataFrame) -> Sites:
        return Sites.of(self.law, self.nudged, rows)

    def _amplitude(self, sites: Sites) -> Array:
        return sites.amplitude(self.scales["growth"], self.observed)

    def _misfit_covariance(self, one: Sites, other: Sites) -> Array:
        amplitudes = np.outer(self._amplitude(one), self._amplitude(other))
        return self.scales["misfit"] ** 2 * amplitudes * one.correlation(other)

    def _prior_covariance(self, one: Sites, other: Sites) -> Array:
        return one.slopes @ other.slopes.T + self._misfit_covariance(one, other)

    def noise_variance(self, sites: Sites) -> Array:
        return (self.scales["noise"] * self._amplitude(sites)) ** 2 + sites.roughness**2

    def shift(self, sites: Sites) -> Array:
        """Return how far above the law's log loss the runs suggest that each row lies."""
        return self._prior_covariance(sites, self.observed) @ np.linalg.solve(self.covariance_of_runs, self.residuals)

    def covariance(self, one: Sites, other: Sites) -> Array:
        """Return the covariance of the true log losses of two sets of rows, noise apart."""
        explained = np.linalg.solve(self.covariance_of_runs, self._prior_covariance(self.observed, other))
        return self._prior_covariance(one, other) - self._prior_covariance(one, self.observed) @ explained

    def variance(self, sites: Sites) -> Array:
        """Return the diagonal of `covariance(sites, sites)`, without working out the rest."""
        prior = (sites.slopes**2).sum(axis=1) + (self.scales["misfit"] * self._amplitude(sites)) ** 2
        with_observed = self._prior_covariance(self.observed, sites)
        explained = (with_observed * np.linalg.solve(self.covariance_of_runs, with_observed)).sum(axis=0)
        return np.maximum(prior - explained, 0)

    def prior_share(self, sites: Sites) -> Array:
        """Return how much of the parameters' error at each row is limited by the prior alone, from 0 to 1.

        With I the runs' information, the error's covariance S = 1 / (I + 1) is the sum of S I S, which comes from the
        runs' noise, and S S, which comes from the prior's being wrong.
        """
        slopes = self.observed.slopes
        information = slopes.T @ np.linalg.solve(self._beside_parameters, slopes)
        spread = np.linalg.solve(information + np.eye(len(information)), sites.slopes.T)
        return (spread**2).sum(axis=0) / (spread * sites.slopes.T).sum(axis=0)
