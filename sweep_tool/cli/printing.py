"""Tables, numbers and notes for a terminal or a pipe."""

import json
import math
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

COLOURS = {
    "done": "green",
    "running": "cyan",
    "diverged": "magenta",
    "interrupted": "yellow",
    "cancelled": "yellow",
    "failed": "red",
}
MAX_ROWS = 60  # on a terminal; a pipe gets them all
MAX_CELL = 60


def styled(text: str, colour: str | None = None, bold: bool = False) -> str:
    if os.environ.get("NO_COLOR") or not (colour or bold):
        return text
    return click.style(text, fg=colour, bold=bold or None)


def printable(text: str) -> str:
    """Users' text must not move the cursor or break a row."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shown(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, int) and not isinstance(value, bool) and abs(value) >= 10_000:
        for power, suffix in ((12, "T"), (9, "B"), (6, "M"), (3, "k")):
            if 10**power <= abs(value) < 10 ** (power + 3) and len(str(abs(value)).rstrip("0")) <= 3:
                return f"{value / 10**power:g}{suffix}"
        return str(value) if abs(value) < 1e15 else f"{value:.5g}"
    return printable(str(value))


def count(value: Any) -> Any:
    """An estimate of a large number, rounded so that it is shown as 1.23B."""
    return int(float(f"{value:.3g}")) if isinstance(value, float) and 1e4 <= value < 1e15 else value


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]], keep_last: int = 0) -> None:
    """On a narrow terminal, columns are left out from the right, sparing the last `keep_last`."""
    terminal = sys.stdout.isatty()
    hidden_rows = max(0, len(rows) - MAX_ROWS) if terminal else 0
    rows = rows[: len(rows) - hidden_rows]
    cells = [[printable(name) for name in columns], *([shown(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    widths = [min(width, MAX_CELL) for width in widths[:-1]] + widths[-1:]
    numeric = [all(not isinstance(row[index], str) for row in rows) for index in range(len(columns))]
    kept = list(range(len(columns)))
    room = shutil.get_terminal_size().columns if terminal else math.inf
    while len(kept) > keep_last + 2 and sum(min(widths[index], 30) + 2 for index in kept) - 2 > room:
        del kept[-keep_last - 1]
    while (excess := sum(widths[index] + 2 for index in kept) - 2 - room) > 0 and max(widths[i] for i in kept) > 8:
        widest = max(kept, key=widths.__getitem__)
        widths[widest] -= min(int(excess), 4)
    lines = []
    for number, row in enumerate(cells):
        parts = []
        for index in kept:
            text = row[index] if len(row[index]) <= widths[index] else row[index][: widths[index] - 1] + "…"
            text = text.rjust(widths[index]) if numeric[index] else text.ljust(widths[index] * (index != kept[-1]))
            colour = COLOURS.get(row[index]) if columns[index] == "state" else None
            parts.append(styled(text, colour, bold=number == 0) if terminal else text)
        lines.append("  ".join(parts).rstrip())
    click.echo("\n".join(lines))
    left_out = [plural(hidden_rows, "more row")] * bool(hidden_rows)
    left_out += [name for index, name in enumerate(columns) if index not in kept]
    if left_out:
        click.echo(f"(not shown: {', '.join(left_out)}; a pipe such as `| less -S` gets everything)")


def notes(messages: Iterable[str], label: str = "note") -> None:
    for message in dict.fromkeys(messages):
        click.echo(f"{styled(label, 'yellow')}: {printable(message)}", err=True)


def emit(value: dict[str, Any]) -> None:
    """Strict JSON, which has null where Python has NaN or infinity."""
    text = json.dumps(value)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    click.echo(text)


def again(verb: str, file: Path, overrides: Sequence[str], *more: str) -> str:
    """A command that the user can paste."""
    return shlex.join(["sweep", verb, str(file), *overrides, *more])


def near(path: Path) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative
