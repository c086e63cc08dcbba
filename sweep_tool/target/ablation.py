"""`target` under `fit.compare`: pick pairs of runs that narrow the arms' differences, until every verdict is in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.estimate import Array
from sweep_tool.target.picker import Picker
from sweep_tool.target.pool import Goal

# The verdict is looked at after every run. So an arm is left only when a surer interval than 95% decides it.
_CONFIDENCE_TO_STOP = 0.98
_FEWEST_PAIRS, _FEWEST_SCALES = 5, 3
_FEWEST_PAIRS_FOR_A_TREND = 25  # among a dozen pairs, noise alone often looks like a trend that changes the winner
_COST_POWER = 0.6
_MAX_WEIGHED = 1200  # points of one arm and the reference


def differences_at(goal: Goal, fitted: FittedLaw, margin: float, confidence: float = 0.95) -> list[dict[str, Any]]:
    return fitted.compared(goal.question_for(fitted.law), goal.limits, margin=margin, confidence=confidence)


class Pairs:
    """An arm's point is picked first. The reference's at the same size, tokens and seed follows, if it is lacking."""

    def __init__(self, picker: Picker, goals: Sequence[Goal], margin: float) -> None:
        assert picker.pool.law.arms
        self.picker, self.pool, self.goals, self.margin = picker, picker.pool, goals, margin
        self.is_reference = self.pool.groups == picker.pool.law.arms.reference
        self.is_open = picker.open()
        self.is_alive = np.isin(np.arange(len(self.is_open)), [*picker.observed, *picker.under_way])
        self.has_reference = self._at_sites_of(self.is_alive & self.is_reference)

    def _at_sites_of(self, marks: Array) -> Array:
        return np.isin(self.pool.sites, self.pool.sites[marks])

    def _partners(self, fitted: FittedLaw | None) -> Array:
        """Return the reference's best open point at each point's site, or -1 if it has none."""
        points = np.flatnonzero(self.is_open & self.is_reference)
        if fitted and len(points):
            order = fitted.law.loss(fitted.estimate.best, self.pool.seen_by(fitted, points))[0]
        else:
            order = np.abs(self.pool.coordinates - np.median(self.pool.coordinates, axis=0)).sum(axis=1)[points]
        best = pd.Series(points, self.pool.sites[points]).iloc[np.argsort(order, kind="stable")]
        return best[~best.index.duplicated()].reindex(self.pool.sites, fill_value=-1).to_numpy()

    def next(self, fitted: FittedLaw | None) -> int | None:
        partners, picker = self._partners(fitted), self.picker
        if (lone := np.flatnonzero(self.is_alive & ~self.has_reference & (partners >= 0))).size:
            return int(partners[lone[0]])
        needs_partner = ~self.has_reference & (partners >= 0)
        flops, runs = (each + np.where(needs_partner, each[partners], 0) for each in (picker.flops, picker.runs))
        is_pair = self.is_open & ~self.is_reference & (self.has_reference | needs_partner)
        is_pair &= (flops <= picker.flops_left) & (runs <= picker.runs_left)
        if fitted is None or picker.awaits_a_level():
            return self._starter(is_pair)
        found = [self._best_for(arm, fitted, is_pair, partners, flops) for arm in self._undecided(fitted)]
        _, point = max(found, default=(0.0, None), key=lambda each: each[0])
        return point

    def _starter(self, is_pair: Array) -> int | None:
        """Prefer the points that the reference has been run at."""
        picker = self.picker
        unmatched = is_pair & self.has_reference & ~self._at_sites_of(self.is_alive & ~self.is_reference)
        wanted = max(self.pool.fewest_to_fit, len(picker.observed) + 1)
        for allowed in (unmatched, is_pair):
            narrowed = replace(picker, flops=np.where(allowed, picker.flops, np.nan), under_way=list(picker.under_way))
            if (point := next(narrowed.starters(wanted), None)) is not None:
                return point
        return None

    def _undecided(self, fitted: FittedLaw) -> list[str]:
        rows = [row for goal in self.goals for row in differences_at(goal, fitted, self.margin, _CONFIDENCE_TO_STOP)]
        arms = {next(iter(row.values())) for row in rows if row["verdict"] == "undecided"}
        crossed = {next(iter(row.values())) for row in rows if row["crossing"] and row["crossing"] < row["flops"]}
        for arm in fitted.differences.contrasts:
            fewest = _FEWEST_PAIRS_FOR_A_TREND if arm in crossed else _FEWEST_PAIRS
            paired = self.is_alive & (self.pool.groups == arm) & self.has_reference
            scales = self.pool.points[paired][self.pool.law.sizes].drop_duplicates()
            if len(set(self.pool.sites[paired])) < fewest or len(scales) < _FEWEST_SCALES:
                arms.add(arm)
        return sorted(arms)

    def _best_for(
        self, arm: str, fitted: FittedLaw, is_pair: Array, partners: Array, flops: Array
    ) -> tuple[float, int | None]:
        """Return the pick that narrows an arm's difference most for its cost, with that ratio."""
        pool, picker, contrast = self.pool, self.picker, fitted.differences.contrasts[arm]
        is_own = pool.groups == arm
        # The reference may also try other hyperparameters where it has been run.
        is_retuning = self.is_open & self.is_reference & self.has_reference & self._at_sites_of(self.is_alive & is_own)
        # A baseline that was trained before is used up first.
        is_unmatched = is_pair & is_own & self.has_reference & ~self._at_sites_of(self.is_alive & is_own)
        firsts = np.flatnonzero(is_unmatched if is_unmatched.any() else (is_pair & is_own) | is_retuning)
        if not firsts.size:
            return 0.0, None
        if len(firsts) > _MAX_WEIGHED / 2:
            firsts = np.random.default_rng(len(picker.tried)).choice(firsts, _MAX_WEIGHED // 2, replace=False)
        seconds = np.where(self.has_reference[firsts], firsts, partners[firsts])
        under_way = [point for point in picker.under_way if is_own[point] or self.is_reference[point]]
        points, places = np.unique(np.concatenate([firsts, seconds, under_way]).astype(int), return_inverse=True)
        targets = [fitted.run_of_each_arm(goal.question_for(fitted.law), goal.limits)[arm] for goal in self.goals]
        prospects = contrast.prospects(
            contrast.place(pool.seen_by(fitted, points)), contrast.place(pd.DataFrame(targets))
        )
        first, second, assumed = np.split(places, [len(firsts), 2 * len(firsts)])
        for place in assumed:
            prospects.assume(place)
        gains, are_two = prospects.of_each(first), first != second
        gains[are_two] = prospects.of_pairs(first[are_two], second[are_two])
        values = gains / np.maximum(flops[firsts], picker.fair_share) ** _COST_POWER
        return float(values.max()), int(firsts[values.argmax()])
