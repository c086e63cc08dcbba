"""A run's final loss from its curve so far, and from the curves of finished runs with the same schedule.

Such curves have nearly one shape once steps are a share of the run. So at each share, the log of the loss lies above
its final value by a gap that changes slowly from run to run. A Gaussian process over the runs' settings predicts it,
and so does the nearest finished run. The run's own curve so far decides how much each is believed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

EARLIEST = 0.05  # before this share of a run, its curve says more about its warm-up than about its end
_BINS = 100
_WINDOW = 0.02  # the share of a run over which its present loss is averaged
_NEARLY_WHOLE = 0.9  # a finished run's last report before its end may come this early
_DEVIATIONS = 2.2  # in half of a 95% interval, with some allowance for the few runs that its scale comes from

# Gaps differ between runs by factors, so the process describes their log. Below this size, it describes them plainly.
_SMALL_GAP = 0.02
# The prior, in units of a tenth of the gap. A setting such as the rate bends a curve more than size does.
_UNIT = 0.1
_SLOPE_OF_SIZE, _BEND_OF_SIZE, _REACH_OF_SIZE = 1.0, 2.0, 2.0
_SLOPE_OF_SETTING, _BEND_OF_SETTING, _REACH_OF_SETTING = 1.5, 2.5, 1.5
_SCATTER = 0.2
_PRIOR_RUNS = 2  # how many runs the prior on the scale is worth

_LEAST_JUMP = 0.01
_BEFORE_A_JUMP = 4  # points that give the level from which the loss may have jumped
_SPIKE = 0.1  # the share of a run for which a rise may yet turn out to be a spike
_BEND = 0.2  # by which a healthy curve may differ in shape, for the square of its fall
_FEWEST_FOR_A_DRIFT = 8  # points
_DRIFT_FROM = 0.1  # the share of a run from which its drift is measured
_LOOK_BACK = 2.5  # the two shapes are judged on the curve since the run was so many times younger


class Trace(NamedTuple):
    """A curve with one point for each hundredth of its run in which it has reports."""

    shares: Array
    logs: Array  # of the loss
    counts: Array  # of the reports behind each point

    def rises(self) -> Array:
        """Return, for each point, how far it lies above all earlier ones, or 0 if that is within its noise."""
        if len(self.logs) < 3:
            return np.zeros(len(self.logs))
        noise = float(np.median(np.abs(np.diff(self.logs, 2)))) / 1.65  # the median of |a - 2b + c| for normals
        rises = self.logs - np.minimum.accumulate(self.logs)
        return np.where((rises > max(_LEAST_JUMP, 6 * noise)) & (self.shares >= EARLIEST), rises, 0.0)

    def has_gone_wrong(self) -> bool:
        """Say whether the loss went up for more than a moment, or ended up."""
        is_up = self.rises() > 0
        return bool((is_up[1:] & is_up[:-1]).any() or is_up[-1:].any())

    def may_be_in_a_spike(self) -> bool:
        """Say whether the loss has lately gone up, or is still coming down from that."""
        rises = self.rises()
        if not rises.any():
            return False
        starts = self.shares[1:][(rises[1:] > 0) & (rises[:-1] == 0)]
        is_recovering = rises[-1] > 0 and rises[-1] < 0.75 * rises[-round(_SPIKE * _BINS) :].max()
        return bool(self.shares[-1] - starts[-1] < _SPIKE or is_recovering)


def trace_of(shares: ArrayLike, losses: ArrayLike) -> Trace:
    """Thin a curve, whose reports are in order. Medians keep a passing spike out of it."""
    every_share, every_loss = np.asarray(shares, float), np.asarray(losses, float)
    usable = np.isfinite(every_loss) & (every_loss > 0) & (every_share > 0) & (every_share <= 1)
    every_share, logs = every_share[usable], np.log(every_loss[usable])
    _, starts, counts = np.unique(np.ceil(every_share * _BINS - 1e-9), return_index=True, return_counts=True)
    bins = [slice(start, start + count) for start, count in zip(starts, counts, strict=True)]
    return Trace(
        shares=np.array([np.median(every_share[each]) for each in bins]),
        logs=np.array([np.median(logs[each]) for each in bins]),
        counts=counts.astype(float),
    )


class Place(NamedTuple):
    """Where a run lies among the others. A distance of 1 is a factor of e, or another category."""

    sizes: Array  # the logs of its parameters and tokens
    settings: Array


class FinishedCurve(NamedTuple):
    place: Place
    trace: Trace
    final: float

    def gaps(self, shares: Array) -> Array:
        """Return the log of its loss at these shares over its final loss, or NaN where it has no curve."""
        own, logs, _ = self.trace
        if len(own) < 2:
            return np.full(len(shares), np.nan)
        at_end = logs[-1] if own[-1] >= _NEARLY_WHOLE else np.nan
        return np.interp(np.log(shares), np.log(own), logs, left=np.nan, right=at_end) - np.log(self.final)


@dataclass(frozen=True)
class CurveShape:
    """The gap that is expected of one run at some shares, with its standard deviation."""

    shares: Array
    gaps: Array
    deviations: Array


def distance(first: Place, second: Place) -> float:
    return float(((first.sizes - second.sizes) ** 2).sum() + ((first.settings - second.settings) ** 2).sum())


def usable_at(examples: Sequence[FinishedCurve], share: float) -> list[FinishedCurve]:
    return [each for each in examples if np.isfinite(each.gaps(np.array([share]))).all()]


def expected_shape(place: Place, examples: Sequence[FinishedCurve], shares: Array, now: float) -> CurveShape | None:
    """Learn from the examples that have a curve at the share `now`. The answer is NaN where one of those has none."""
    usable = usable_at(examples, now)
    if not usable:
        return None
    gaps = np.arcsinh(np.array([each.gaps(shares) for each in usable]) / _SMALL_GAP)
    places = [*(each.place for each in usable), place]
    kernel = _kernel(np.array([each.sizes for each in places]), _SLOPE_OF_SIZE, _BEND_OF_SIZE, _REACH_OF_SIZE)
    settings = np.array([each.settings for each in places])
    kernel += _kernel(settings, _SLOPE_OF_SETTING, _BEND_OF_SETTING, _REACH_OF_SETTING)
    kernel += _SCATTER**2 * np.eye(len(places)) + 1e4  # the constant leaves the mean gap to the examples
    among, across, own = kernel[:-1, :-1], kernel[-1, :-1], kernel[-1, -1]
    inverse = np.linalg.inv(among)
    weights, mean = inverse @ across, gaps.mean(axis=0)
    centred = gaps - mean
    misfit = (centred * (inverse @ centred)).sum(axis=0)
    scale = np.sqrt((_PRIOR_RUNS * _UNIT**2 + misfit) / (_PRIOR_RUNS + len(usable) - 1))
    expected, deviations = mean + weights @ centred, scale * np.sqrt(max(own - weights @ across, 0.0))
    return CurveShape(shares, _SMALL_GAP * np.sinh(expected), _SMALL_GAP * np.cosh(expected) * deviations)


def _kernel(points: Array, slope: float, bend: float, reach: float) -> Array:
    offsets = points - points[-1]
    distances = ((points[:, None] - points[None]) ** 2).sum(axis=-1)
    return slope**2 * offsets @ offsets.T + bend**2 * np.exp(-distances / (2 * reach**2))


class Jump(NamedTuple):
    share: float  # of the run, at which it was first seen
    size: float  # of the loss, as a share
    before: float  # the final loss for which the run was heading until then


@dataclass(frozen=True, kw_only=True)
class FinalLoss:
    """A final loss, between the bounds of its 95% interval."""

    value: float
    low: float
    high: float
    jump: Jump | None = None  # a rise of the curve that has lasted
    drift: Jump | None = None  # a gradual one

    @classmethod
    def around(cls, log: float, half_width: float) -> "FinalLoss":
        low, value, high = np.exp([log - half_width, log, log + half_width]).tolist()
        return cls(value=value, low=low, high=high)

    def moved_to(self, value: float) -> "FinalLoss":
        return FinalLoss(value=value, low=self.low * value / self.value, high=self.high * value / self.value)

    def with_prior(self, prior: "FinalLoss") -> "FinalLoss":
        """Combine two independent estimates, each by its precision."""
        logs = np.log([self.value, prior.value])
        precisions = np.log([self.high / self.low, prior.high / prior.low]) ** -2.0
        return FinalLoss.around(precisions @ logs / precisions.sum(), precisions.sum() ** -0.5 / 2)


def forecast(place: Place, trace: Trace, examples: Sequence[FinishedCurve]) -> FinalLoss | None:
    """Return where a run will end, or None if it is too early or no example has a curve at this stage."""
    if not len(trace.shares) or trace.shares[-1] < EARLIEST:
        return None
    shape = expected_shape(place, examples, trace.shares, trace.shares[-1])
    if shape is None:
        return None
    known = np.isfinite(shape.gaps) & (trace.shares >= EARLIEST / 2)
    shares, deviations, counts = trace.shares[known], shape.deviations[known], trace.counts[known]
    ends = (trace.logs - shape.gaps)[known]  # where each point on its own says that the run will end
    jump = _lasting_jump(shares, trace.logs[known], ends, deviations)
    nearest = min(usable_at(examples, shares[-1]), key=lambda each: distance(each.place, place))
    by_nearest = trace.logs[known] - nearest.gaps(shares)
    drift = _drift(shares, ends, shape.gaps[known], deviations[-1])
    if not (jump or drift):
        ends = _blended(shares, ends, by_nearest)
    recent = shares >= max(shares[-1] - _WINDOW, jump.share if jump else 0.0)
    noise = _noise(ends) / np.sqrt(recent.sum())
    half_width = _DEVIATIONS * float(np.hypot(deviations[-1], noise))
    final = FinalLoss.around(float(np.average(ends[recent], weights=counts[recent])), half_width)
    return replace(final, jump=jump, drift=drift)


def _blended(shares: Array, by_process: Array, by_nearest: Array) -> Array:
    """Under the right shape, every point names the same end. So find the blend of the two that has been most level."""
    recent = shares >= shares[-1] / _LOOK_BACK
    between, level = (by_process - by_nearest)[recent], by_nearest[recent]
    between, level = between - between.mean(), level - level.mean()
    weight, spread = 0.5, between @ between  # of the process; before any evidence, it is 0.5 give or take 0.5
    if spread > 1e-14:
        best = -(between @ level) / spread
        misses, count = level + best * between, len(level)
        variance = 0.01 + (misses @ misses) / spread * count / (3 * max(1, count - 2))  # neighbours err alike
        weight = float(np.clip((best / variance + 0.5 / 0.25) / (1 / variance + 1 / 0.25), 0, 1))
    return weight * by_process + (1 - weight) * by_nearest


def _drift(shares: Array, ends: Array, gaps: Array, deviation: float) -> Jump | None:
    """Find a steady rise above the expected shape. A healthy run may have that shape, only steeper or flatter."""
    kept = (shares >= _DRIFT_FROM) & (shares <= _NEARLY_WHOLE)  # cooldowns differ most at their very end
    if kept.sum() < _FEWEST_FOR_A_DRIFT:
        return None
    shares, ends, gaps = shares[kept], ends[kept], gaps[kept]
    terms = np.column_stack([np.ones(len(shares)), gaps, shares])
    fitted, *_ = np.linalg.lstsq(terms, ends, rcond=None)
    level = float(np.median(ends[:3]))
    rise = min(fitted[-1] * (shares[-1] - shares[0]), float(np.median(ends[-3:])) - level)
    usual = np.hypot(2 * np.std(ends - terms @ fitted), _BEND * (gaps[0] - gaps[-1]) ** 2 + deviation)
    return (
        Jump(float(shares[0]), float(np.expm1(rise)), float(np.exp(level))) if rise > max(_LEAST_JUMP, usual) else None
    )


def _noise(ends: Array) -> float:
    """Estimate the standard deviation of one point from the steps between the last few."""
    steps = np.abs(np.diff(ends[-20:]))
    return float(np.median(steps)) / 0.954 if len(steps) else 0.0  # the median of |a - b| for standard normals


def _lasting_jump(shares: Array, logs: Array, ends: Array, deviations: Array) -> Jump | None:
    """Find the first rise that two points in a row show, and that the latest points still do.

    A healthy run's points drift as well, but only by about as much as their standard deviation shrinks. They also
    rise where the examples fell and this run did not, so the run's own curve must have broken its trend.
    """
    for place in range(2, len(ends) - 1):
        rise = min(ends[place], ends[place + 1])
        if rise - ends[max(0, place - _BEFORE_A_JUMP) : place].min() < _LEAST_JUMP:  # the usual case, found quickly
            continue
        before = slice(max(0, place - _BEFORE_A_JUMP), place)
        level = float(np.median(ends[before]))
        drift = abs(np.median(deviations[before]) - deviations[place + 1])
        least = max(_LEAST_JUMP, 4 * _noise(ends[:place]), 4 * drift)
        still = float(np.median(ends[max(place, len(ends) - 3) :])) - level
        off_trend = logs[place + 1] - logs[place - 1] - 2 * float(np.median(np.diff(logs[before])))
        if rise - level > least and min(still, off_trend) > least / 2:
            return Jump(float(shares[place]), float(np.expm1(still)), float(np.exp(level)))
    return None
