"""One dimension of a search space, and its translation to and from Optuna's distributions."""

import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

from sweep_tool.language.values import rounded
from sweep_tool.sweepfile.schema.strategies import Dimension

_TAIL = 1e-4  # of a normal distribution, on each side, that is never drawn
_MAX_COMBINATIONS = 10_000  # as many as a study may have trials


def some_value(dimension: Dimension) -> Any:
    """Return a value in a dimension without drawing one. It names studies, so it must not change."""
    if dimension.choice:
        return dimension.choice[0]
    if normal := dimension.normal or dimension.log_normal:
        mean, _ = normal
        return rounded(math.exp(mean) if dimension.log_normal else mean, 4)
    _, high = _ends(dimension)
    return rounded(high, 12) if isinstance(high, float) else high


def combinations(space: dict[str, Dimension]) -> list[dict[str, Any]]:
    """List every combination of a space's values, or none if it is continuous or has too many."""
    values: list[Sequence[Any]] = []
    for dimension in space.values():
        if dimension.choice:
            values.append(dimension.choice)
        elif dimension.whole and not dimension.step and dimension.whole[1] - dimension.whole[0] < _MAX_COMBINATIONS:
            values.append(range(dimension.whole[0], dimension.whole[1] + 1))
        else:
            return []
    if math.prod(map(len, values)) > _MAX_COMBINATIONS:
        return []
    return [dict(zip(space, each, strict=True)) for each in itertools.product(*values)]


def _ends(dimension: Dimension) -> tuple[Any, Any]:
    ends = dimension.whole or dimension.log or dimension.linear
    assert ends
    low, high = ends
    return low, high


def _label(choice: Any) -> Any:
    """Return a scalar that stands for a choice, since Optuna takes no lists or mappings."""
    return repr(choice) if isinstance(choice, list | dict) else choice


def distribution(dimension: Dimension) -> Any:
    """Return Optuna's distribution for a dimension. Optuna has no normal, so it draws that one's quantile."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if dimension.choice:
        return CategoricalDistribution(list(map(_label, dimension.choice)))
    if dimension.normal or dimension.log_normal:
        return FloatDistribution(_TAIL, 1 - _TAIL)
    if dimension.whole:
        return IntDistribution(*_ends(dimension))
    return FloatDistribution(*_ends(dimension), log=bool(dimension.log))


def from_optuna(dimension: Dimension, drawn: Any) -> Any:
    """Turn what Optuna drew into a parameter's value, rounded so that people can read and retype it."""
    if dimension.choice:
        labels = ((_label(choice), choice) for choice in dimension.choice)
        return next(choice for label, choice in labels if label == drawn and type(label) is type(drawn))
    if dimension.normal:
        drawn = NormalDist(*dimension.normal).inv_cdf(drawn)
    elif dimension.log_normal:
        drawn = math.exp(NormalDist(*dimension.log_normal).inv_cdf(drawn))
    if dimension.step:
        return rounded(round(drawn / dimension.step) * dimension.step, 12)
    if dimension.linear:
        low, high = dimension.linear
        decimals = 3 - math.floor(math.log10(high - low))
        return min(high, max(low, round(drawn, decimals)))
    return drawn if dimension.whole else rounded(drawn, 4)


def to_optuna(dimension: Dimension, value: Any) -> Any:
    """Turn a recorded value into what Optuna would have drawn. Raise ValueError if it is outside today's space."""
    if dimension.choice:
        return _label(dimension.choice[dimension.choice.index(value)])
    if not isinstance(value, int | float):
        raise ValueError(value)
    if normal := dimension.normal or dimension.log_normal:
        quantile = NormalDist(*normal).cdf(math.log(value) if dimension.log_normal else value)
        return min(1 - _TAIL, max(_TAIL, quantile))
    low, high = _ends(dimension)
    slack = max((dimension.step or 0) / 2, 1e-3 * abs(value))  # what rounding may have added
    if not low - slack <= value <= high + slack:
        raise ValueError(value)
    inside = min(high, max(low, value))
    return round(inside) if dimension.whole else float(inside)
