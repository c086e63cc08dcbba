"""Tables, numbers and notes for a terminal or a pipe."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from sweep_tool.suffixes import abbreviated
from sweep_tool.text import strict_json

COLOURS = {
    "done": "green",
    "running": "cyan",
    "diverged": "magenta",
    "interrupted": "yellow",
    "cancelled": "yellow",
    "failed": "red",
}
INTERRUPTED = 130  # the exit status after Ctrl-C
MAX_ROWS = 60  # on a terminal; a pipe gets them all

_GAP = "  "  # between columns
_READABLE_WIDTH = 30  # columns are left out before any is cut to less than this
_MIN_WIDTH = 8  # no column is cut to less than this
_ALWAYS_SHOWN = 2  # the first columns, which say which row it is


def styled(text: str, colour: str | None = None, *, bold: bool = False) -> str:
    """Add colour or bold type, unless the user has set NO_COLOR."""
    if os.environ.get("NO_COLOR") or not (colour or bold):
        return text
    return click.style(text, fg=colour, bold=bold or None)  # False would add a code that turns bold off


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot move the cursor or break a row."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def shown(value: Any) -> str:
    """Format a value for a person to read."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, int) and abs(value) >= 10_000:
        return _large_integer(value)
    return printable(str(value))


def _large_integer(value: int) -> str:
    """Write an integer with a suffix, as in 1.3B, if that loses no digit."""
    significant_digits = len(str(abs(value)).rstrip("0"))
    if significant_digits <= 3 and (text := abbreviated(value)):
        return text
    return str(value) if abs(value) < 1e15 else f"{value:.5g}"


_SIZES = ("n_params", "tokens", "batch_size")  # in answers


def estimate(column: str, value: Any) -> Any:
    """Round an estimated size to three digits, so that it is shown as 1.23B. Other values are returned unchanged."""
    is_size = column.startswith(_SIZES) and isinstance(value, float) and 1e3 <= value < 1e15
    return int(float(f"{value:.3g}")) if is_size else value


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


@dataclass
class _Column:
    name: str
    cells: list[str]  # the heading, then one for each row
    width: int
    holds_text: bool  # text is aligned to the left, and numbers to the right

    @classmethod
    def from_values(cls, name: str, values: Sequence[Any]) -> "_Column":
        types = set(map(type, values)) - {type(None)}
        # A sweep's values repeat, so each is formatted once. That needs a single type, since 1 == 1.0 == True.
        if types in ({str}, {int}, {float}):
            formatted = {value: shown(value) for value in set(values)}
            texts = [formatted[value] for value in values]
        else:
            texts = [shown(value) for value in values]
        cells = [printable(name), *texts]
        return cls(name, cells, width=max(map(len, cells)), holds_text=str in types)

    def aligned(self) -> list[str]:
        """Return the cells, padded to the column's width."""
        pad = str.ljust if self.holds_text else str.rjust
        return [pad(cell, self.width) for cell in self.cells]

    def for_terminal(self) -> list[str]:
        """Return the cells, padded or cut to the column's width, with a bold heading and coloured states."""
        heading, *cells = (_cut(cell, self.width) for cell in self.aligned())
        if self.name == "state":
            cells = [styled(cell, COLOURS.get(cell.strip())) for cell in cells]
        return [styled(heading, bold=True), *cells]


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]], keep_last: int = 0) -> None:
    """Print a table. A pipe gets all of it. A terminal gets what fits, always with the last `keep_last` columns.

    No library does the layout, because a sweep may have 100,000 rows. For those, tabulate takes over ten times as
    long as this, and rich over a minute.
    """
    if sys.stdout.isatty():
        _print_what_fits(columns, rows, keep_last)
    else:
        _print_side_by_side([column.aligned() for column in _columns(columns, rows)])


def _columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[_Column]:
    values_by_column = zip(*rows, strict=True) if rows else [()] * len(names)
    return [_Column.from_values(name, values) for name, values in zip(names, values_by_column, strict=True)]


def _print_side_by_side(columns: list[list[str]]) -> None:
    click.echo("\n".join(_GAP.join(cells).rstrip() for cells in zip(*columns, strict=True)))


def _print_what_fits(names: Sequence[str], rows: Sequence[Sequence[Any]], keep_last: int) -> None:
    """Print the first rows. To fit the terminal, leave out columns from the right, then narrow the widest ones."""
    room = shutil.get_terminal_size().columns
    columns = _columns(names, rows[:MAX_ROWS])
    left_out: list[str] = []
    while len(columns) > _ALWAYS_SHOWN + keep_last:
        if _line_width([min(column.width, _READABLE_WIDTH) for column in columns]) <= room:
            break
        dropped = columns.pop(-keep_last - 1)
        left_out.insert(0, dropped.name)
    while _line_width([column.width for column in columns]) > room:
        widest = max(columns, key=lambda column: column.width)
        if widest.width <= _MIN_WIDTH:
            break
        widest.width -= 1
    _print_side_by_side([column.for_terminal() for column in columns])
    if len(rows) > MAX_ROWS:
        left_out.insert(0, plural(len(rows) - MAX_ROWS, "more row"))
    if left_out:
        click.echo(f"(not shown: {', '.join(left_out)}; `| less -S` shows everything)")


def _line_width(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def notes(messages: Iterable[str], label: str = "note") -> None:
    """Print each distinct message once, on standard error."""
    for message in dict.fromkeys(messages):
        click.echo(f"{styled(label, 'yellow')}: {printable(message)}", err=True)


def emit(value: dict[str, Any]) -> None:
    """Print a command's answer to --json."""
    click.echo(strict_json(value))


def wrote(path: Path, *, as_json: bool, what: str) -> None:
    """Say that a file was written. `what` describes its contents, as in "12 rows"."""
    if as_json:
        emit({"wrote": str(path)})
    else:
        click.echo(f"Wrote {path} ({what})")


def again(verb: str, file: Path, overrides: Sequence[str], *more: str) -> str:
    """Return a command for the same sweep, quoted so that the user can paste it."""
    return shlex.join(["sweep", verb, str(file), *overrides, *more])


def near(path: Path) -> str:
    """Write a path relative to the working folder if it is inside that folder, and as given otherwise."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative
