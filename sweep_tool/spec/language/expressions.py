"""Expressions in `derive` and `where`: a subset of Python, interpreted here so that no other code runs."""

import ast
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from sweep_tool.errors import Origin, SweepError, suggest
from sweep_tool.roles import COUNT_KEYS
from sweep_tool.spec.language.functions import (
    FILE_FUNCTIONS,
    FUNCTIONS,
    MAX_BITS,
    MAX_COST,
    MAX_LENGTH,
    OPERATORS,
    DeclaredFloat,
    size_of,
)
from sweep_tool.spec.language.values import (
    YAML_WORDS,
    Key,
    PickedFile,
    as_float,
    as_integers,
    is_exact_integer,
    is_number,
    parse_counts,
    parse_number,
    rounded,
)

# What expressions and references may ask of the point, or the row, at which they are evaluated.


class UnknownName(Exception):
    """A name that cannot be looked up. The expression or reference that used it adds where it was written."""

    def at(self, origin: Origin) -> SweepError:
        return origin.error(str(self))


class UnsetName(UnknownName):
    """A name that could be a parameter, but that nothing sets at this point."""

    def at(self, origin: Origin) -> SweepError:
        return origin.no_value_error(str(self))


class Names(Protocol):
    def lookup(self, key: Key) -> Any:
        """Return the value under a key, or raise UnknownName."""

    def variable(self, name: str) -> str | None:
        """Return an environment variable, or None if it is not set."""

    def read(self, path: str) -> str:
        """Return a file's text, or raise ValueError."""

    def glob(self, pattern: str) -> list[str]:
        """Return the paths that match, or raise ValueError."""


# The main part.

_SYNTAX = (
    *OPERATORS,
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.Load, ast.Store),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.IfExp, ast.JoinedStr, ast.FormattedValue),
    *(ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.comprehension),
)
_SUFFIXED_COMPARISON = re.compile(rf"\b((?:{'|'.join(COUNT_KEYS)})\s*[<>=!]=?\s*)(\d[\d.]*[kKMBGT])\b")
_NO_CONVERSION = -1  # how `ast` marks a field of an f-string that has no !r, !s or !a


class Expression:
    """An expression that is parsed and checked once, then evaluated at each point."""

    def __init__(self, text: str, origin: Origin) -> None:
        self.text = text.strip()
        self.origin = origin
        if "${" in text:
            raise origin.error("${...} cannot be used inside an expression; write the bare name")
        if len(text) > MAX_LENGTH:
            raise origin.error(f"is longer than the limit of {MAX_LENGTH:,} characters")
        try:
            # The brackets let it span several lines, and the line end closes a trailing comment.
            self.tree = ast.parse(f"({_expand_suffixes(self.text)}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason, _, _ = getattr(error, "msg", "too deeply nested").partition(". ")
            hint = _syntax_hint(text)
            raise origin.error(f"'{self.text[:200]}' is not a valid expression ({reason}){hint}") from None
        for node in ast.walk(self.tree):
            self._check(node)
            if isinstance(node, ast.Constant) and isinstance(node.value, float):
                node.value = _as_in_yaml(node.value)

    def _check(self, node: ast.AST) -> None:
        """Refuse the parts of Python that expressions do not have."""
        if isinstance(node, ast.BitXor):
            raise self.origin.error("^ is not a power; write **")
        unpacks_a_mapping = isinstance(node, ast.Dict) and None in node.keys
        if not isinstance(node, _SYNTAX) or unpacks_a_mapping:
            raise self.origin.error(f"'{self.text}' uses Python's {type(node).__name__}, which expressions do not have")
        if isinstance(node, ast.Call):
            name = node.func.id if isinstance(node.func, ast.Name) else ast.unparse(node.func)
            if name not in FUNCTIONS and name not in FILE_FUNCTIONS:
                raise self.origin.error(f"there is no function '{name}'{suggest(name, [*FUNCTIONS, *FILE_FUNCTIONS])}")
        if isinstance(node, ast.Constant) and (
            not isinstance(node.value, str | int | float | None) or "\0" in str(node.value)
        ):
            raise self.origin.error(f"{node.value!r} is not a number or text")

    def evaluate(self, names: Names) -> Any:
        try:
            return _tidy(_Evaluation(names).value(self.tree))
        except UnknownName as error:
            raise error.at(self.origin) from None
        except (OverflowError, RecursionError):
            raise self.origin.error(
                f"'{self.text[:200]}' is past the limits on an expression's size and cost"
            ) from None
        except KeyError as error:
            raise self.origin.error(f"'{self.text}' asks a mapping for the key {error}, which it lacks") from None
        except (ArithmeticError, TypeError, ValueError, IndexError) as error:
            raise self.origin.error(f"'{self.text}' cannot be computed: {error}") from None


def _expand_suffixes(text: str) -> str:
    """Write the count in `tokens > 2B` in full, so that users may write counts as the tool prints them."""

    def in_full(match: re.Match[str]) -> str:
        comparison, count = match.groups()
        return f"{comparison}{parse_counts(count)}"

    return _SUFFIXED_COMPARISON.sub(in_full, text)


def _syntax_hint(text: str) -> str:
    """Return the remedy for a common mistake in text that does not parse, or else nothing."""
    if re.search(r"\b\d[\d.]*[kKMBT]\b", text):
        return "; here write a size as 2e9 and a name as '2B'"
    if re.search(r"[^=!<>]=[^=]", text):
        return "; == compares"
    return ""


def _as_in_yaml(number: float) -> int | float | None:
    """Make a literal such as `2e9` an integer, as it is elsewhere in a sweep file."""
    if not number.is_integer() or number < 10:
        return number
    # Through decimal text, so that 1e23 is a power of ten and not the float nearest to it.
    return parse_number(f"{number:.15e}" if number < 1e15 else f"{number:.14e}")


def _tidy(value: Any) -> Any:
    """Round floats to 12 digits, so that `0.1 * 3` names the same run as `0.3`."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("the result is not a finite number")
        tidy = int(value) if is_exact_integer(value) else rounded(value, 12)
        return as_float(tidy) if isinstance(value, DeclaredFloat) else tidy
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    if type(value) is dict:  # a Choice is left whole, to keep its name
        return {str(key): _tidy(item) for key, item in value.items()}
    return value


class _Evaluation:
    """One evaluation. Each method named after a node of Python's syntax tree gives that node's value."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.variables: dict[str, Any] = {}  # of the enclosing comprehensions
        self.budget = MAX_COST

    def value(self, node: Any) -> Any:
        """Evaluate a node, and charge its result to the budget."""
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
        if node.id in YAML_WORDS:
            return YAML_WORDS[node.id]
        return as_integers(self.names.lookup((node.id,)))

    def Attribute(self, node: ast.Attribute) -> Any:
        key: Key = ()
        base: ast.expr = node
        while isinstance(base, ast.Attribute):
            key, base = (base.attr, *key), base.value
        if isinstance(base, ast.Name) and base.id not in self.variables:
            # Look up the whole dotted key, not its parent, so that siblings may depend on each other.
            return as_integers(self.names.lookup((base.id, *key)))
        return self.value(node.value)[node.attr]

    def Subscript(self, node: ast.Subscript) -> Any:
        items = self.value(node.value)
        if isinstance(node.slice, ast.Slice):
            parts = (node.slice.lower, node.slice.upper, node.slice.step)
            return items[slice(*(None if part is None else self.value(part) for part in parts))]
        index = self.value(node.slice)
        if isinstance(items, dict) and index not in items:
            index = str(index)  # the keys of a YAML mapping are always text
        return items[index]

    def Slice(self, node: ast.Slice) -> Any:
        raise TypeError("a slice cannot stand in a list")

    def Call(self, node: Any) -> Any:
        arguments = [self.value(argument) for argument in node.args]
        if node.func.id in FILE_FUNCTIONS:
            if len(arguments) != 1 or not isinstance(arguments[0], str):
                raise TypeError(f"{node.func.id}() takes one path")
            return getattr(self.names, node.func.id)(arguments[0])
        return FUNCTIONS[node.func.id](*arguments)

    def BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.value(node.left), self.value(node.right)
        if isinstance(node.op, ast.Mult) and str in (type(left), type(right)):
            raise TypeError(f"{left if isinstance(left, str) else right!r} is text, not a number")
        return OPERATORS[type(node.op)](left, right)

    def UnaryOp(self, node: ast.UnaryOp) -> Any:
        return OPERATORS[type(node.op)](self.value(node.operand))

    def BoolOp(self, node: ast.BoolOp) -> Any:
        deciding_truth = isinstance(node.op, ast.Or)  # `or` stops at a true operand, and `and` at a false one
        for operand in node.values:
            result = self.value(operand)
            if bool(result) == deciding_truth:
                break
        return result

    def Compare(self, node: ast.Compare) -> bool:
        left = self.value(node.left)
        for comparison, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand)
            if not OPERATORS[type(comparison)](left, right):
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
        if re.search(r"\d{4}", spec):  # a width or a precision in the thousands
            raise OverflowError
        if node.conversion == ord("r"):
            value = repr(value)
        elif isinstance(value, PickedFile) or node.conversion != _NO_CONVERSION:
            value = str(value)
        if is_number(value) and not spec:
            value = _tidy(value)
        return format(value, spec)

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
        """Yield once for each item of a comprehension, with its variables bound."""
        if not clauses:
            yield
            return
        clause, *inner_clauses = clauses
        outer = self.variables
        items = self.value(clause.iter)
        self.variables = dict(outer)
        for item in items:
            self.bind(clause.target, item)
            if all(self.value(condition) for condition in clause.ifs):
                yield from self.loop(inner_clauses)
        self.variables = outer

    def bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        elif isinstance(target, ast.Tuple):
            for name, item in zip(target.elts, value, strict=True):
                self.bind(name, item)
        else:
            raise TypeError("a comprehension assigns only to names")


# `--where`: an expression over the columns of a row.


class _Row:
    """The columns of one row, as the names of an expression."""

    def __init__(self, row: Mapping[str, Any], columns: set[str]) -> None:
        self.row = row
        self.columns = columns
        self.lacks_a_value = False  # whether a rule has asked for a column that is empty in this row
        self.read_names: set[str] = set()

    def lookup(self, key: Key) -> Any:
        name = ".".join(key)
        if name not in self.columns:
            raise UnknownName(f"there is no column '{name}'{suggest(name, self.columns)}")
        self.read_names.add(name)
        value = self.row.get(name)
        if value is None:
            self.lacks_a_value = True
        return value

    def read(self, _: str, /) -> Any:
        raise ValueError("files cannot be read here")

    glob = variable = read


def select(
    rows: Sequence[Mapping[str, Any]], rules: Iterable[str], origin: Origin, undecided: Collection[str] = ()
) -> list[bool]:
    """Say for each row whether it meets all the rules. It does not if a rule fails on a value that it lacks.

    A rule that reads an `undecided` column may yet hold, so it counts as met.
    """
    expressions = [Expression(rule, origin) for rule in rules]
    columns = {name for row in rows for name in row} | set(undecided)
    return [all(_holds(expression, _Row(row, columns), undecided) for expression in expressions) for row in rows]


def _holds(rule: Expression, row: _Row, undecided: Collection[str]) -> bool:
    try:
        holds = bool(rule.evaluate(row))
    except SweepError:
        if not row.lacks_a_value:
            raise
        holds = False
    return holds or not row.read_names.isdisjoint(undecided)
