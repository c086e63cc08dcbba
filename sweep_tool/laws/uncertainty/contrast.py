"""An arm's log loss minus the reference's, at any run, as a Gaussian process.

Runs that differ in one thing share nearly all of the law's error, so their difference is known far better than either
loss. Each run is first moved along the law to its arm's best hyperparameters. What is left of its distance from the
middle of the two arms' laws has three parts, of which none depends on which arm is the reference:

1. What both arms share: the law's misfit, and the luck of that size and length.
2. The difference. Most of it is a constant share of the loss, or a constant gain in N or D. It may also drift with
   N and D. How far is unknown, so several sizes of drift are weighed by how well they explain the runs.
3. Noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # which loads each of its slow parts on first use

from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.inputs import Input, Labelled
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.table.points import SEEDS
from sweep_tool.laws.uncertainty.error_model import ErrorModel, Sites

# Deviations in log loss. Where there are several, each has the log of its prior weight.
_SHARE = 0.03
_GAIN = 0.15  # in the log of N or of D
_DRIFTS = {0.0003: 0.0, 0.0012: 0.0, 0.004: -1.0}  # for each factor of e in N or D
# Each model size moves the difference in a way of its own, as through its tuning: by this, and by a share of its mean.
_LEAST_BY_SIZE, _BY_SIZE = 0.0007, {0.03: 0.0, 0.25: 0.0}
_WIGGLE = 0.0003  # and so does all else
_MISFIT, _LUCKS = 0.01, {0.001: 0.0, 0.01: 0.0}
_NOISES = 0.002 * np.exp(np.linspace(-3, 3, 13))
_NOISE_SPREAD = 1.0  # of the prior on the log of the noise, about the middle of those
_GROWTHS = (0.0, 3.0)  # the noise is multiplied by the loss over the lowest, to this power
_LENGTH, _SAME_SIZE, _SAME = 2.0, 0.3, 0.02  # in logs
_STEP = 1e-3
_MOST_RUNS = 300


@dataclass(frozen=True)
class Placed:
    """Runs as the process sees them."""

    side: Array  # 1/2 for the arm and -1/2 for the reference: the share of the difference that a run shows
    reference: Array  # the reference's log loss there, at its best hyperparameters
    between: Array  # the mean of that and the arm's
    untuned: Array  # how far its own hyperparameters raise a run's log loss
    untuned_slopes: Array  # of that, along each direction of the law's prior
    roughness: Array
    coordinates: Array  # apart from hyperparameters
    sizes: Array  # the logs of N and D, or of C
    slopes: Array  # of `between` in those

    def only(self, places: Array) -> "Placed":
        return Placed(**{name: values[places] for name, values in vars(self).items()})


class _Scales(NamedTuple):
    drift: float
    by_size: float
    luck: float
    growth: float


class _Component(NamedTuple):
    """The process under some scales, with each of the noises."""

    scales: _Scales
    weights: Array  # the log posterior of each noise
    basis: Array  # which whitens the runs
    variances: Array  # along that basis, for each noise
    pulls: Array  # the runs' distances from the middle of the arms' laws, in that basis


class Bounds(NamedTuple):
    middle: Array
    low: Array
    high: Array


class Contrast:
    def __init__(self, model: ErrorModel, rows: pd.DataFrame, arm: str, tuned: "Tuner") -> None:
        assert model.law.arms
        self.model, self.law, self.arm, self.arms, self.tuned = model, model.law, arm, model.law.arms, tuned
        rows = rows[rows[self.arms.key].isin([arm, self.arms.reference])].sort_values([*self.law.sizes, self.arms.key])
        pairs = np.arange(len(rows)) // 2  # neighbours stay together
        self.rows = rows = rows[pairs % (1 + len(rows) // _MOST_RUNS) == 0]
        self.seen = self.place(rows)
        self.middle = self.seen.sizes.mean(axis=0)
        self.seeds = rows[SEEDS].to_numpy() if SEEDS in rows else np.ones(len(rows))
        self.distances = np.log(rows.loss.to_numpy()) - self.seen.untuned - self.seen.between
        self.usual = np.mean(self.distances / self.seen.side)  # roughly the difference
        # A large difference may well be a large gain, which shrinks as the loss nears its floor.
        self.gain = max(_GAIN, abs(self.usual / self.seen.slopes.sum(axis=1).mean()))

    def place(self, rows: pd.DataFrame) -> Placed:
        law, nudged = self.law, self.model.nudged
        best = {name: values[:1] for name, values in nudged.items()}
        as_both = [self.tuned(rows.assign(**{self.arms.key: arm})) for arm in (self.arms.reference, self.arm)]
        own, at_best = Sites.of(law, nudged, rows), Sites.of(law, nudged, self.tuned(rows))

        def log_loss(runs: pd.DataFrame) -> Array:
            return np.log(law.loss(best, runs)[0])

        def between_if_larger(role: str) -> Array:
            return np.mean([log_loss(each.assign(**{role: each[role] * np.exp(_STEP)})) for each in as_both], axis=0)

        reference, of_arm = map(log_loss, as_both)
        between = (reference + of_arm) / 2
        others = (each for each in law.inputs if not isinstance(each, Hyperparameter) and each is not self.arms)
        return Placed(
            side=(rows[self.arms.key] == self.arm).to_numpy() - 0.5,
            reference=reference,
            between=between,
            untuned=own.log_loss - at_best.log_loss,
            untuned_slopes=own.slopes - at_best.slopes,
            roughness=own.roughness,
            coordinates=np.column_stack([column for each in others for column in _coordinates(each, rows)]),
            sizes=np.log(rows[law.sizes].to_numpy(float)),
            slopes=np.column_stack([(between_if_larger(role) - between) / _STEP for role in law.sizes]),
        )

    def _of_difference(self, one: Placed, other: Placed, scales: _Scales) -> Array:
        drifts = scales.drift**2 * (one.sizes - self.middle) @ (other.sizes - self.middle).T
        alike = np.exp(-((one.sizes[:, :1] - other.sizes[:, 0]) ** 2) / (2 * _SAME_SIZE**2))
        wiggles = (
            _WIGGLE**2 * _nearness(one, other, _LENGTH)
            + (_LEAST_BY_SIZE**2 + (scales.by_size * self.usual) ** 2) * alike
        )
        return _SHARE**2 + self.gain**2 * one.slopes @ other.slopes.T + drifts + wiggles

    def _of_runs(self, one: Placed, other: Placed, scales: _Scales) -> Array:
        shared = _MISFIT**2 * _nearness(one, other, _LENGTH) + scales.luck**2 * _nearness(one, other, _SAME)
        difference = np.outer(one.side, other.side) * self._of_difference(one, other, scales)
        return shared + difference + one.untuned_slopes @ other.untuned_slopes.T

    def _loudness(self, runs: Placed, growth: float) -> Array:
        return np.exp(growth * np.maximum(runs.between - self.seen.between.min(), 0))

    @cached_property
    def _components(self) -> list[_Component]:
        found, seen = [], self.seen
        for scales in map(_Scales._make, product(_DRIFTS, _BY_SIZE, _LUCKS, _GROWTHS)):
            units = self._loudness(seen, scales.growth) / np.sqrt(self.seeds)
            covariance = self._of_runs(seen, seen, scales) + np.diag(seen.roughness**2)
            strengths, basis = np.linalg.eigh(covariance / np.outer(units, units))
            basis, variances = basis / units[:, None], np.maximum(strengths, 0) + _NOISES[:, None] ** 2
            pulls = basis.T @ self.distances
            weights = -(pulls**2 / variances + np.log(variances)).sum(axis=1) / 2 - np.log(units).sum()
            weights -= (np.log(_NOISES / np.median(_NOISES)) / _NOISE_SPREAD) ** 2 / 2
            weights += _DRIFTS[scales.drift] + _BY_SIZE[scales.by_size] + _LUCKS[scales.luck]
            found.append(_Component(scales, weights, basis, variances, pulls))
        return found

    @cached_property
    def _weights(self) -> Array:
        return scipy.special.softmax(np.concatenate([each.weights for each in self._components]))

    def bounds(
        self, runs: Placed, confidence: float = 0.95, weights: Array | None = None, doubt: Array | float = 0.0
    ) -> Bounds:
        """Return the difference at each run, or in each weighted sum of them. `doubt` is a variance to add."""
        weights = np.eye(len(runs.sizes)) if weights is None else weights
        means, variances = [], []
        for scales, _, basis, own, pulls in self._components:
            shared = weights @ (self._of_difference(runs, self.seen, scales) * self.seen.side) @ basis
            prior = np.einsum("ij,jk,ik->i", weights, self._of_difference(runs, runs, scales), weights, optimize=True)
            means.append((pulls / own) @ shared.T)
            variances.append(np.maximum(prior - (1 / own) @ shared.T**2, 1e-12) + doubt)
        return _quantiles(np.concatenate(means), np.sqrt(np.concatenate(variances)), self._weights, confidence)

    def middles(self, runs: Placed) -> Array:
        """Return the mean difference alone, at a cost that grows only in proportion to the runs."""
        weights = self._weights.reshape(len(self._components), -1)
        return sum(
            (
                (self._of_difference(runs, self.seen, scales) * self.seen.side) @ (basis @ (weight @ (pulls / own)))
                for (scales, _, basis, own, pulls), weight in zip(self._components, weights, strict=True)
            ),
            start=np.zeros(len(runs.sizes)),
        )

    def prospects(self, runs: Placed, goals: Placed) -> "Prospects":
        """Say what some runs that have no result yet would tell, under the scales that the others suggest."""
        weights = self._weights.reshape(len(self._components), -1)
        by_scales = np.array([each.scales for each in self._components])
        scales = _Scales(*np.sqrt(weights.sum(axis=1) @ by_scales**2))
        noise, seen = np.sqrt(weights.sum(axis=0) @ _NOISES**2), self.seen

        def noises(each: Placed) -> Array:
            return (noise * self._loudness(each, scales.growth)) ** 2

        own_noise = np.diag(noises(seen) / self.seeds + seen.roughness**2)
        with_runs, with_goals = self._of_runs(seen, runs, scales), self._of_difference(seen, goals, scales)
        solved = np.linalg.solve(self._of_runs(seen, seen, scales) + own_noise, with_runs)
        covariance = self._of_runs(runs, runs, scales) - with_runs.T @ solved
        shared = runs.side[:, None] * self._of_difference(runs, goals, scales)
        return Prospects(
            covariance + np.diag(noises(runs) + runs.roughness**2),
            shared - solved.T @ (seen.side[:, None] * with_goals),
        )


@dataclass
class Prospects:
    covariance: Array  # of the runs' log losses
    shared: Array  # that of each with the difference at each goal

    def assume(self, run: int) -> None:
        """Take it that a run's result is in."""
        share = self.covariance[run] / self.covariance[run, run]
        self.shared = self.shared - np.outer(share, self.shared[run])
        self.covariance = self.covariance - np.outer(share, self.covariance[run])

    def of_each(self, runs: Array) -> Array:
        """Return the variance of the differences that each run would remove."""
        return (self.shared[runs] ** 2).sum(axis=1) / self.covariance[runs, runs]

    def of_pairs(self, firsts: Array, seconds: Array) -> Array:
        share = self.covariance[firsts, seconds] / self.covariance[firsts, firsts]
        left = self.covariance[seconds, seconds] - share * self.covariance[firsts, seconds]
        return (
            self.of_each(firsts)
            + ((self.shared[seconds] - share[:, None] * self.shared[firsts]) ** 2).sum(axis=1) / left
        )


Tuner = Callable[[pd.DataFrame], pd.DataFrame]  # gives each run its best hyperparameters


def _coordinates(variable: Input, rows: pd.DataFrame) -> list[Array]:
    if isinstance(variable, Labelled):
        return [_LENGTH * (variable.labels(rows) == level) for level in variable.levels]
    return variable.coordinates(rows)


def _nearness(one: Placed, other: Placed, length: float) -> Array:
    return np.exp(-scipy.spatial.distance.cdist(one.coordinates, other.coordinates, "sqeuclidean") / (2 * length**2))


def _quantiles(means: Array, deviations: Array, weights: Array, confidence: float) -> Bounds:
    """Return the mean and the bounds of mixtures of normals, which have a row for each component."""
    tails = np.array([[(1 - confidence) / 2], [(1 + confidence) / 2]])
    low, high = np.full((2, 2, means.shape[1]), [[[-2.0]], [[2.0]]])
    for _ in range(24):
        middle = (low + high) / 2
        is_below = weights @ scipy.special.ndtr((middle[:, None] - means) / deviations) < tails
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return Bounds(weights @ means, *low)
