"""The algorithm of `tune`: walk ordered axes until the best value has a worse neighbour on both sides.

A walk keeps no state. It is replayed from its start over the results so far, and ends where one is missing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

Position = tuple[int, ...]  # an index on each axis so far, outermost first
_FURTHEST_ALLOWED = 12  # how far from an excluded start to look for a value that is not excluded


class Missing(Enum):
    EXCLUDED = auto()  # past a list's end, or by a `where` rule
    PENDING = auto()
    FAILED = auto()


Score = float | Missing  # lower is better; a diverged run is infinity


@dataclass
class Walk:
    outcome: Score  # of the best trial
    best: Position = ()  # empty until the walk has ended
    trials: list[Position] = field(default_factory=list)  # to run, or already run
    open_ends: list[tuple[int, str]] = field(default_factory=list)  # an axis, and why its best is not bracketed
    winners: list[Position] = field(default_factory=list)  # of this walk and those inside it


def walk(
    max_runs: Sequence[int],
    start: Callable[[Position], int],
    result: Callable[[Position], Score],
    outer: Position = (),
) -> Walk:
    """Replay the walk along the axis after `outer`, with a whole inner walk at each of its values.

    `start(outer)` gives the first index on that axis, and `result(position)` gives the score of a whole position.
    """
    level = len(outer)
    if level == len(max_runs):
        score = result(outer)
        return Walk(score, best=outer, trials=[] if score is Missing.EXCLUDED else [outer])
    inner: dict[int, Walk] = {}

    def is_allowed(index: int) -> bool:
        if index not in inner:
            inner[index] = walk(max_runs, start, result, (*outer, index))
        return inner[index].outcome is not Missing.EXCLUDED

    first = _nearest_allowed(start(outer), is_allowed)
    if first is None:
        return Walk(Missing.EXCLUDED)
    tried = [index for index in (first, first - 1, first + 1) if is_allowed(index)]
    while True:
        walks = [inner[index] for index in tried]
        scores = {index: score for index in tried if not isinstance(score := inner[index].outcome, Missing)}
        if len(scores) < len(tried):
            is_pending = any(each.outcome is Missing.PENDING for each in walks)
            return _together(walks, Missing.PENDING if is_pending else Missing.FAILED)
        best = _best_index(scores, first)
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
        ended.winners.append((*outer, best))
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


def _together(walks: list[Walk], outcome: Score) -> Walk:
    trials = sorted(trial for each in walks for trial in each.trials)
    return Walk(outcome, trials=trials, winners=[winner for each in walks for winner in each.winners])


def guess_start(examples: Sequence[tuple[Sequence[float], int]], features: Sequence[float]) -> int:
    """Predict a point's best index by a power law through the winners so far.

    `features` are the logs of the point's N and D. Each example has the same for a tuned point, and its best index.
    """
    import numpy as np

    known = np.array([logs for logs, _ in examples])
    indices = np.array([index for _, index in examples])
    centred = known - known.mean(0)
    ridge = 0.1 * np.eye(len(features))  # without evidence for a slope, assume none
    slopes = np.linalg.solve(centred.T @ centred + ridge, centred.T @ (indices - indices.mean()))
    guess = indices.mean() + (np.array(features) - known.mean(0)) @ slopes
    return round(float(np.clip(guess, indices.min() - 3, indices.max() + 3)))
