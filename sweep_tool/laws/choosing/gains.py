"""How much one more run would narrow the targets' intervals. That does not depend on the loss that it will have."""

import numpy as np
import pandas as pd

from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.uncertainty import intervals


class Gains:
    """The error model, conditioned on runs one at a time. Each is a rank-one change of its covariances."""

    def __init__(self, fitted: FittedLaw, points: pd.DataFrame, targets: pd.DataFrame) -> None:
        self.fitted, self.points, self.targets = fitted, points, targets
        self.model = fitted.intervals.model
        self.sites, target_sites = self.model.sites(points), self.model.sites(targets)
        self.shared = self.model.covariance(self.sites, target_sites)  # in the shape (points, targets)
        self.variance = self.model.variance(self.sites) + self.model.noise_variance(self.sites)
        self.target_variance = self.model.variance(target_sites) + self.model.noise_variance(target_sites)
        self.changes = np.empty((0, len(points)))
        self.assumed: list[int] = []

    def of_each(self) -> Array:
        """Return the share of the targets' summed variance that each point would remove."""
        return np.nan_to_num((self.shared**2).sum(axis=1) / self.variance / self.target_variance.sum())

    def assume(self, point: int) -> None:
        """Take it that a point's result is in."""
        with_point = self.model.covariance(self.sites, self.model.sites(self.points.iloc[[point]]))[:, 0]
        deviation = np.sqrt(self.variance[point])
        change = (with_point - self.changes[:, point] @ self.changes) / deviation
        of_targets = self.shared[point] / deviation
        self.shared = self.shared - np.outer(change, of_targets)
        self.variance = self.variance - change**2
        self.target_variance = self.target_variance - of_targets**2
        self.changes = np.vstack([self.changes, change])
        self.assumed.append(point)

    def half_width(self) -> float:
        """Return the relative half-width of the widest target's interval."""
        covered = pd.concat([self.fitted.estimate.rows, self.points.iloc[self.assumed]])
        drift = self.fitted.intervals.drift_variance(self.targets, beyond=covered)
        return float(np.sinh(intervals.DEVIATIONS * np.sqrt(self.target_variance + drift)).max())
