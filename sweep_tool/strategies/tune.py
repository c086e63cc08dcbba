"""`tune`: walk ordered axes until the best value has a worse neighbour on both sides.

A walk keeps no state. It is replayed from its start over the results so far, and ends where one is missing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

Position = tuple[int, ...]  # an index on each axis so far, outermost first
_FURTHEST_ALLOWED = 12  # how far from an excluded start to look for a value that is not


class Missing(Enum):
    EXCLUDED = auto()  # past a list's end, or by a `where` rule
    PENDING = auto()
    FAILED = auto()


Outcome = float | Missing  # lower is better; a diverged run is infinity


@dataclass
class Walk:
    outcome: Outcome  # of the best trial
    best: Position = ()  # empty until the walk has ended
    trials: list[Position] = field(default_factory=list)  # to run, or already run
    open_ends: list[tuple[int, str]] = field(default_factory=list)  # an axis, and why its best is not bracketed
    winners: list[Position] = field(default_factory=list)  # of this walk and those inside it


def walk(
    max_runs: Sequence[int],
    start: Callable[[Position], int],
    result: Callable[[Position], Outcome],
    outer: Position = (),
) -> Walk:
    """`start(outer)` is the first index on the next axis, and `result(position)` is that of a whole position."""
    level = len(outer)
    if level == len(max_runs):
        outcome = result(outer)
        return Walk(outcome, outer, [] if outcome is Missing.EXCLUDED else [outer])
    seen: dict[int, Walk] = {}

    def allowed(index: int) -> bool:
        if index not in seen:
            seen[index] = walk(max_runs, start, result, (*outer, index))
        return seen[index].outcome is not Missing.EXCLUDED

    wish = start(outer)
    first = next(
        (wish + side * far for far in range(_FURTHEST_ALLOWED) for side in (-1, 1) if allowed(wish + side * far)), None
    )
    if first is None:
        return Walk(Missing.EXCLUDED)
    tried = [index for index in (first, first - 1, first + 1) if allowed(index)]
    while not any(isinstance(seen[index].outcome, Missing) for index in tried):
        # A tie goes to the value nearest the start. If all have diverged, go towards lower values.
        best = min(
            tried,
            key=lambda index: (seen[index].outcome, index if seen[index].outcome == math.inf else abs(index - first)),
        )
        untried = [index for index in (best - 1, best + 1) if index not in tried]
        onward = [index for index in untried if allowed(index)]
        if not onward or len(tried) >= max_runs[level]:
            why = "max_runs" if onward else "the end of its values, or a `where` rule" if untried else None
            found = _together([seen[index] for index in tried], seen[best].outcome)
            found.best, found.open_ends = seen[best].best, seen[best].open_ends + ([(level, why)] if why else [])
            found.winners += [(*outer, best)] * math.isfinite(found.outcome)  # type: ignore[arg-type]
            return found
        tried.append(onward[0])
    waits = any(seen[index].outcome is Missing.PENDING for index in tried)
    return _together([seen[index] for index in tried], Missing.PENDING if waits else Missing.FAILED)


def _together(walks: list[Walk], outcome: Outcome) -> Walk:
    trials = sorted(trial for each in walks for trial in each.trials)
    return Walk(outcome, trials=trials, winners=[winner for each in walks for winner in each.winners])


def guess_start(examples: Sequence[tuple[Sequence[float], int]], features: Sequence[float]) -> int:
    """An index, from a power law through the winners so far: each has the logs of its N and D, and its index."""
    import numpy as np

    known, indices = np.array([logs for logs, _ in examples]), np.array([index for _, index in examples])
    centred = known - known.mean(0)
    ridge = 0.1 * np.eye(len(features))  # without evidence for a slope, assume none
    slopes = np.linalg.solve(centred.T @ centred + ridge, centred.T @ (indices - indices.mean()))
    guess = indices.mean() + (np.array(features) - known.mean(0)) @ slopes
    return round(float(np.clip(guess, indices.min() - 3, indices.max() + 3)))
