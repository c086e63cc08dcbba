"""The functions and operators that expressions have, and limits that keep a mistake from using up the machine."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from sweep_tool.spec.language.values import marked_json

MAX_LENGTH = 10_000  # characters of source
MAX_COST = 200_000  # operations, plus the items that they touch
MAX_BITS = 1024  # of an integer
CHARACTERS_PER_COST = 16  # text this long costs as much as one item


def size_of(value: Any, limit: int) -> int:
    """Return the cost of going through a value, counting shared parts each time. Stop once past `limit`."""
    if isinstance(value, str):
        return 1 + len(value) // CHARACTERS_PER_COST
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return 1
    total = 1
    for item in value:
        total += size_of(item, limit - total)
        if total > limit:
            break
    return total


def _range(*bounds: int) -> list[int]:
    if len(range(*bounds)[: MAX_COST + 1]) > MAX_COST:  # sliced, since len() itself can overflow
        raise OverflowError
    return list(range(*bounds))


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and (abs(base).bit_length() - 1) * exponent > MAX_BITS:
        raise OverflowError
    result = base**exponent
    if isinstance(result, complex):
        raise ValueError("a negative number has no fractional power")
    return result


def _multiply(left: Any, right: Any) -> Any:
    for items, times in ((left, right), (right, left)):
        if isinstance(items, str | list) and isinstance(times, int) and len(items) * times > MAX_COST:
            raise OverflowError
    return left * right


def _modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError("% does not format text; use an f-string")
    return left % right


def _round(number: Any, digits: int | None = None) -> Any:
    if digits is not None and abs(digits) > 300:
        raise OverflowError
    return round(number, digits)


def _join(items: list[Any], separator: str = " ") -> str:
    if len(items) * len(separator) > CHARACTERS_PER_COST * MAX_COST:
        raise OverflowError
    return separator.join(map(str, items))


class DeclaredFloat(float):
    """The result of `float(x)`. If an expression ends with one, it stays a float even if it is whole."""


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, min, max, len, sorted, any, all)},
    **{name: getattr(math, name) for name in ("sqrt", "log", "log2", "log10", "exp", "floor", "ceil")},
    "int": int,
    "float": DeclaredFloat,
    "str": str,
    "sum": lambda items: sum(items),
    "round": _round,
    "range": _range,
    "zip": lambda *lists: [list(items) for items in zip(*lists, strict=True)],
    "split": lambda text, separator=None: str.split(text, separator),
    "join": _join,
    "json": lambda value: marked_json(value, ensure_ascii=False),
}
FILE_FUNCTIONS = ("read", "glob")  # each is the method of `Names` with that name
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _modulo,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
