"""The laws that have a name. To add one, write a `Law` in `model/` and give it a line in `LAWS`.

Planning reads this file and must stay quick. So a law's code, which needs NumPy, is imported only when it is used.
"""

import math
import pkgutil
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from sweep_tool.errors import suggest
from sweep_tool.laws.options import split_names
from sweep_tool.roles import Role, Roles

# What a law needs of the points that it is fitted to. Uses no NumPy, because planning loads it.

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


# The main part.

_GENERAL = "model.general:GeneralLaw"


@dataclass(frozen=True)
class NamedLaw:
    location: str  # of its class, as module:Class. That is a `Law`, or an `Answers` if it predicts no loss.
    needs: Needs  # what a sweep must hold for the law to be fitted
    has_arms: bool = False  # whether it tells precisions or what is compared apart, and so takes `by` and `reference`

    def load(self) -> type[Any]:
        return pkgutil.resolve_name(f"sweep_tool.laws.{self.location}")


LAWS = {
    "chinchilla": NamedLaw("model.classical:Chinchilla", SizesAndTokens(parameters=5)),
    "tied": NamedLaw("model.classical:Tied", SizesAndTokens(parameters=4)),
    "outer": NamedLaw("model.classical:Outer", SizesAndTokens(parameters=6)),
    "power": NamedLaw("model.classical:Power", Budgets(parameters=3)),
    "precision": NamedLaw(
        "model.classical:PrecisionLaw", Precisions(parameters=4, parameters_per_precision=1), has_arms=True
    ),
    "precision-smooth": NamedLaw("model.classical:PrecisionSmooth", Precisions(parameters=7), has_arms=True),
    "regularised": NamedLaw(_GENERAL, AnyPoints()),
    "regularised-precision": NamedLaw(_GENERAL, AnyPoints(), has_arms=True),
    "regularised-recipes": NamedLaw(_GENERAL, AnyPoints(), has_arms=True),
    "isoflop": NamedLaw("answers.isoflop:IsoFlop", Budgets()),
    "hyperparameters": NamedLaw("answers.best_rates:Hyperparameters", TunedPoints()),
}
AUTO = "auto"  # the default. It asks for the law that predicts best, which is one of these:
AUTO_OVER_SIZE_AND_TOKENS = "regularised"
AUTO_IF_PRECISION_VARIES = "regularised-precision"
AUTO_IF_ARMS_ARE_COMPARED = "regularised-recipes"
AUTO_OVER_COMPUTE_ALONE = "power"
TUNING = "hyperparameters"  # the law that adds a learning rate and a batch size to another's allocation
NAMES = (*LAWS, AUTO)


def takes_variables(law: str | None) -> bool:
    return law in (None, AUTO) or (law in LAWS and LAWS[law].location == _GENERAL)


# What can be told of a fit before any run is trained. Uses no NumPy, because planning loads it.

CONFIRMATION = "confirmation"  # the column that marks a run which tests a prediction, and so is never fitted


def unknown_law(text: str) -> str | None:
    """Return a message if the text looks like a name and no law has it. Any other text is taken for a formula."""
    looks_like_name = text.replace("-", "").isalnum()
    if looks_like_name and text not in NAMES:
        return f"there is no law '{text}'{suggest(text, NAMES)}"
    return None


def faults(points: Sequence[Mapping[str, object]], law: str | None, roles: Roles) -> list[str]:
    """List the reasons why the law could not be fitted even if every point finished."""
    entry = LAWS.get(law or AUTO)
    if entry is None:  # what a formula or `auto` needs is not known in advance
        return []
    sized = set()
    for params in points:
        size, tokens = roles.amount(Role.SIZE, params), roles.amount(Role.TOKENS, params)
        if size and tokens:
            precision = str([params.get(name) for name in split_names(roles.name(Role.PRECISION))])
            sized.add(FitPoint(size, tokens, precision))
    return list(entry.needs.faults(sized)) if sized else []
