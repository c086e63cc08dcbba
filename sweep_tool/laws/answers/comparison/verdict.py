"""A comparison in one sentence: who wins, by how much, and whether the gain shrinks with scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sweep_tool.errors import first_few
from sweep_tool.laws.answers.comparison.multipliers import Bounded, Multipliers
from sweep_tool.laws.estimate import Array
from sweep_tool.suffixes import abbreviated

_TREND_CONFIDENCE = 0.975  # so that at most 5% of constant gains are said to change; `benchmarks/comparison.py` checks
_SMALLEST_CHANGE = 0.03  # in a log multiplier, from the smallest budget to the largest


class Wording(NamedTuple):
    resource: str
    scale: Callable[[float], str]


IN_TOKENS = Wording("tokens", lambda size: f"{abbreviated(size) or f'{size:.3g}'} parameters")
IN_COMPUTE = Wording("compute", lambda flops: f"{flops:.2g} FLOPs")


def verdict(multipliers: Multipliers, by_compute: Multipliers, reference: str, wording: Wording) -> str:
    levels, posterior = _levels(multipliers), multipliers.posterior
    best, *others = sorted(levels, key=lambda recipe: -posterior.factor(levels[recipe]).value)
    level = posterior.factor(levels[best])
    amounts = _amounts(multipliers, best, wording)
    if level.low > 1:
        tied = [other for other in others if posterior.factor(levels[best] - levels[other]).low <= 1]
        winner = f"{best} wins, though not clearly over {first_few(tied, limit=3)}" if tied else f"{best} wins"
        trend = _trend(multipliers, by_compute, best, gain_rises=True)
        return f"{winner}: to match it, {reference} needs {amounts}{trend}."
    rival = f"{best}, the best of the others" if others else best
    if level.high < 1:
        trend = _trend(multipliers, by_compute, best, gain_rises=False)
        return f"{reference} wins: to match {rival}, it needs only {amounts}{trend}."
    return f"There is no clear winner: to match {rival}, {reference} needs {amounts}."


def has_winner(multipliers: Multipliers) -> bool:
    best = max(map(multipliers.posterior.factor, _levels(multipliers).values()), key=lambda level: level.value)
    return not best.low <= 1 <= best.high


def _levels(multipliers: Multipliers) -> dict[str, Array]:
    """Return the weights of each recipe's mean log multiplier, over the scales that all recipes share if any do."""
    shared = set.intersection(*map(set, multipliers.weights.values()))
    return {
        recipe: np.mean([by_scale[scale] for scale in sorted(shared or by_scale)], axis=0)
        for recipe, by_scale in multipliers.weights.items()
    }


def _amounts(multipliers: Multipliers, recipe: str, wording: Wording) -> str:
    """Give the multiplier at the smallest scale and at the largest."""
    by_scale = multipliers.weights[recipe]
    parts: list[str] = []
    for scale in dict.fromkeys([min(by_scale), max(by_scale)]):
        value, low, high = multipliers.posterior.factor(by_scale[scale])
        noun = "" if parts else f" the {wording.resource}"
        parts.append(f"{value:.2f}×{noun} at {wording.scale(scale)} ({low:.2f} to {high:.2f})")
    return " and ".join(parts)


def _trend(quoted: Multipliers, by_compute: Multipliers, recipe: str, *, gain_rises: bool) -> str:
    """Say how the winner's gain moves. `gain_rises` is whether a higher multiplier is a greater gain for the winner.

    It is judged in compute. A recipe that makes parameters count for more has a constant gain there, although the
    tokens that match it differ from size to size.
    """
    if min(len(quoted.weights[recipe]), len(by_compute.weights[recipe])) < 2:
        return "; one scale cannot show whether the gain lasts"
    change, quoted_change = (_change(each, recipe) for each in (by_compute, quoted))
    is_clear = not change.low <= 1 <= change.high and abs(np.log(change.value)) > _SMALLEST_CHANGE
    if not is_clear or (change.value > 1) != (quoted_change.value > 1):
        return "; the runs show no clear change with scale"
    return f", so the gain {'grows' if (change.value > 1) == gain_rises else 'shrinks'} with scale"


def _change(multipliers: Multipliers, recipe: str) -> Bounded:
    """Return the multiplier at the largest scale over that at the smallest."""
    by_scale = multipliers.weights[recipe]
    return multipliers.posterior.factor(by_scale[max(by_scale)] - by_scale[min(by_scale)], _TREND_CONFIDENCE)
