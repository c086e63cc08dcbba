"""The algorithm of `tune`: walk ordered axes until the best value has a worse neighbour on both sides.

A walk keeps no state. It is replayed from its start over the results so far, and ends where one is missing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

Position = tuple[int, ...]  # an index on each axis so far, outermost first
FIRST_TRIALS = 3  # on each axis: the start and its two neighbours
_FURTHEST_ALLOWED = 12  # how far from an excluded start to look for a value that is not excluded


class Untried(Enum):
    EXCLUDED = auto()  # past a list's end, or by a `where` rule
    PENDING = auto()
    FAILED = auto()


Score = float | Untried  # lower is better; a diverged run is infinity


class Trust(Enum):
    """How far a start is taken to be the best value, so that no other is tried."""

    NONE = auto()
    UNLESS_IT_DIVERGES = auto()
    FULL = auto()


class Start(NamedTuple):
    at: int
    trust: Trust = Trust.NONE


class Winner(NamedTuple):
    position: Position
    offset: float  # how far the lowest score seems to lie from the position's last index: at most half a step


@dataclass
class Walk:
    outcome: Score  # of the best trial
    best: Position = ()  # empty until the walk has ended
    trials: list[Position] = field(default_factory=list)  # to run, or already run
    open_ends: list[tuple[int, str]] = field(default_factory=list)  # an axis, and why its best is not bracketed
    winners: list[Winner] = field(default_factory=list)  # of this walk and those inside it
    is_predicted: bool = False  # on some axis, only a trusted start was tried


def walk(
    max_runs: Sequence[int],
    start: Callable[[Position], Start],
    result: Callable[[Position], Score],
    rate_level: int = 0,
    outer: Position = (),
) -> Walk:
    """Replay the walk along the axis after `outer`, with a whole inner walk at each of its values.

    `start(outer)` says where that axis begins, and `result(position)` gives the score of a whole position.
    `rate_level` is the axis of the learning rate. If all the first trials on an axis inside it diverge, an outer value
    is to blame, and that axis is not walked further.
    """
    level = len(outer)
    if level == len(max_runs):
        score = result(outer)
        return Walk(score, best=outer, trials=[] if score is Untried.EXCLUDED else [outer])
    inner: dict[int, Walk] = {}

    def is_allowed(index: int) -> bool:
        if index not in inner:
            inner[index] = walk(max_runs, start, result, rate_level, (*outer, index))
        return inner[index].outcome is not Untried.EXCLUDED

    wish, trust = start(outer)
    first = _nearest_allowed(wish, is_allowed)
    if first is None:
        return Walk(Untried.EXCLUDED)
    if trust is Trust.FULL or (trust is Trust.UNLESS_IT_DIVERGES and inner[first].outcome != math.inf):
        return replace(inner[first], is_predicted=True)
    tried = [index for index in (first, first - 1, first + 1) if is_allowed(index)]
    while True:
        walks = [inner[index] for index in tried]
        scores = {index: score for index in tried if not isinstance(score := inner[index].outcome, Untried)}
        if len(scores) < len(tried):
            is_pending = any(each.outcome is Untried.PENDING for each in walks)
            return _together(walks, Untried.PENDING if is_pending else Untried.FAILED)
        best = _best_index(scores, first)
        if scores[best] == math.inf and level > rate_level:
            return replace(_together(walks, math.inf), best=inner[best].best)
        untried = [index for index in (best - 1, best + 1) if index not in tried]
        onward = [index for index in untried if is_allowed(index)]
        if not onward or len(tried) >= max_runs[level]:
            break
        tried.append(onward[0])

    ended = _together(walks, scores[best])
    ended.best = inner[best].best
    ended.open_ends = list(inner[best].open_ends)
    if onward:
        ended.open_ends.append((level, "max_runs"))
    elif untried:
        ended.open_ends.append((level, "the end of its values, or a `where` rule"))
    if math.isfinite(scores[best]):
        ended.winners.append(Winner((*outer, best), _offset(scores, best)))
    return ended


def _nearest_allowed(wish: int, is_allowed: Callable[[int], bool]) -> int | None:
    for distance in range(_FURTHEST_ALLOWED):
        for index in (wish - distance, wish + distance):
            if is_allowed(index):
                return index
    return None


def _best_index(scores: dict[int, float], first: int) -> int:
    """Pick the lowest score. A tie goes to the index nearest the start."""
    if min(scores.values()) == math.inf:
        return min(scores)  # all have diverged, so go towards lower values
    return min(scores, key=lambda index: (scores[index], abs(index - first)))


def _offset(scores: dict[int, float], best: int) -> float:
    """Find the lowest point of the parabola through the best score and its neighbours. A near tie gives half a step."""
    below, above = (scores.get(index, math.inf) - scores[best] for index in (best - 1, best + 1))
    if not 0 < below + above < math.inf:
        return 0.0
    return (below - above) / (2 * (below + above))


def _together(walks: list[Walk], outcome: Score) -> Walk:
    trials = sorted(trial for each in walks for trial in each.trials)
    winners = [winner for each in walks for winner in each.winners]
    return Walk(outcome, trials=trials, winners=winners, is_predicted=any(each.is_predicted for each in walks))
