"""Each arm's difference from the reference at the run that matters, with its verdict."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd

from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.recipes import Space
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.uncertainty.contrast import Contrast
from sweep_tool.laws.uncertainty.intervals import Intervals

MARGIN = 0.001  # a difference that is surely smaller than this share of the loss is none

Run = Mapping[str, Any]  # by key
Verdict = Literal["better", "worse", "same", "undecided"]

_FACTORS = np.geomspace(1e-5, 1e5, 201)  # of a run's compute, among which an equal loss or a crossing is looked for
_FURTHEST_CROSSING = 1000  # times the compute of the run in question


class Difference(TypedDict):
    """Negative is better. The key of the arm goes with it."""

    difference: float  # a share of the reference's loss
    low: float
    high: float
    verdict: Verdict
    multiplier: float | None  # how many times its compute the reference needs to match the arm, if any is enough
    crossing: float | None  # the FLOPs at which the two are predicted to change places


def verdict_of(low: float, high: float, margin: float) -> Verdict:
    if -margin <= low and high <= margin:
        return "same"
    return "better" if high < 0 else "worse" if low > 0 else "undecided"


class Differences:
    def __init__(self, intervals: Intervals) -> None:
        assert intervals.law.arms
        self.intervals, self.law, self.estimate = intervals, intervals.law, intervals.estimate
        self.key, self.reference = intervals.law.arms.key, intervals.law.arms.reference
        self.hyperparameters = [each.key for each in self.law.inputs if isinstance(each, Hyperparameter)]

    @cached_property
    def contrasts(self) -> dict[str, Contrast]:
        arms = [arm for arm in self.estimate.rows[self.key].unique() if arm != self.reference]
        return {arm: Contrast(self.intervals.model, self.estimate.rows, arm, self.tuned) for arm in arms}

    def tuned(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give each run the best hyperparameters of its arm."""
        if not self.hyperparameters:
            return rows
        keys = [key for key in self.law.keys(rows) if key not in self.hyperparameters]
        distinct = rows[keys].drop_duplicates()
        given = {key: np.array(distinct[key].tolist())[:, None] for key in keys}
        best = Space(self.law, self.estimate.rows, given, Limits()).best(self.estimate.best)
        found = rows[keys].merge(distinct.assign(**{key: best[key] for key in self.hyperparameters}), "left")
        return rows.assign(**{key: found[key].to_numpy() for key in self.hyperparameters})

    def _log_loss(self, rows: pd.DataFrame, arm: str) -> Array:
        return np.log(self.law.loss(self.estimate.best, self.tuned(rows.assign(**{self.key: arm})))[0])

    def corrections(self, rows: pd.DataFrame) -> Array:
        """Return what to add to the law's log loss, so that each arm has the difference that is found here.

        The arm with the most runs stays as the law has it, so that it does not matter which is the reference.
        """
        anchor = self.estimate.rows[self.key].value_counts(sort=False).idxmax()
        found = np.zeros(len(rows))
        for arm, contrast in self.contrasts.items():
            signs = (rows[self.key] == arm).to_numpy() - float(arm == anchor)
            if signs.any():
                placed = contrast.place(rows.assign(**{self.key: arm}))
                found += signs * (contrast.middles(placed) + placed.reference - self._log_loss(rows, arm))
        return found

    def _scaled(self, run: Run, factors: Array) -> pd.DataFrame:
        """Return copies of a run with so many times its compute, shared equally between its size and its tokens."""
        rows = pd.DataFrame([run] * len(factors))
        rows = rows.assign(**{role: rows[role] * factors ** (1 / len(self.law.sizes)) for role in self.law.sizes})
        return self.tuned(rows.assign(**({"C": run["C"] * factors} if "C" in run else {})))

    def between(
        self, own: Run, reference: Run, *, margin: float, confidence: float = 0.95, doubt: float = 0.0
    ) -> Difference:
        """Compare an arm's run with the reference's. `doubt` is the variance of the log of their ratio of compute."""
        contrast = self.contrasts[own[self.key]]
        placed = contrast.place(pd.DataFrame([own]))
        along = self._log_loss(self._scaled(reference, _FACTORS), self.reference)
        level = np.interp(0, np.log(_FACTORS), along)
        apart = placed.reference.item() - level  # as when a slower arm gets less compute
        if any(own[role] != reference[role] for role in self.law.sizes):
            there, here = self.corrections(pd.DataFrame([{**own, self.key: self.reference}, reference]))
            apart += there - here
        bounds = contrast.bounds(placed, confidence, doubt=doubt * placed.slopes.mean() ** 2)
        middle, low, high = (float(np.expm1(each.item() + apart)) for each in bounds)
        log_factor = np.interp(-(level + np.log1p(middle)), -along, np.log(_FACTORS), left=np.nan, right=np.nan)
        return Difference(
            difference=middle,
            low=low,
            high=high,
            verdict=verdict_of(low, high, margin),
            multiplier=None if np.isnan(log_factor) else float(np.exp(log_factor)),
            crossing=self._crossing(own, apart),
        )

    def _crossing(self, run: Run, apart: float) -> float | None:
        """Only a difference that is clear among the runs can change sides."""
        contrast, rows = self.contrasts[run[self.key]], self.estimate.rows
        if "C" not in run or "C" not in rows:
            return None
        flops = np.geomspace(rows.C.min(), max(rows.C.max(), run["C"]) * _FURTHEST_CROSSING, 60)
        middle, low, high = (
            each + apart for each in contrast.bounds(contrast.place(self._scaled(run, flops / run["C"])))
        )
        clear = np.flatnonzero(low * high > 0)
        changes = np.flatnonzero(middle[:-1] * middle[1:] < 0)
        if not (clear.size and changes.size):
            return None
        ends = slice(changes[0], changes[0] + 2)
        order = np.argsort(middle[ends])
        return float(np.exp(np.interp(0, middle[ends][order], np.log(flops[ends])[order])))

    def curve(self, run: Run, flops: Array) -> pd.DataFrame:
        """Return each arm's difference at runs like this one that have these FLOPs."""
        parts = []
        for arm, contrast in self.contrasts.items():
            rows = self._scaled({**run, self.key: arm}, flops / run["C"])
            middle, low, high = np.expm1(contrast.bounds(contrast.place(rows)))
            parts.append(pd.DataFrame({"arm": arm, "flops": flops, "difference": middle, "low": low, "high": high}))
        return pd.concat(parts, ignore_index=True)
