"""Expressions in `derive` and `where`: a subset of Python, interpreted here so that no other code runs."""

import ast
import json
import math
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from sweep_tool.errors import Origin, suggest
from sweep_tool.language.values import COUNT_KEYS, Choice, Key, is_number, parse_counts, parse_number, rounded

MAX_LENGTH = 10_000  # characters of source
MAX_COST = 200_000  # operations, plus the items that they touch
MAX_BITS = 1024  # of an integer


class UnknownName(Exception):
    """A name that has no value at this point."""


class Names(Protocol):
    def lookup(self, key: Key) -> Any: ...
    def variable(self, name: str) -> str | None: ...
    def read(self, path: str) -> str: ...
    def glob(self, pattern: str) -> list[str]: ...


def size_of(value: Any, limit: int) -> int:
    """The cost of going through a value, counting shared parts each time. Gives up once past `limit`."""
    if isinstance(value, str):
        return 1 + len(value) // 16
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
    if len(range(*bounds)[: MAX_COST + 1]) > MAX_COST:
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
    if len(items) * len(separator) > 16 * MAX_COST:
        raise OverflowError
    return separator.join(map(str, items))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, min, max, len, sorted, any, all)},
    **{name: getattr(math, name) for name in ("sqrt", "log", "log2", "log10", "exp", "floor", "ceil")},
    "int": int,
    "float": float,
    "str": str,
    "sum": lambda items: sum(items),
    "round": _round,
    "range": _range,
    "zip": lambda *lists: [list(items) for items in zip(*lists, strict=True)],
    "split": lambda text, separator=None: str.split(text, separator),
    "join": _join,
    "json": lambda value: json.dumps(value, ensure_ascii=False).replace("\\u0000", "\0"),
}
_FILE_FUNCTIONS = ("read", "glob")
_OPERATORS: dict[type, Callable[..., Any]] = {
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
_SYNTAX = (
    *_OPERATORS,
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.Load, ast.Store),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.IfExp, ast.JoinedStr, ast.FormattedValue),
    *(ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.comprehension),
)
_YAML_WORDS = {"true": True, "false": False, "null": None}


_SUFFIXED = re.compile(rf"\b((?:{'|'.join(COUNT_KEYS)})\s*[<>=!]=?\s*)(\d[\d.]*[kKMBGT])\b")


def _in_full(match: re.Match[str]) -> str:
    """`tokens > 2B` may be written as the tool prints it."""
    return f"{match[1]}{parse_counts(match[2])}"


class Expression:
    """Parsed and checked once, then evaluated at each point."""

    def __init__(self, text: str, origin: Origin) -> None:
        self.text = text.strip()
        self.origin = origin
        if "${" in text:
            raise origin.error("${...} cannot be used inside an expression; write the bare name")
        if len(text) > MAX_LENGTH:
            raise origin.error(f"is longer than the limit of {MAX_LENGTH:,} characters")
        try:
            self.tree = ast.parse(f"({_SUFFIXED.sub(_in_full, self.text)}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            hint = "; here write a size as 2e9 and a name as '2B'" if re.search(r"\b\d[\d.]*[kKMBT]\b", text) else ""
            reason = getattr(error, "msg", "too deeply nested").partition(". ")[0]
            hint = hint or "; == compares" * bool(re.search(r"[^=!<>]=[^=]", text))
            raise origin.error(f"'{self.text[:200]}' is not a valid expression ({reason}){hint}") from None
        for node in ast.walk(self.tree):
            self._prepare(node)

    def _prepare(self, node: ast.AST) -> None:
        if isinstance(node, ast.BitXor):
            raise self.origin.error("^ is not a power; write **")
        if not isinstance(node, _SYNTAX) or (isinstance(node, ast.Dict) and None in node.keys):
            raise self.origin.error(f"'{self.text}' uses Python's {type(node).__name__}, which expressions do not have")
        if isinstance(node, ast.Call):
            name = node.func.id if isinstance(node.func, ast.Name) else ast.unparse(node.func)
            if name not in FUNCTIONS and name not in _FILE_FUNCTIONS:
                raise self.origin.error(f"there is no function '{name}'{suggest(name, [*FUNCTIONS, *_FILE_FUNCTIONS])}")
        if isinstance(node, ast.Constant):
            if not isinstance(node.value, str | int | float | None) or "\0" in str(node.value):
                raise self.origin.error(f"{node.value!r} is not a number or text")
            if isinstance(node.value, float) and node.value.is_integer() and node.value >= 10:
                node.value = parse_number(f"{node.value:.15e}" if node.value < 1e15 else f"{node.value:.14e}")

    def evaluate(self, names: Names) -> Any:
        try:
            return _tidy(_Evaluation(names).value(self.tree))
        except UnknownName as error:
            raise self.origin.error(str(error)) from None
        except (OverflowError, RecursionError):
            raise self.origin.error(
                f"'{self.text[:200]}' is past the limits on an expression's size and cost"
            ) from None
        except KeyError as error:
            raise self.origin.error(f"'{self.text}' asks a mapping for the key {error}, which it lacks") from None
        except (ArithmeticError, TypeError, ValueError, IndexError) as error:
            raise self.origin.error(f"'{self.text}' cannot be computed: {error}") from None


def _tidy(value: Any) -> Any:
    """Round floats to 12 digits, so that `0.1 * 3` names the same run as `0.3`."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("the result is not a finite number")
        return int(value) if value.is_integer() and abs(value) < 2**53 else rounded(value, 12)
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    if type(value) is dict:
        return {str(key): _tidy(item) for key, item in value.items()}
    return value


class _Evaluation:
    """One evaluation. Each method named after a node of Python's syntax tree gives that node's value."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.variables: dict[str, Any] = {}
        self.budget = MAX_COST

    def value(self, node: Any) -> Any:
        result = getattr(self, type(node).__name__)(node)
        self.budget -= size_of(result, self.budget) if isinstance(result, str | list | dict) else 1
        if self.budget < 0 or (isinstance(result, int) and result.bit_length() > MAX_BITS):
            raise OverflowError
        return result

    def Constant(self, node: ast.Constant) -> Any:
        return node.value

    def Name(self, node: ast.Name) -> Any:
        if node.id in self.variables:
            return self.variables[node.id]
        return _YAML_WORDS[node.id] if node.id in _YAML_WORDS else self.names.lookup((node.id,))

    def Attribute(self, node: ast.Attribute) -> Any:
        key: Key = ()
        base: ast.expr = node
        while isinstance(base, ast.Attribute):
            key, base = (base.attr, *key), base.value
        if isinstance(base, ast.Name) and base.id not in self.variables:
            return self.names.lookup((base.id, *key))  # only this value, so that siblings may depend on each other
        return self.value(node.value)[node.attr]

    def Subscript(self, node: ast.Subscript) -> Any:
        items = self.value(node.value)
        if isinstance(node.slice, ast.Slice):
            parts = (node.slice.lower, node.slice.upper, node.slice.step)
            return items[slice(*(part and self.value(part) for part in parts))]
        index = self.value(node.slice)
        if isinstance(items, dict) and index not in items:
            index = str(index)  # the keys of a YAML mapping are always text
        return items[index]

    def Slice(self, node: ast.Slice) -> Any:
        raise TypeError("a slice cannot stand in a list")

    def Call(self, node: Any) -> Any:
        arguments = [self.value(argument) for argument in node.args]
        if node.func.id in _FILE_FUNCTIONS:
            if len(arguments) != 1 or not isinstance(arguments[0], str):
                raise TypeError(f"{node.func.id}() takes one path")
            return getattr(self.names, node.func.id)(arguments[0])
        return FUNCTIONS[node.func.id](*arguments)

    def BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.value(node.left), self.value(node.right)
        if isinstance(node.op, ast.Mult) and str in (type(left), type(right)):
            raise TypeError(f"{left if isinstance(left, str) else right!r} is text, not a number")
        return _OPERATORS[type(node.op)](left, right)

    def UnaryOp(self, node: ast.UnaryOp) -> Any:
        return _OPERATORS[type(node.op)](self.value(node.operand))

    def BoolOp(self, node: ast.BoolOp) -> Any:
        for operand in node.values:
            result = self.value(operand)
            if bool(result) == isinstance(node.op, ast.Or):
                break
        return result

    def Compare(self, node: ast.Compare) -> bool:
        left = self.value(node.left)
        for comparison, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand)
            if not _OPERATORS[type(comparison)](left, right):
                return False
            left = right
        return True

    def IfExp(self, node: ast.IfExp) -> Any:
        return self.value(node.body if self.value(node.test) else node.orelse)

    def JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(self.value(part) for part in node.values)

    def FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.value(node.value)
        spec = self.value(node.format_spec) if node.format_spec else ""
        if re.search(r"\d{4}", spec):
            raise OverflowError
        if node.conversion == ord("r"):
            value = repr(value)
        elif isinstance(value, Choice) or (node.conversion != -1):
            value = str(value)
        return format(_tidy(value) if is_number(value) and not spec else value, spec)

    def List(self, node: ast.List | ast.Tuple) -> list[Any]:
        return [self.value(item) for item in node.elts]

    Tuple = List

    def Dict(self, node: ast.Dict) -> dict[Any, Any]:
        return {self.value(key): self.value(item) for key, item in zip(node.keys, node.values, strict=True)}

    def ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        return [self.value(node.elt) for _ in self.loop(node.generators)]

    GeneratorExp = ListComp

    def DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        return {self.value(node.key): self.value(node.value) for _ in self.loop(node.generators)}

    def loop(self, clauses: list[ast.comprehension]) -> Iterator[None]:
        if not clauses:
            yield
            return
        outer = self.variables
        items = self.value(clauses[0].iter)
        self.variables = dict(outer)
        for item in items:
            self.bind(clauses[0].target, item)
            if all(self.value(condition) for condition in clauses[0].ifs):
                yield from self.loop(clauses[1:])
        self.variables = outer

    def bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        elif isinstance(target, ast.Tuple):
            for name, item in zip(target.elts, value, strict=True):
                self.bind(name, item)
        else:
            raise TypeError("a comprehension assigns only to names")
