"""How much one more run would improve the decision. That does not depend on the loss that it will have.

Two things count: the error of each target's predicted loss, and the loss that is given away if a rival to its recipe is
in truth better. Both are functions of variances in the error model, and a run lowers those by a known amount.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.choosing.goal import Goal, rows_of
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.uncertainty.intervals import DEVIATIONS

_WEIGHT_OF_PREDICTION = 1.0  # against that of the recipe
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
        return np.nan_to_num(self.shared**2 @ weights / self.variance / (self.of_quantities @ weights))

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

    def half_width(self) -> float:
        """Return the relative half-width of the widest target's interval."""
        covered = pd.concat([self.fitted.estimate.rows, self.points.iloc[self.assumed]])
        drift = self.fitted.intervals.drift_variance(self.targets, beyond=covered)
        return float(np.sinh(DEVIATIONS * np.sqrt(self.of_quantities[: len(self.targets)] + drift)).max())


def _with_rivals(fitted: FittedLaw, goals: Sequence[Goal], targets: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Return the targets followed by their rivals, and the weights of those runs in each quantity."""
    runs, owners = [targets], []
    open_goals = [(number, goal) for number, goal in enumerate(goals) if goal.is_open(fitted.law)]
    for number, goal in open_goals[:_MAX_RECIPES]:
        best, *others = goal.options(fitted)
        rivals = [other.run for other in others[:_MAX_RIVAL_OPTIONS]] + best.space.near_best(fitted.estimate.best)
        runs.append(pd.DataFrame(rivals))
        owners += [number] * len(rivals)
    contrasts = np.eye(len(goals) + len(owners))
    contrasts[np.arange(len(goals), len(contrasts)), owners] = -1
    return pd.concat([each for each in runs if not each.empty], ignore_index=True), contrasts
