"""Fitting with a normal prior on each parameter, so that a law can be fitted to fewer runs than it has parameters."""

from typing import NamedTuple

import numpy as np

from sweep_tool.laws.solver import Array, Model, Objective, Solutions, solve

_QUADRATIC_UP_TO = 3.0  # deviations. Beyond them a prior pulls no harder, so data that contradict it win.


class Prior(NamedTuple):
    """Independent normal beliefs, each about one linear combination of theta's columns."""

    combinations: Array  # in the shape (beliefs, parameters)
    means: Array
    deviations: Array

    @property
    def precision(self) -> Array:
        """The inverse of theta's covariance."""
        scaled = self.combinations / self.deviations[:, None]
        return scaled.T @ scaled


class _WithBeliefs:
    """A model with one more row for each belief. The log of that row's value is the distance from the belief."""

    def __init__(self, model: Model, prior: Prior, unit: float) -> None:
        self.model = model
        self.low, self.high = model.low, model.high
        self.slopes = (prior.combinations * unit / prior.deviations[:, None]).T
        self.offsets = prior.means * unit / prior.deviations

    def _beliefs(self, theta: Array) -> Array:
        return np.exp(theta @ self.slopes - self.offsets)

    def values(self, theta: Array) -> Array:
        return np.concatenate([self.model.values(theta), self._beliefs(theta)], axis=1)

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        values, slopes = self.model.with_slopes(theta)
        beliefs = self._beliefs(theta)
        all_values = np.concatenate([values, beliefs], axis=1)
        return all_values, np.concatenate([slopes, beliefs[:, None] * self.slopes], axis=2)


def solve_with_prior(
    model: Model,
    prior: Prior,
    objective: Objective,
    starts: Array,
    loss: Array,
    *,
    deviations: Array,
    shifts: Array | float = 0.0,
    tolerance: float = 1e-9,
) -> Solutions:
    """Find the most probable theta from each start.

    `deviations` has the noise of each row's log loss. `shifts` moves the beliefs' means, in units of their deviations.
    """
    unit = objective.delta / _QUADRATIC_UP_TO
    sets, beliefs = len(starts), len(prior.means)
    targets = [np.broadcast_to(loss, (sets, len(deviations))), np.exp(unit * shifts * np.ones((sets, beliefs)))]
    weights = np.concatenate([deviations**-2.0, np.full(beliefs, unit**-2.0)])
    extended = _WithBeliefs(model, prior, unit)
    return solve(extended, objective, starts, np.concatenate(targets, axis=1), weights=weights, tolerance=tolerance)
