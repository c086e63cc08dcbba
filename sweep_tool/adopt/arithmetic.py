"""Working out the whole-number arithmetic that a draft has taken over from a script."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from sweep_tool.adopt.draft import Draft

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def evaluate(expression: str, draft: Draft, point: Mapping[str, Any]) -> int | None:
    """Names that the point lacks have their example values. Return None if some name is no whole number."""

    def value_of(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name) if name in draft.arithmetic:
                return value_of(ast.parse(draft.derive[name], mode="eval").body)
            case ast.Name(name):
                return int(str(point[name]) if name in point else draft.examples[name])
            case ast.BinOp(left, kind, right):
                return _OPERATORS[type(kind)](value_of(left), value_of(right))
        raise ValueError(expression)

    try:
        return value_of(ast.parse(expression, mode="eval").body)
    except (KeyError, ValueError, SyntaxError, ZeroDivisionError, RecursionError):
        return None
