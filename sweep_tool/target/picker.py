"""The order in which to run points: first a few cheap ones that are far apart, and then those that tell the most."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.edge import fit_edge
from sweep_tool.laws.uncertainty.checks import ENOUGH_VALUES
from sweep_tool.target.gains import Gains
from sweep_tool.target.pool import Goal, Pool

_COST_POWER = 0.3  # at 1, the budget would go on many tiny runs, which the law describes worst
_COST_POWER_WITH_VARIABLES = 0.5  # whose effects take more runs to learn
_STARTERS_IN_BUDGET = 15  # a starter costs at most one part in so many
_USUAL_BUDGET = 0.03  # as a share of the pool's cost; starters go by it if the budget does not limit FLOPs
_LEAST_GAIN = 1e-4  # a point that would remove less of the variance is not worth running at any cost
_TRIES_PER_GROUP = 3  # before giving up on a precision or arm whose runs all fail
_MAX_WEIGHED = 3000  # points whose gain is worked out for one pick
_SLIGHT_ROUGHNESS = 0.002
_RISK_OF_A_STARTER = 0.25
_HOPELESS_RISK = 0.8  # a point that is likelier than this to diverge is not tried


@dataclass
class Picker:
    """Each point that it yields counts as under way from then on, and is paid for."""

    pool: Pool
    goals: Sequence[Goal]
    flops: Array  # that each point would still cost; NaN for one that cannot be chosen
    runs: Array  # the same in runs
    flops_left: float
    runs_left: float
    budget: float  # in FLOPs, spent or not; may be infinite
    observed: list[int]  # the points that have a loss
    under_way: list[int]
    lost: list[int]  # those that ended without a loss, or with one that is an outlier
    diverged: list[int]  # those of the lost that did not merely fail
    taken: float = 0.0  # the FLOPs of the points that it has yielded

    @property
    def tried(self) -> list[int]:
        return [*self.observed, *self.under_way, *self.lost]

    def open(self) -> Array:
        """Mark the points that have not been tried, that the budget allows, and that are not likely to diverge."""
        marks = (self.flops <= self.flops_left) & (self.runs <= self.runs_left)
        marks[self.tried] = False
        return marks & (self.risks < _HOPELESS_RISK)

    @cached_property
    def risks(self) -> Array:
        """Each point's chance of diverging. Unlike a fit's edge, this is known from the first such run on."""
        law, points = self.pool.law, self.pool.points
        if law.rate is None or not self.diverged:
            return np.zeros(len(points))
        ended = [*self.observed, *self.diverged]
        return fit_edge(law.rate.key, law.inputs, points.iloc[ended], np.isin(ended, self.diverged)).risk(points)

    def paired(self) -> Array:
        """Mark the points that keep precisions in pairs.

        The targets' precision is run first. Another is run only beside a twin, which has the same size, tokens, seed
        and variables. So their difference holds none of the law's misfit, and little of the seed's noise.
        """
        pool, precision = self.pool, self.pool.law.precision
        if precision is None or precision is not pool.law.arms:
            return np.ones(len(self.flops), bool)
        wanted = {goal.given.get(precision.key, "") for goal in self.goals}
        home = wanted.pop() if len(wanted) == 1 and wanted <= set(precision.levels) else precision.reference
        is_home = pool.groups == home
        can_be_home = np.isin(pool.twins, pool.twins[is_home & self.open()])
        return is_home | ~can_be_home | np.isin(pool.twins, pool.twins[self.observed + self.under_way])

    @property
    def fair_share(self) -> float:
        """The FLOPs left for each run that is left. A cheaper run saves nothing, since the runs would end first."""
        is_capped = np.isfinite(self.flops_left) and self.runs_left >= 1
        return max(1.0, self.flops_left / self.runs_left * np.nanmax(self.runs)) if is_capped else 1.0

    def take(self, point: int) -> int:
        self.under_way.append(point)
        self.taken += self.flops[point]
        self.flops_left -= self.flops[point]
        self.runs_left -= self.runs[point]
        return point

    def _lacking_levels(self) -> Array:
        """Count each open point's precisions and categories that have no run yet, and may still get one."""
        counts = np.zeros(len(self.flops))
        for labels in self.pool.labels:
            tries = Counter(labels[self.lost])
            given_up = [level for level, count in tries.items() if count >= _TRIES_PER_GROUP]
            counts += ~np.isin(labels, [*labels[self.observed + self.under_way], *given_up])
        return counts * self.open()

    def awaits_a_level(self) -> bool:
        """Say whether some precision or category has no loss yet, and may still get one."""
        is_pending = any(set(labels[self.under_way]) - set(labels[self.observed]) for labels in self.pool.labels)
        return is_pending or bool(self._lacking_levels().any())

    def lacks_a_level_of(self, fitted: FittedLaw) -> bool:
        """Say whether the fit has not seen some precision or category that may still get a run."""
        return bool((self._lacking_levels() * ~self._is_placed(fitted)).any())

    def is_within(self, within: float | None, half_width: Callable[[], float]) -> bool:
        """Say whether the interval is as narrow as was asked, and rests on enough points to be believed."""
        if within is None or self.pool.fault_of([*self.observed, *self.under_way]):
            return False
        return half_width() <= within

    def starters(self, count: int) -> Iterator[int]:
        """Yield cheap points, each far from the others, until there are `count` and every level has one."""
        while (allowed := self.open()).any():
            lacking, new_levels = count - len(self.observed) - len(self.under_way), self._lacking_levels()
            if lacking <= 0 and not new_levels.any():
                return
            allowed &= self.paired()
            if (new_levels * allowed).any():
                allowed &= new_levels > 0
            levels_to_come = max((len(set(labels[new_levels > 0])) for labels in self.pool.labels), default=0)
            cheap = self._cheap(allowed, max(1, lacking, levels_to_come))
            cheap = cheap[self.risks[cheap] <= max(_RISK_OF_A_STARTER, self.risks[cheap].min())]
            moderate = cheap[self.pool.is_moderate[cheap]]
            yield self.take(self._furthest(moderate if moderate.size else cheap))

    def _cheap(self, allowed: Array, to_come: int) -> Array:
        """Return the allowed points that are cheap enough to start with, and leave room for the starters to come."""
        budget = self.budget if np.isfinite(self.budget) else _USUAL_BUDGET * np.nansum(self.flops)
        costs = np.sort(self.flops[allowed])
        for_some_choice = costs[: to_come + 1][-1]
        share = budget / max(_STARTERS_IN_BUDGET, 4 * self.pool.fewest_to_fit if self.pool.law.has_choices else 0)
        most = min(max(share, for_some_choice), self.flops_left / (to_come + 1))
        return np.flatnonzero(allowed & (self.flops <= max(most, costs[0])))

    def _furthest(self, points: Array) -> int:
        coordinates = self.pool.coordinates
        if not self.tried:
            from_middle = np.abs(coordinates[points] - np.median(coordinates, axis=0)).sum(axis=1)
            return int(points[np.lexsort((from_middle.round(6), self.flops[points]))[0]])
        distances = np.full(len(points), np.inf)
        for other in self.tried:
            distances = np.minimum(distances, np.linalg.norm(coordinates[points] - coordinates[other], axis=1))
        tries = np.zeros(len(points))
        for labels in self.pool.labels:
            tries += sum(labels[points] == level for level in labels[self.tried])
        return int(points[np.lexsort((self.flops[points], tries, -distances.round(6)))[0]])

    def _is_placed(self, fitted: FittedLaw) -> Array:
        """Mark the points whose precisions and categories the fit has seen."""
        marks = np.ones(len(self.flops), bool)
        for each in self.pool.law.inputs:
            labels, seen = each.labels(self.pool.points), each.labels(fitted.estimate.rows)
            if labels is not None and seen is not None:
                marks &= np.isin(labels, seen)
        return marks

    def _to_weigh(self, fitted: FittedLaw, allowed: Array) -> Array:
        """Return the allowed points, or a sample of them that favours those near the best settings."""
        points = np.flatnonzero(allowed)
        if len(points) <= _MAX_WEIGHED:
            return points
        roughness = fitted.law.roughness(fitted.estimate.best, self.pool.seen_by(fitted, points))
        chances = 1 / (np.nan_to_num(roughness, nan=1, posinf=1) + _SLIGHT_ROUGHNESS) ** 2
        random = np.random.default_rng(len(self.tried))
        sample = random.choice(points, _MAX_WEIGHED, replace=False, p=chances / chances.sum())
        twins = points[np.isin(self.pool.twins[points], self.pool.twins[self.observed])]
        return np.union1d(sample, twins[:_MAX_WEIGHED])

    def by_gain(self, fitted: FittedLaw) -> "ByGain":
        """A point that was lost is taken as known, so that its neighbours, which may fail alike, do not follow it.

        One that diverged is not, if the law has an edge to learn from it.
        """
        is_placed = self._is_placed(fitted)
        lost = [point for point in self.lost if not (fitted.law.edge and point in self.diverged)]
        assumed = [point for point in (*self.under_way, *lost) if is_placed[point]]
        weighed = np.concatenate([assumed, self._to_weigh(fitted, self.open() & is_placed)]).astype(int)
        if not weighed.size:
            weighed = np.flatnonzero(is_placed)[:1]
        gains = Gains(fitted, self.pool.seen_by(fitted, weighed), self.goals)
        for place in range(len(assumed)):
            gains.assume(place)
        return ByGain(self, gains, weighed)

    def broadens(self) -> Array:
        """Mark the points with a new size or length, while there are too few for a fit to check the law's shape."""
        marks = np.zeros(len(self.flops), bool)
        law = self.pool.law
        for values in self.pool.coordinates.T[: len(law.sizes) if law.has_choices else None]:
            known = np.unique(values[self.observed + self.under_way])
            if len(known) < ENOUGH_VALUES:
                marks |= ~np.isin(values, known)
        return marks


@dataclass
class ByGain:
    """Yields the point that most improves the decision for its cost, for as long as any does."""

    picker: Picker
    gains: Gains
    points: Array  # of the pool, for each of those that `gains` has

    def __iter__(self) -> Iterator[int]:
        picker, points = self.picker, self.points
        power = _COST_POWER_WITH_VARIABLES if picker.pool.law.has_choices else _COST_POWER
        while True:
            each = self.gains.of_each()
            places = np.flatnonzero((picker.open() & picker.paired())[points] & (each > _LEAST_GAIN))
            if not places.size:
                return
            if (broadening := places[picker.broadens()[points[places]]]).size:
                places = broadening
            place = int(
                places[(each[places] / np.maximum(picker.flops[points[places]], picker.fair_share) ** power).argmax()]
            )
            self.gains.assume(place)
            yield picker.take(int(points[place]))
