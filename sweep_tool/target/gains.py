"""How much one more run would improve the decision. That does not depend on the loss that it will have.

Three things count: the error of each target's predicted loss, the loss that is given away if a rival to its recipe is
in truth better, and the loss that is given away to keep clear of an edge whose place is in doubt. Each is a function of
variances, and a run lowers those by a known amount.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # which loads each of its slow parts on first use

from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.edge import CAUTION, Edge
from sweep_tool.laws.uncertainty.intervals import DEVIATIONS
from sweep_tool.target.pool import Goal, rows_of

_WEIGHT_OF_PREDICTION = 1.0  # against that of the recipe
_ERROR_PER_DEVIATION = 0.4  # half the mean size of a normal error; the common factor of the weights
_PLACES = (-1.0, 0.0, 1.0)  # in deviations of the edge
_MAX_RECIPES = 5  # goals whose rivals count
_MAX_RIVAL_OPTIONS = 8  # other precisions and categories, for each


class Gains:
    """The error model, conditioned on runs one at a time. Each is a rank-one change of its covariances.

    A quantity is either a target's log loss, or a rival's minus its target's. The targets come first.
    """

    def __init__(self, fitted: FittedLaw, points: pd.DataFrame, goals: Sequence[Goal]) -> None:
        self.fitted, self.points, self.model = fitted, points, fitted.intervals.model
        self.targets = rows_of(goals, fitted)
        runs, contrasts = _with_rivals(fitted, goals, self.targets)
        self.sites, sites = self.model.sites(points), self.model.sites(runs)
        self.shared = self.model.covariance(self.sites, sites) @ contrasts.T  # in the shape (points, quantities)
        self.variance = self.model.variance(self.sites) + self.model.noise_variance(self.sites)
        self.of_quantities = np.einsum("qr,qr->q", contrasts @ self.model.covariance(sites, sites), contrasts)
        self.of_quantities[: len(goals)] += self.model.noise_variance(sites)[: len(goals)]
        self.leads = (contrasts @ sites.log_loss)[len(goals) :]  # of each target over its rivals
        self.changes = np.empty((0, len(points)))
        self.assumed: list[int] = []
        edge = fitted.law.edge
        choosing = (
            self.targets[[bool(edge) and edge.rate not in goal.given for goal in goals]] if edge else pd.DataFrame()
        )
        self.probes = Probes(fitted, edge, points, choosing) if edge else None

    def _weights(self) -> Array:
        """Return how fast the expected cost falls with each quantity's variance, up to a common factor."""
        count = len(self.targets)
        of_targets, of_rivals = np.split(np.maximum(self.of_quantities, 1e-12), [count])
        for_targets = np.full(count, _WEIGHT_OF_PREDICTION / np.sqrt(of_targets.mean()) / count)
        for_rivals = np.exp(-(self.leads**2) / (2 * of_rivals)) / np.sqrt(of_rivals) / min(count, _MAX_RECIPES)
        return np.concatenate([for_targets, for_rivals])

    def of_each(self) -> Array:
        """Return the share of the weighted variance that each point would remove."""
        weights = self._weights()
        gains = self.shared**2 @ weights / self.variance
        if self.probes:  # a run that diverges gives no loss
            gains = gains * (1 - self.probes.risks) + self.probes.of_each()
        return np.nan_to_num(gains / (self.of_quantities @ weights))

    def assume(self, point: int) -> None:
        """Take it that a point's result is in."""
        with_point = self.model.covariance(self.sites, self.model.sites(self.points.iloc[[point]]))[:, 0]
        deviation = np.sqrt(self.variance[point])
        change = (with_point - self.changes[:, point] @ self.changes) / deviation
        of_quantities = self.shared[point] / deviation
        self.shared = self.shared - np.outer(change, of_quantities)
        self.variance = self.variance - change**2
        self.of_quantities = self.of_quantities - of_quantities**2
        self.changes = np.vstack([self.changes, change])
        self.assumed.append(point)
        if self.probes:
            self.probes.assume(point)

    def half_width(self) -> float:
        """Return the relative half-width of the widest target's interval."""
        covered = pd.concat([self.fitted.estimate.rows, self.points.iloc[self.assumed]])
        drift = self.fitted.intervals.drift_variance(self.targets, beyond=covered)
        return float(np.sinh(DEVIATIONS * np.sqrt(self.of_quantities[: len(self.targets)] + drift)).max())


class Probes:
    """What runs would tell of the edge at the targets. A run tells most where it is as likely to diverge as not."""

    def __init__(self, fitted: FittedLaw, edge: Edge, points: pd.DataFrame, targets: pd.DataFrame) -> None:
        """`targets` are those whose rate is chosen."""
        self.risks, self.edge = edge.risk(points), edge.feared()
        self.features, self.covariance = self.edge.features(points), edge.covariance
        self.room = self.features @ edge.mean - np.log(points[edge.rate].to_numpy(float))
        self.targets = self.edge.features(targets) if len(targets) else self.features[:0]
        self.weights = self._weights(fitted, targets) / len(targets) if len(targets) else np.zeros(0)

    def _weights(self, fitted: FittedLaw, targets: pd.DataFrame) -> Array:
        """Return how fast the cost of caution falls with the edge's variance, in the units of `Gains._weights`."""
        places, deviations = self.edge.at(targets)
        slopes = []
        for place in _PLACES:  # at which the safe rate may turn out to lie
            rates = np.exp(places + (place - CAUTION) * deviations)
            at, below = (
                fitted.law.loss(fitted.estimate.best, targets.assign(**{self.edge.rate: rates * factor}))[0]
                for factor in (1, np.exp(-0.1))
            )
            slopes.append(np.maximum(0, np.log(below / at) / 0.1))
        return np.mean(slopes, axis=0) * CAUTION / 2 / deviations / _ERROR_PER_DEVIATION

    def _information(self) -> Array:
        """Return the share of each point's covariances, squared, that its fate is expected to remove."""
        variances = self.edge.scatter**2 + ((self.features @ self.covariance) * self.features).sum(axis=1)
        room = np.minimum(np.abs(self.room) / np.sqrt(variances), 6)
        return np.exp(-(room**2)) / (2 * np.pi) / (scipy.special.ndtr(room) * scipy.special.ndtr(-room)) / variances

    def of_each(self) -> Array:
        return (self.features @ self.covariance @ self.targets.T) ** 2 @ self.weights * self._information()

    def assume(self, point: int) -> None:
        shared = self.covariance @ self.features[point]
        self.covariance = self.covariance - self._information()[point] * np.outer(shared, shared)


def _with_rivals(fitted: FittedLaw, goals: Sequence[Goal], targets: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Return the targets followed by their rivals, and the weights of those runs in each quantity."""
    runs, owners = [targets], []
    open_goals = [(number, goal) for number, goal in enumerate(goals) if goal.is_open(fitted.law)]
    for number, goal in open_goals[:_MAX_RECIPES]:
        best, *others = goal.options(fitted)
        rivals = [other.run for other in others[:_MAX_RIVAL_OPTIONS]] + best.rivals(fitted.estimate.best)
        runs.append(pd.DataFrame(rivals))
        owners += [number] * len(rivals)
    contrasts = np.eye(len(goals) + len(owners))
    contrasts[np.arange(len(goals), len(contrasts)), owners] = -1
    return pd.concat([each for each in runs if not each.empty], ignore_index=True), contrasts
