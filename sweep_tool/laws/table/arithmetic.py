"""Arithmetic over named arrays, as users write it in a formula. No other code runs."""

import ast
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from sweep_tool.errors import SweepError
from sweep_tool.laws.estimate import Array

MAX_LENGTH = 2000

_FUNCTIONS: dict[str, np.ufunc] = {
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "tanh": np.tanh,
    "min": np.minimum,
    "max": np.maximum,
}
_OPERATORS: dict[type[ast.operator], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}


class Arithmetic(NamedTuple):
    evaluate: Callable[[Mapping[str, Array]], Array]
    names: list[str]  # those that it reads, from left to right


def parse(text: str) -> Arithmetic:
    """Compile a formula, in which `^` also stands for a power."""
    if len(text) > MAX_LENGTH:
        raise SweepError(f"a formula is longer than the limit of {MAX_LENGTH} characters")
    try:
        return _compile(ast.parse(f"({text.replace('^', '**')})", mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        raise SweepError(f"'{text}' is not a valid formula") from None


def _compile(node: ast.expr) -> Arithmetic:
    function: np.ufunc
    match node:
        case ast.Constant(int() | float() as number):
            constant = np.array(float(number))
            return Arithmetic(lambda _: constant, names=[])
        case ast.Name() | ast.Attribute():
            name = ast.unparse(node)
            return Arithmetic(lambda values: values[name], names=[name])
        case ast.UnaryOp(ast.USub(), operand):
            function, operands = np.negative, [operand]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            function, operands = _OPERATORS[type(operator)], [left, right]
        case ast.Call(ast.Name(called), operands, []) if (
            called in _FUNCTIONS and len(operands) == _FUNCTIONS[called].nin
        ):
            function = _FUNCTIONS[called]
        case _:
            raise SweepError(f"a law cannot hold '{ast.unparse(node)}'; it has + - * / ** and {', '.join(_FUNCTIONS)}")
    parts = [_compile(operand) for operand in operands]
    return Arithmetic(
        lambda values: function(*(part.evaluate(values) for part in parts)),
        names=[name for part in parts for name in part.names],
    )
