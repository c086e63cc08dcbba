"""The order in which to run points: first a few cheap ones that are far apart, and then those that tell the most."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.choosing.gains import Gains
from sweep_tool.laws.choosing.pool import Pool
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.uncertainty.checks import ENOUGH_VALUES

_COST_POWER = 0.3  # at 1, the budget would go on many tiny runs, which the law describes worst
_STARTERS_IN_BUDGET = 15  # a starter costs at most one part in so many
_USUAL_BUDGET = 0.03  # as a share of the pool's cost; starters go by it if the budget does not limit FLOPs
_LEAST_GAIN = 1e-4  # a point that would remove less of the variance is not worth running at any cost
_TRIES_PER_GROUP = 3  # before giving up on a precision or recipe whose runs all fail


@dataclass
class Picker:
    """Each point that it yields counts as under way from then on, and is paid for."""

    pool: Pool
    flops: Array  # that each point would still cost; NaN for one that cannot be chosen
    runs: Array  # the same in runs
    flops_left: float
    runs_left: float
    budget: float  # in FLOPs, spent or not; may be infinite
    observed: list[int]  # the points that have a loss
    under_way: list[int]
    lost: list[int]  # those that ended without a loss
    taken: float = 0.0  # the FLOPs of the points that it has yielded

    @property
    def tried(self) -> list[int]:
        return [*self.observed, *self.under_way, *self.lost]

    def _open(self) -> Array:
        """Mark the points that have not been tried, and that the budget allows."""
        marks = (self.flops <= self.flops_left) & (self.runs <= self.runs_left)
        marks[self.tried] = False
        return marks

    def _take(self, point: int) -> int:
        self.under_way.append(point)
        self.taken += self.flops[point]
        self.flops_left -= self.flops[point]
        self.runs_left -= self.runs[point]
        return point

    def _groups_to_try(self) -> set[str]:
        groups = self.pool.groups
        tries = Counter(groups[self.lost])
        lacking = set(groups[self._open()]) - set(groups[self.observed + self.under_way])
        return {group for group in lacking if tries[group] < _TRIES_PER_GROUP}

    def awaits_a_group(self) -> bool:
        """Say whether some precision or recipe has no loss yet, and may still get one."""
        groups = self.pool.groups
        return bool(self._groups_to_try() or set(groups[self.under_way]) - set(groups[self.observed]))

    def is_within(self, within: float | None, half_width: Callable[[], float]) -> bool:
        """Say whether the interval is as narrow as was asked, and rests on enough points to be believed."""
        if within is None or self.pool.fault_of([*self.observed, *self.under_way]):
            return False
        return half_width() <= within

    def starters(self, count: int) -> Iterator[int]:
        """Yield cheap points, each far from the others, until there are `count` and every group has one."""
        while self._open().any():
            lacking, groups = count - len(self.observed) - len(self.under_way), self._groups_to_try()
            if lacking <= 0 and not groups:
                return
            allowed = self._open() & np.isin(self.pool.groups, list(groups)) if groups else self._open()
            yield self._take(self._furthest(self._cheap(allowed, max(1, lacking, len(groups)))))

    def _cheap(self, allowed: Array, to_come: int) -> Array:
        """Return the allowed points that are cheap enough to start with, and leave room for the starters to come."""
        budget = self.budget if np.isfinite(self.budget) else _USUAL_BUDGET * np.nansum(self.flops)
        costs = np.sort(self.flops[allowed])
        for_some_choice = costs[: to_come + 1][-1]
        most = min(max(budget / _STARTERS_IN_BUDGET, for_some_choice), self.flops_left / (to_come + 1))
        return np.flatnonzero(allowed & (self.flops <= max(most, costs[0])))

    def _furthest(self, points: Array) -> int:
        if not self.tried:
            return int(points[self.flops[points].argmin()])
        coordinates = self.pool.coordinates
        distances = np.linalg.norm(coordinates[points, None] - coordinates[self.tried], axis=2).min(axis=1)
        tries = Counter(self.pool.groups[self.tried])
        of_group = np.array([tries[group] for group in self.pool.groups[points]])
        return int(points[np.lexsort((self.flops[points], of_group, -distances.round(6)))[0]])

    def gains(self, fitted: FittedLaw, targets: pd.DataFrame) -> Gains:
        """A point that was lost is taken as known, so that its neighbours, which may fail alike, do not follow it."""
        points = self.pool.points
        if "group" in points:  # the law cannot place a group that has no loss, and `by_gain` leaves those out
            known = fitted.estimate.rows.group
            points = points.assign(group=points.group.where(points.group.isin(known), known.iloc[0]))
        gains = Gains(fitted, points, targets)
        is_placed = self._is_placed(fitted)
        for point in (*self.under_way, *self.lost):
            if is_placed[point]:
                gains.assume(point)
        return gains

    def _is_placed(self, fitted: FittedLaw) -> Array:
        rows = fitted.estimate.rows
        return np.isin(self.pool.groups, rows.group.to_numpy(str) if fitted.law.group else [""])

    def _broadens(self) -> Array:
        """Mark the points with a new value of an input that has too few for a fit to check the law's shape."""
        marks = np.zeros(len(self.flops), bool)
        for values in self.pool.coordinates.T:
            known = np.unique(values[self.observed + self.under_way])
            if len(known) < ENOUGH_VALUES:
                marks |= ~np.isin(values, known)
        return marks

    def by_gain(self, gains: Gains) -> Iterator[int]:
        """Yield the point that most narrows the targets' intervals for its cost, for as long as any does."""
        is_placed = self._is_placed(gains.fitted)
        while True:
            each = gains.of_each()
            points = np.flatnonzero(self._open() & is_placed & (each > _LEAST_GAIN))
            if not len(points):
                return
            if (broadening := points[self._broadens()[points]]).size:
                points = broadening
            point = int(points[(each[points] / np.maximum(self.flops[points], 1) ** _COST_POWER).argmax()])
            gains.assume(point)
            yield self._take(point)
