"""A user's own law: arithmetic over columns and named parameters. No other code runs."""

import ast
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.law import Params
from sweep_tool.laws.solver import Array, Objective

MAX_LENGTH = 2000

_FUNCTIONS: dict[str, Any] = {"exp": np.exp, "log": np.log, "log2": np.log2, "log10": np.log10, "sqrt": np.sqrt}
_FUNCTIONS |= {"abs": np.abs, "tanh": np.tanh, "min": np.minimum, "max": np.maximum}
_OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power}

Compiled = Callable[[dict[str, Any]], Any]


def _compile(node: ast.expr, names: list[str]) -> Compiled:
    match node:
        case ast.Constant(int() | float() as number):
            value = float(number)
            return lambda _: value
        case ast.Name() | ast.Attribute():
            names.append(name := ast.unparse(node))
            return lambda values: values[name]
        case ast.UnaryOp(ast.USub(), operand):
            function, operands = np.negative, [operand]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            function, operands = _OPERATORS[type(operator)], [left, right]  # type: ignore[assignment]
        case ast.Call(ast.Name(called), operands, []) if (
            called in _FUNCTIONS and len(operands) == _FUNCTIONS[called].nin
        ):
            function = _FUNCTIONS[called]
        case _:
            raise SweepError(f"a law cannot hold '{ast.unparse(node)}'; it has + - * / ** and {', '.join(_FUNCTIONS)}")
    parts = [_compile(operand, names) for operand in operands]
    return lambda values: function(*(part(values) for part in parts))


def _parse(text: str, names: list[str]) -> Compiled:
    if len(text) > MAX_LENGTH:
        raise SweepError(f"a formula is longer than the limit of {MAX_LENGTH} characters")
    try:
        return _compile(ast.parse(f"({text.replace('^', '**')})", mode="eval").body, names)
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        raise SweepError(f"'{text}' is not a valid formula") from None


class Formula:
    """`params` gives each name a range `[low, high]` to fit it in, a number, or a formula of earlier names."""

    name = "formula"

    def __init__(self, formula: str, params: Mapping[str, Any]) -> None:
        self.formula = formula
        self.ranges: dict[str, tuple[float, float]] = {}
        self.definitions: dict[str, Compiled] = {}
        used: list[str] = []
        for name, value in params.items():
            if isinstance(value, str | int | float):
                before = len(used)
                self.definitions[name] = _parse(str(value), used)
                for later in used[before:]:
                    if isinstance(params.get(later), str | int | float) and later not in list(self.definitions)[:-1]:
                        raise SweepError(f"{name} uses {later}, so must come after it")
            elif _is_range(value):
                self.ranges[name] = float(value[0]), float(value[1])
            else:
                raise SweepError(f"{name} must be a range [low, high], a number or a formula, not {value!r}")
        self.result = _parse(formula, used)
        if unused := [name for name in self.ranges if name not in used]:
            raise SweepError(f"the formula does not use {unused[0]}{suggest(unused[0], set(used) - set(params))}")
        self.inputs = tuple(dict.fromkeys(name for name in used if name not in params))

    def check_inputs(self, columns: list[str]) -> None:
        unknown = [name for name in self.inputs if name not in (*columns, "N", "D", "C")]
        if unknown or not self.ranges or not self.inputs:
            what = (
                f"{', '.join(unknown)}: neither a column nor a parameter"
                if unknown
                else "a law needs columns and parameters"
            )
            raise SweepError(
                f"{what}; give each parameter a range, as in --param alpha=0:2 or params: {{alpha: [0, 2]}}"
            )

    def predict(self, params: Params, rows: Mapping[str, Any] | pd.DataFrame) -> Array:
        values = {name: np.asarray(rows[name], float)[None] for name in self.inputs}
        values |= {name: np.asarray(value, float)[:, None] for name, value in params.items()}
        with np.errstate(all="ignore"):
            for name, definition in self.definitions.items():
                values[name] = definition(values)
            return self.result(values)

    def on(self, rows: pd.DataFrame) -> "_OnRows":
        return _OnRows(self, {name: rows[name].to_numpy(float) for name in self.inputs})


def _is_range(value: Any) -> bool:
    numbers = isinstance(value, list | tuple) and all(
        isinstance(end, int | float) and math.isfinite(end) for end in value
    )
    return numbers and len(value) == 2 and value[0] < value[1]


class _OnRows:
    """A parameter with a wide, positive range is solved for by its log."""

    def __init__(self, law: Formula, rows: dict[str, Array]) -> None:
        self.law = law
        self.rows = rows
        self.names = list(law.ranges)
        low, high = np.array(list(law.ranges.values())).T
        self.by_log = (low > 0) & (high >= 50 * low)
        self.low, self.high = (np.where(self.by_log, np.log(np.where(self.by_log, end, 1)), end) for end in (low, high))

    def params(self, theta: Array) -> Params:
        return {
            name: np.exp(column) if log else column
            for name, column, log in zip(self.names, theta.T, self.by_log, strict=True)
        }

    def values(self, theta: Array) -> Array:
        return self.law.predict(self.params(theta), self.rows)

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        values = self.values(theta)
        steps = 1e-7 * np.maximum(np.abs(theta), np.minimum(1, self.high - self.low))
        slopes = [
            (self.values(theta + steps * axis) - values) / (steps @ axis)[:, None] for axis in np.eye(len(self.names))
        ]
        return values, np.stack(slopes, 1)

    def starts(self, loss: Array, objective: Objective) -> Array:
        """The best of many random points, and some of the rest, which may lie in other valleys."""
        shares = np.random.default_rng(0).random((max(64, min(2048, 2_000_000 // len(loss))), len(self.names)))
        theta = self.low + (self.high - self.low) * shares
        with np.errstate(all="ignore"):
            order = np.argsort(objective.total(self.values(theta), loss))
        return theta[np.concatenate([order[:16], order[16 : len(order) // 2 : len(order) // 64]])]
