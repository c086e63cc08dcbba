"""What a law needs of the points that it is fitted to. Uses no NumPy, because planning loads it."""

import math
import statistics
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

MOVE_TOGETHER = 0.998  # a correlation of log N with log D above which their effects cannot be told apart
FEWEST_WITH_PRIOR = 4  # points, for a law whose prior makes up for what they leave open
_SAME_VALUE = 0.04  # in logs
_SAME_RATIO = 0.15  # in logs


class FitPoint(NamedTuple):
    size: float
    tokens: float
    precision: str


class Needs(Protocol):
    def faults(self, points: Collection[FitPoint]) -> Iterator[str]:
        """Yield each reason why the law could not be fitted to these points, which are all different."""


@dataclass(frozen=True, kw_only=True)
class SizesAndTokens:
    """For a law with a term in N and a term in D."""

    parameters: int

    def faults(self, points: Collection[FitPoint]) -> Iterator[str]:
        yield from _faults_of_two_terms(points, usable=_count_pairs(points), parameters=self.parameters)


@dataclass(frozen=True, kw_only=True)
class Precisions:
    """For a law in N and D that also tells precisions apart."""

    parameters: int
    parameters_per_precision: int = 0

    def faults(self, points: Collection[FitPoint]) -> Iterator[str]:
        precisions = len({point.precision for point in points})
        parameters = self.parameters + self.parameters_per_precision * precisions
        yield from _faults_of_two_terms(points, usable=len(points), parameters=parameters)


@dataclass(frozen=True, kw_only=True)
class Budgets:
    """For a law in compute."""

    parameters: int = 0  # those that are fitted to the points themselves

    def faults(self, points: Collection[FitPoint]) -> Iterator[str]:
        yield from _at_least_three("compute budgets", distinct([point.size * point.tokens for point in points]))
        yield from _more_points_than(self.parameters, _count_pairs(points))


class AnyPoints:
    """For a law with a prior."""

    def faults(self, points: Collection[FitPoint]) -> Iterator[str]:
        if len(points) < FEWEST_WITH_PRIOR:
            yield f"it needs {FEWEST_WITH_PRIOR} or more points, and has {len(points)}"


class TunedPoints:
    """For a law through the best setting of each point."""

    def faults(self, points: Collection[FitPoint]) -> Iterator[str]:
        yield from _at_least_three("points (N, D)", _count_pairs(points))


def distinct(values: Sequence[float]) -> int:
    """Count the different values. Those within a few percent of each other count as one."""
    return len({round(math.log(value) / _SAME_VALUE) for value in values})


def confounding(sizes: Sequence[float], tokens: Sequence[float]) -> str | None:
    """Say why the terms in N and D cannot be told apart, or return None if they can."""
    if min(len(set(sizes)), len(set(tokens))) < 2:
        return None
    ratios = [math.log(d / n) for n, d in zip(sizes, tokens, strict=True)]
    if max(ratios) - min(ratios) < _SAME_RATIO:
        return (
            f"D/N is constant at about {math.exp(statistics.fmean(ratios)):.3g}, which does not identify the law: "
            "the terms in N and D can swap, and predictions at another ratio are arbitrary; vary the ratio"
        )
    if abs(statistics.correlation(list(map(math.log, sizes)), list(map(math.log, tokens)))) > MOVE_TOGETHER:
        return "N and D move together, which does not identify the law; vary them separately"
    return None


def _faults_of_two_terms(points: Collection[FitPoint], *, usable: int, parameters: int) -> Iterator[str]:
    sizes = [point.size for point in points]
    tokens = [point.tokens for point in points]
    yield from _at_least_three("model sizes", distinct(sizes))
    yield from _at_least_three("token budgets", distinct(tokens))
    yield from _more_points_than(parameters, usable)
    if fault := confounding(sizes, tokens):
        yield fault


def _count_pairs(points: Collection[FitPoint]) -> int:
    return len({(point.size, point.tokens) for point in points})


def _at_least_three(noun: str, count: int) -> Iterator[str]:
    if count < 3:
        yield f"it needs 3 or more {noun}, and has {count}"


def _more_points_than(parameters: int, count: int) -> Iterator[str]:
    if count <= parameters:
        yield f"it needs more points than its {parameters} parameters, and has {count}"
