"""Damped Gauss-Newton on many starts, or many bootstrap samples, at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from sweep_tool.laws.estimate import Array
from sweep_tool.laws.method import Objective

# The slopes of a law's function, by reverse-mode differentiation, so that a law need only write the function.
#
# Every operation works row by row. So one pass backwards gives the slope of each row in each parameter. JAX and torch
# could do the same, but each takes longer to import than a fit takes.

_ONE = 1.0

# For each operation, its slope in each operand, given its result and its operands.
_RULES: dict[np.ufunc, tuple[Callable[..., Any], ...]] = {
    np.add: (lambda out, x, y: _ONE, lambda out, x, y: _ONE),
    np.subtract: (lambda out, x, y: _ONE, lambda out, x, y: -1.0),
    np.multiply: (lambda out, x, y: y, lambda out, x, y: x),
    np.divide: (lambda out, x, y: 1 / y, lambda out, x, y: -out / y),
    np.power: (lambda out, x, y: y * x ** (y - 1), lambda out, x, y: out * np.log(np.where(x == 0, 1, x))),
    np.minimum: (lambda out, x, y: 1.0 * (x <= y), lambda out, x, y: 1.0 * (x > y)),
    np.maximum: (lambda out, x, y: 1.0 * (x >= y), lambda out, x, y: 1.0 * (x < y)),
    np.negative: (lambda out, x: -1.0,),
    np.absolute: (lambda out, x: np.sign(x),),
    np.exp: (lambda out, x: out,),
    np.expm1: (lambda out, x: out + 1,),
    np.log: (lambda out, x: 1 / x,),
    np.log2: (lambda out, x: 1 / (x * np.log(2)),),
    np.log10: (lambda out, x: 1 / (x * np.log(10)),),
    np.sqrt: (lambda out, x: 0.5 / np.where(x == 0, np.inf, out),),
    np.tanh: (lambda out, x: 1 - out**2,),
}


class _Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that remembers what it was made from."""

    def __init__(self, value: Array, tape: list["_Traced"], operands: Sequence[tuple["_Traced", Any]] = ()) -> None:
        self.value, self.shape = value, value.shape
        self.operands = operands  # each with this array's slope in it
        self.slope: Any = None  # of the function's result in this array
        self.tape = tape
        tape.append(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "_Traced":
        values = [each.value if isinstance(each, _Traced) else each for each in operands]
        result = ufunc(*values)
        traced = [
            (each, rule(result, *values))
            for each, rule in zip(operands, _RULES[ufunc], strict=True)
            if isinstance(each, _Traced)
        ]
        return _Traced(result, self.tape, traced)


def with_slopes(function: Callable[[list[Any]], Any], theta: Array, rows: int) -> tuple[Array, Array]:
    """Call a function with each column of theta. Return its values, and its slopes as (sets, parameters, rows)."""
    tape: list[_Traced] = []
    columns = [_Traced(column[:, None], tape) for column in theta.T]
    result = function(list(columns))
    result.slope = _ONE
    while tape:
        last = tape.pop()
        if last.slope is None:
            continue
        for operand, local in last.operands:
            share = last.slope if local is _ONE else last.slope * local
            operand.slope = share if operand.slope is None else operand.slope + share
    slopes = np.zeros((*theta.shape, rows))
    for index, column in enumerate(columns):
        if column.slope is not None:
            slopes[:, index] = column.slope
    return np.broadcast_to(result.value, (len(theta), rows)), slopes


# The main part.

_CELLS = 250_000  # of Jacobians in one batch, so that it stays in the cache


class Differentiable(Protocol):
    """A law on fixed rows. Each row of `theta` is one set of parameters, on the scale on which they are solved for."""

    low: Array  # the bounds of each column of theta
    high: Array

    def values(self, theta: Array) -> Array:
        """Return the loss, in the shape (sets, rows)."""

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        """Return the values, and their derivatives in the shape (sets, parameters, rows)."""


def _residuals(objective: Objective, predicted: Array, loss: Array) -> Array:
    return predicted - loss if objective.kind == "squares" else np.log(predicted / loss)


def total(objective: Objective, predicted: Array, loss: Array, weights: Array | float = 1.0) -> Array:
    """Return the objective of each set of predictions, which is infinite if any cannot be scored."""
    size = np.abs(_residuals(objective, predicted, loss))
    inner = np.minimum(size, objective.delta) if objective.kind == "huber" else size
    totals = (weights * inner * (size - inner / 2)).sum(-1)
    return np.where(np.isfinite(totals), totals, np.inf)


class Solutions(NamedTuple):
    theta: Array  # the optimum reached from each start
    totals: Array  # the objective of each


def solve(
    model: Differentiable,
    objective: Objective,
    starts: Array,
    loss: Array,
    *,
    weights: Array | float = 1.0,
    tolerance: float = 1e-10,
) -> Solutions:
    """Descend from each start to an optimum. `loss` and `weights` may have a row for each start."""
    sets, parameters = starts.shape
    rows = loss.shape[-1]
    loss, weights = np.broadcast_to(loss, (sets, rows)), np.broadcast_to(weights, (sets, rows))
    size = max(1, _CELLS // (rows * parameters))
    batches = [slice(first, first + size) for first in range(0, sets, size)]
    with np.errstate(all="ignore"):
        parts = [_descend(model, objective, starts[batch], loss[batch], weights[batch], tolerance) for batch in batches]
    return Solutions(np.concatenate([part.theta for part in parts]), np.concatenate([part.totals for part in parts]))


def _descend(
    model: Differentiable, objective: Objective, starts: Array, loss: Array, weights: Array, tolerance: float
) -> Solutions:
    """Step every start until its gains are slight twice in a row, or no step helps however damped."""
    theta = np.clip(starts, model.low, model.high)
    totals = total(objective, model.values(theta), loss, weights)
    damping = np.full(len(theta), 0.3)
    calm = np.zeros(len(theta), int)  # steps that changed next to nothing, since the last real gain
    going = np.flatnonzero(np.isfinite(totals))  # the sets that have not converged
    max_steps = int(-40 * np.log10(tolerance))
    for _ in range(max_steps):
        if not going.size:
            break
        step = _step(model, objective, theta[going], loss[going], weights[going], damping[going])
        tried = np.clip(theta[going] + step, model.low, model.high)
        gain = totals[going] - total(objective, model.values(tried), loss[going], weights[going])
        better = gain > 0
        slight = np.abs(gain) <= tolerance * totals[going] + 1e-28
        theta[going[better]] = tried[better]
        totals[going[better]] -= gain[better]
        damping[going] = np.maximum(damping[going] * np.where(better, 0.25, 5.0), 1e-9)
        calm[going[slight]] += 1
        calm[going[better & ~slight]] = 0
        going = going[(calm[going] < 2) & (damping[going] < 1e7)]
    return Solutions(theta, total(objective, model.values(theta), loss, weights))


def _step(
    model: Differentiable, objective: Objective, theta: Array, loss: Array, weights: Array, damping: Array
) -> Array:
    """Return one damped Gauss-Newton step for each set of parameters."""
    predicted, slopes = model.with_slopes(theta)
    residuals = _residuals(objective, predicted, loss)
    scale = 1.0 if objective.kind == "squares" else 1 / predicted  # the slope of a residual in the prediction
    pull, curvature = weights, weights
    if objective.kind == "huber":
        # Beyond delta a row has no curvature. Reweighted least squares lends it some, which is safe but slow, so
        # that loan shrinks with the damping and the method turns into Newton's as it closes in.
        share = np.minimum(1.0, objective.delta / np.abs(residuals))
        pull = weights * share
        curvature = pull * np.where(share < 1, np.minimum(damping, 1.0)[:, None], 1.0)
    gradient = (slopes @ (pull * residuals * scale)[..., None])[..., 0]
    hessian = (slopes * (curvature * scale**2)[:, None]) @ slopes.transpose(0, 2, 1)
    # A parameter that is pushed against its bound stays there, and the others move without it.
    pinned = ((theta <= model.low) & (gradient > 0)) | ((theta >= model.high) & (gradient < 0))
    gradient = np.nan_to_num(np.where(pinned, 0.0, gradient))
    hessian = np.nan_to_num(np.where(pinned[:, None] | pinned[..., None], 0.0, hessian), posinf=0, neginf=0)
    diagonal = np.einsum("spp->sp", hessian)  # a view, so adding to it damps the Hessian
    ridge = 1e-3 * damping**2 + 1e-12
    diagonal += ridge[:, None] * (diagonal + 1e-6 * diagonal.max(1, keepdims=True)) + 1e-200
    return -np.linalg.solve(hessian, gradient[..., None])[..., 0]
