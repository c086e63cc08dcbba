"""Finding the lowest point of many functions at once, one dimension at a time."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.inputs import Coordinate

Point = Mapping[str, Array]  # a coordinate in each dimension, with a row for each function
Function = Callable[[Point], Array]  # takes coordinates that broadcast to (count, tries), and returns that shape

_WIDE_ROUNDS = 2  # look over a dimension's whole range; the later rounds look near the best so far
_MAX_ROUNDS = 30
_NEARBY = np.linspace(-1, 1, 9)
_NEARBY_SHARE = 1 / 20  # of the range
_SETTLED = 1e-4  # a move, as a share of the range


def lowest(function: Function, dimensions: Sequence[Coordinate], count: int) -> Point:
    point = {each.key: np.full((count, 1), (each.low + each.high) / 2) for each in dimensions}
    is_one_fine_grid = len(dimensions) == 1 and dimensions[0].steps > 100
    for round_number in range(1 if is_one_fine_grid else _MAX_ROUNDS):
        largest_move = 0.0
        for key, low, high, steps in (each for each in dimensions if each.high > each.low):
            if round_number < _WIDE_ROUNDS:
                tries = np.linspace(low, high, steps)[None]
            else:
                reach = (high - low) * min(_NEARBY_SHARE, 4 / steps)
                tries = np.clip(point[key], low + reach, high - reach) + reach * _NEARBY
            values = np.broadcast_to(function({**point, key: tries}), (count, tries.shape[1]))
            best = _refined(np.broadcast_to(tries, values.shape), values, point[key])
            largest_move = max(largest_move, np.abs(best - point[key]).max() / (high - low))
            point[key] = best
        if round_number >= _WIDE_ROUNDS and largest_move < _SETTLED:
            break
    return point


def _refined(tries: Array, values: Array, before: Array) -> Array:
    """Return each row's best try, moved to the bottom of a parabola through its neighbours if it has two."""
    values = np.nan_to_num(values, nan=np.inf, posinf=np.inf)
    best = values.argmin(axis=1)[:, None]
    inner = np.clip(best, 1, values.shape[1] - 2)
    left, middle, right = (np.take_along_axis(values, inner + offset, axis=1) for offset in (-1, 0, 1))
    with np.errstate(all="ignore"):
        shift = np.clip((left - right) / (2 * np.maximum(left - 2 * middle + right, 1e-300)), -1, 1)
    shift = np.where((best == inner) & np.isfinite(left + right), shift, 0.0)
    found = np.take_along_axis(tries, best, axis=1) + shift * (tries[:, 1:2] - tries[:, :1])
    return np.where(np.isfinite(values.min(axis=1, keepdims=True)), found, before)


def closer(function: Function, dimensions: Sequence[Coordinate], point: Point) -> Point:
    """Close in on a lowest point that lies at a kink, where a parabola misplaces it."""
    point = dict(point)
    for share in _NEARBY_SHARE / 4.0 ** np.arange(7):
        for key, low, high, _ in dimensions:
            tries = np.clip(point[key] + (high - low) * share * _NEARBY, low, high)
            values = np.nan_to_num(np.broadcast_to(function({**point, key: tries}), tries.shape), nan=np.inf)
            point[key] = np.take_along_axis(tries, values.argmin(axis=1)[:, None], axis=1)
    return point
