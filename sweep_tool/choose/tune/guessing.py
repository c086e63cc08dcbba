"""What the tuned points suggest about another point's best value. Values are counted in steps of the ladder."""

from collections.abc import Sequence
from typing import NamedTuple

_FURTHEST = 3  # steps beyond the winners so far
_FEWEST_TO_PREDICT = 3
_EXPONENT = 0.5  # the deviation of the prior on the exponents of N and D; published ones lie within 0.75 of 0
_KIND = 2.0  # the same for the offset of a kind of point, in steps
_USUAL_STEP = 0.5  # in the log of a value; it stands in where the values are no amounts
_GUESSED_SCATTER, _WEIGHT_OF_GUESS = 0.5, 2  # the winners' scatter is estimated as if so many more lay this far off
_MOST_DEVIATION = 1.0


class Features(NamedTuple):
    logs: tuple[float, ...]  # of the point's N and D
    kind: tuple[str, ...]  # each setting that tells it from other points of that N and D, as in `bits=4`


class TunedOptimum(NamedTuple):
    features: Features
    best: int  # the index of its best value
    offset: float = 0.0  # how far the lowest loss seems to lie from that index, in steps


class Guess(NamedTuple):
    at: int
    is_sure: bool  # its standard error is at most one step


def predict_best(examples: Sequence[TunedOptimum], points: Sequence[Features], log_step: float | None) -> list[Guess]:
    """Predict each point's best index.

    This is a Bayesian power law in which each kind of point has an offset. So it is unsure far from the winners, where
    they scatter, and for a kind that has not been tuned.

    The law is fitted to where each example's lowest loss seems to lie, which may be between two steps. That keeps a
    near tie from tilting it. The scatter is measured against the whole indices, since only those can be trained.
    """
    import numpy as np

    count, every = len(examples), [*(example.features for example in examples), *points]
    settings = sorted({setting for each in every for setting in each.kind})
    logs = np.array([each.logs for each in every])
    kinds = np.array([[setting in each.kind for setting in settings] for each in every], float)
    table = np.column_stack([np.ones(len(every)), logs - logs[:count].mean(0), kinds])
    known, asked = table[:count], table[count:]
    indices = np.array([example.best for example in examples])
    prior = np.diag([0, *[((log_step or _USUAL_STEP) / _EXPONENT) ** 2] * logs.shape[1], *[_KIND**-2] * len(settings)])

    inverse = np.linalg.inv(known.T @ known + _GUESSED_SCATTER**2 * prior)
    offsets = np.array([example.offset for example in examples])
    weights = inverse @ known.T @ (indices + offsets)
    spare = count - np.trace(known @ inverse @ known.T) + _WEIGHT_OF_GUESS
    scatter = (((known @ weights - indices) ** 2).sum() + _WEIGHT_OF_GUESS * _GUESSED_SCATTER**2) / spare
    deviations = np.sqrt(scatter + max(scatter, _GUESSED_SCATTER**2) * (asked @ inverse * asked).sum(axis=1))
    predicted = np.clip(asked @ weights, indices.min() - _FURTHEST, indices.max() + _FURTHEST)
    return [
        Guess(round(index), is_sure=count >= _FEWEST_TO_PREDICT and deviation <= _MOST_DEVIATION)
        for index, deviation in zip(predicted.tolist(), deviations.tolist(), strict=True)
    ]
