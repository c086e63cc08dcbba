"""The slopes of a law's function, by reverse-mode differentiation, so that a law need only write the function.

Every operation works row by row. So one pass backwards gives the slope of each row in each parameter. JAX and torch
could do the same, but each takes longer to import than a fit takes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sweep_tool.laws.estimate import Array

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
