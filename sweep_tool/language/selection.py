"""`--where`: an expression over the columns of a row."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sweep_tool.errors import Origin, SweepError, suggest
from sweep_tool.language.expressions import Expression
from sweep_tool.language.names import UnknownName
from sweep_tool.language.values import Key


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
