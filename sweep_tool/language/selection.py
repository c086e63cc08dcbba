"""`--where`: an expression over the columns of a row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sweep_tool.errors import Origin, SweepError, suggest
from sweep_tool.language.expressions import Expression, UnknownName
from sweep_tool.language.values import Key


class _Row:
    def __init__(self, row: Mapping[str, Any], columns: set[str]) -> None:
        self.row = row
        self.columns = columns
        self.lacking = False

    def lookup(self, key: Key) -> Any:
        name = ".".join(key)
        if name not in self.columns:
            raise UnknownName(f"there is no column '{name}'{suggest(name, self.columns)}")
        self.lacking |= self.row.get(name) is None
        return self.row.get(name)

    def read(self, _: str, /) -> Any:
        raise ValueError("files cannot be read here")

    glob = variable = read


def select(rows: Sequence[Mapping[str, Any]], rules: Iterable[str], origin: Origin) -> list[bool]:
    """Which rows meet all the rules. One that lacks a value that a rule needs does not."""
    expressions = [Expression(rule, origin) for rule in rules]
    columns = {name for row in rows for name in row}
    keep = []
    for row in rows:
        names = _Row(row, columns)
        try:
            keep.append(all(expression.evaluate(names) for expression in expressions))
        except SweepError:
            if not names.lacking:
                raise
            keep.append(False)
    return keep
