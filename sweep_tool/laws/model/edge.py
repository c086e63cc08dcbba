"""The edge: the learning rate above which runs diverge or blow up.

Its log is linear in the logs of a run's other settings, with slopes of its own. It need not move as the best rate does:
under muP the best rate is flat, while the edge may come down with size. Runs scatter about it, so

    risk = Phi((ln rate - edge) / sqrt(scatter^2 + the variance of the edge))
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # which loads each of its slow parts on first use

from sweep_tool.laws.estimate import Array, Normal, Rows
from sweep_tool.laws.model.inputs import Input, Labelled

MOST_RISK = 0.1  # that a recipe may have
CAUTION = 1.2816  # the deviations below the edge at which a run has just under that risk

_ABOVE_THE_RATES = Normal(1.5, 2.0)  # where the edge lies, from the mean log of the rates that were tried
_OF_A_LEVEL = Normal(0, 0.6)  # how far a precision or a category moves it
_OF_A_LEVEL_WITH_SIZE = Normal(0, 0.15)
# The scatter, and the share of runs that diverge for other causes, such as a bad node. Each has its log prior.
_SCATTERS = {0.1: 0.0, 0.25: 0.0, 0.6: -1.0}
_OTHER_CAUSES = {0.005: 0.0, 0.15: -2.0}
_FLUKES = 0.002  # the share of runs that survive far beyond the edge
_ROUNDS, _DAMPING, _SETTLED = 40, 0.5, 3e-3


@dataclass(frozen=True)
class Edge:
    rate: str  # its key
    inputs: Sequence[Input]  # the others
    centre: Array  # of the features of the runs
    mean: Array  # of the coefficient of each feature
    covariance: Array
    scatter: float
    is_seen: bool  # whether any run has blown up

    def features(self, rows: Rows) -> Array:
        return _features(self.inputs, rows, self.centre)

    def at(self, rows: Rows) -> tuple[Array, Array]:
        """Return the log of the edge for each row, and the deviation of a run's own edge from that.

        While no run has blown up there may be no edge, so it gets the benefit of the doubt.
        """
        features = self.features(rows)
        deviation = np.sqrt(self.scatter**2 + ((features @ self.covariance) * features).sum(axis=-1))
        return features @ self.mean + (0 if self.is_seen else CAUTION * deviation), deviation

    def highest(self, rows: Rows, caution: Array | float = CAUTION) -> Array:
        """Return the highest rate that is safe for each row."""
        edge, deviation = self.at(rows)
        return np.exp(edge - caution * deviation)

    def risk(self, rows: Rows) -> Array:
        edge, deviation = self.at(rows)
        with np.errstate(divide="ignore"):
            return scipy.special.ndtr((np.log(np.asarray(rows[self.rate], float)) - edge) / deviation)

    def feared(self) -> "Edge":
        """Return the edge as it would be if there were certainly one."""
        return replace(self, is_seen=True)

    def saved(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("centre", "mean", "covariance")}
        return {"rate": self.rate, "scatter": self.scatter, "is_seen": self.is_seen, **arrays}

    @classmethod
    def restored(cls, saved: dict[str, Any], inputs: Sequence[Input]) -> "Edge":
        fields: dict[str, Any] = {
            name: np.array(each) if isinstance(each, list) else each for name, each in saved.items()
        }
        return cls(inputs=[each for each in inputs if each.key != saved["rate"]], **fields)


def _columns(inputs: Sequence[Input], rows: Rows) -> Iterator[tuple[Array, Normal]]:
    """Yield what the edge depends on, each with the prior on its slope."""
    for each in inputs:
        if not isinstance(each, Labelled):
            yield from ((values, each.moves_the_edge) for values in each.coordinates(rows))


def _features(inputs: Sequence[Input], rows: Rows, centre: Array) -> Array:
    """The features lie along the last axis. The first is a constant."""
    numbers = [values - middle for (values, _), middle in zip(_columns(inputs, rows), centre, strict=True)]
    levels = [
        1.0 * (each.labels(rows) == level) for each in inputs if isinstance(each, Labelled) for level in each.levels
    ]
    with_size = [level * numbers[0] for level in levels] if numbers else []
    return np.stack(np.broadcast_arrays(np.ones(1), *numbers, *levels, *with_size), axis=-1)


def fit_edge(rate: str, inputs: Sequence[Input], rows: pd.DataFrame, blew_up: Array) -> Edge:
    """`rows` has healthy runs and others, and `blew_up` marks the others."""
    inputs = [each for each in inputs if each.key != rate]
    numbers = list(_columns(inputs, rows))
    centre = np.array([values.mean() for values, _ in numbers])
    logs = np.log(np.maximum(rows[rate].to_numpy(float), 1e-12))
    levels = sum(len(each.levels) for each in inputs if isinstance(each, Labelled))
    priors = [
        Normal(logs.mean() + _ABOVE_THE_RATES.mean, _ABOVE_THE_RATES.deviation),
        *(prior for _, prior in numbers),
        *[_OF_A_LEVEL] * levels,
        *[_OF_A_LEVEL_WITH_SIZE] * (levels if numbers else 0),
    ]
    features = np.broadcast_to(_features(inputs, rows, centre), (len(rows), len(priors)))
    choices = list(product(_SCATTERS, _OTHER_CAUSES))
    found = {
        each: _posterior(features, logs, blew_up, priors, *each) for each in choices[: None if blew_up.any() else 1]
    }
    scatter, causes = max(found, key=lambda each: found[each].score + _SCATTERS[each[0]] + _OTHER_CAUSES[each[1]])
    mean, covariance, _, at_the_edge = found[scatter, causes]
    return Edge(rate, inputs, centre, mean, covariance, scatter, is_seen=bool(at_the_edge > 0.5))


class _Posterior(NamedTuple):
    mean: Array
    covariance: Array
    score: float  # the log of the chance that it gives each run's fate, without having seen that run
    at_the_edge: float  # how many of the runs that blew up it blames on their rates


def _posterior(
    features: Array, logs: Array, blew_up: Array, priors: list[Normal], scatter: float, other_causes: float
) -> _Posterior:
    """Fit by expectation propagation, which stands a noisy measurement of the edge in for each run.

    A run says only on which side of it the edge lies. The curvature at the best fit, which would be simpler, says
    nothing of how much room is left between the runs.
    """
    means, deviations = np.array(priors).T
    sign, least = np.where(blew_up, -1.0, 1.0), np.where(blew_up, other_causes, _FLUKES)
    span = 1 - other_causes - _FLUKES
    precisions, pulls, before = np.zeros(len(logs)), np.zeros(len(logs)), np.inf
    for _ in range(_ROUNDS):
        covariance = np.linalg.inv(np.diag(deviations**-2) + (features.T * precisions) @ features)
        mean = covariance @ (means / deviations**2 + features.T @ pulls)
        edges, variances = features @ mean, ((features @ covariance) * features).sum(axis=1)
        # What the other runs say of the edge at each run, and then what that run adds.
        variance = 1 / np.maximum(1 / variances - precisions, 1e-6)
        edge = variance * (edges / variances - pulls)
        width = np.sqrt(variance + scatter**2)
        room = sign * (edge - logs) / width
        chance = least + span * scipy.special.ndtr(room)
        surprise = span * np.exp(-(room**2) / 2) / np.sqrt(2 * np.pi) / chance
        shrinkage = np.maximum(surprise * (room + surprise), 0) * variance / width**2
        new_variance = variance * (1 - np.minimum(shrinkage, 0.95))
        new_edge = edge + sign * surprise * variance / width
        precisions += _DAMPING * (1 / new_variance - 1 / variance - precisions)
        pulls += _DAMPING * (new_edge / new_variance - edge / variance - pulls)
        if np.abs(edges - before).max() < _SETTLED:
            break
        before = edges
    return _Posterior(mean, covariance, np.log(chance).sum(), (1 - least / chance)[blew_up].sum())
