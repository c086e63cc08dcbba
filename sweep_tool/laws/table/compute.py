"""A run's size N, its tokens D and its compute C. Any two give the third, and only this file works it out."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sweep_tool.laws.estimate import Array

SIZES = ("N", "D", "C")
ARGUMENT_OF_ROLE = {"N": "n_params", "D": "tokens", "C": "flops"}  # what questions and answers call each

_MAX_STEPS = 40
_CLOSE = 1e-10  # in logs


def third_size(sizes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the one of N, D and C that is lacking, by C = 6 N D. Return nothing unless just one is."""
    match [role for role in SIZES if role not in sizes]:
        case ["C"]:
            return {"C": 6 * sizes["N"] * sizes["D"]}
        case ["D"]:
            return {"D": sizes["C"] / (6 * sizes["N"])}
        case ["N"]:
            return {"N": sizes["C"] / (6 * sizes["D"])}
    return {}


def inverse(function: Callable[[Array], Array], wanted: Array) -> Array:
    """Find where a positive, rising function takes the wanted values, by the secant method in logs.

    The answer is NaN where there is none.
    """

    def miss(log_input: Array) -> Array:
        return np.log(function(np.exp(log_input)) / wanted)

    with np.errstate(all="ignore"):
        before, now = np.array(20.0), np.array(25.0)
        miss_before, miss_now = miss(before), miss(now)
        for _ in range(_MAX_STEPS):
            is_open = np.abs(miss_now) > _CLOSE
            if not is_open.any():
                break
            step = np.where(is_open, miss_now * (now - before) / (miss_now - miss_before), 0.0)
            before, miss_before, now = now, miss_now, now - np.clip(step, -20, 20)
            miss_now = miss(now)
        return np.where(np.abs(miss_now) <= _CLOSE, np.exp(now), np.nan)
