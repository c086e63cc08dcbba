"""A run's size N, its tokens D and its compute C. Any two give the third, and only this file works it out."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sweep_tool.laws.estimate import Array

SIZES = ("N", "D", "C")
ARGUMENT_OF_ROLE = {"N": "n_params", "D": "tokens", "C": "flops"}  # what questions and answers call each

_FIRST_GUESS = 20.0  # in logs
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
    from scipy.optimize import newton

    def miss(log_input: Array) -> Array:
        return np.log(function(np.exp(log_input)) / wanted)

    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the values for which there is no answer
        shape = np.shape(miss(np.array(_FIRST_GUESS)))
        # One more copy of each problem, since scipy takes a single one for a scalar and then raises where it fails.
        starts = np.full((2, *shape), _FIRST_GUESS)
        try:
            found = newton(miss, starts, tol=_CLOSE, maxiter=_MAX_STEPS)[0]
        except RuntimeError:  # no value has an answer
            return np.full(shape, np.nan)
        return np.where(np.abs(miss(found)) <= 100 * _CLOSE, np.exp(found), np.nan)
