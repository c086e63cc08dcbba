"""Tables, numbers and notes for a terminal or a pipe."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import click

from sweep_tool.suffixes import abbreviated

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
        if len(str(abs(value)).rstrip("0")) <= 3 and (text := abbreviated(value)):
            return text
        return str(value) if abs(value) < 1e15 else f"{value:.5g}"
    return printable(str(value))


def estimate(column: str, value: Any) -> Any:
    """An estimated size, rounded so that it is shown as 1.23B."""
    is_size = column.startswith(("n_params", "tokens")) and isinstance(value, float) and 1e3 <= value < 1e15
    return int(float(f"{value:.3g}")) if is_size else value


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _texts(values: Sequence[Any]) -> list[str]:
    """A column. A sweep's values repeat, so each is formatted once."""
    try:
        if len(set(map(type, values)) - {type(None)}) == 1:  # a set would confuse 1, 1.0 and True
            return list(map({value: shown(value) for value in set(values)}.__getitem__, values))
    except TypeError:  # it holds lists
        pass
    return list(map(shown, values))


def _fit(widths: list[int], room: int, keep_last: int) -> dict[int, int]:
    """The columns to keep, with their widths: some are left out from the right, then the widest are cut."""
    kept = dict(enumerate(widths))
    while len(kept) > keep_last + 2 and sum(min(width, 30) + 2 for width in kept.values()) - 2 > room:
        del kept[list(kept)[-keep_last - 1]]
    while sum(kept.values()) + 2 * len(kept) - 2 > room and max(kept.values()) > 8:
        kept[max(kept, key=kept.__getitem__)] -= 1
    return kept


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]], keep_last: int = 0) -> None:
    """A terminal gets what fits, sparing the last `keep_last` columns. A pipe gets everything."""
    terminal = sys.stdout.isatty()
    hidden_rows = max(0, len(rows) - MAX_ROWS) if terminal else 0
    values = list(zip(*rows[: len(rows) - hidden_rows], strict=True)) or [()] * len(columns)
    texts = [[printable(name), *_texts(column)] for name, column in zip(columns, values, strict=True)]
    widths = [max(map(len, column)) for column in texts]
    kept = _fit(widths, shutil.get_terminal_size().columns, keep_last) if terminal else dict(enumerate(widths))
    padded = []
    for index, width in kept.items():
        column = (
            texts[index]
            if width == widths[index]
            else [t if len(t) <= width else t[: width - 1] + "…" for t in texts[index]]
        )
        column = list(map(str.ljust if str in set(map(type, values[index])) else str.rjust, column, repeat(width)))
        if terminal:
            colours = COLOURS if columns[index] == "state" else {}
            column = [styled(text, colours.get(text.strip()), bold=number == 0) for number, text in enumerate(column)]
        padded.append(column)
    click.echo("\n".join(map(str.rstrip, map("  ".join, zip(*padded, strict=True)))))
    left_out = [plural(hidden_rows, "more row")] * bool(hidden_rows)
    left_out += [name for index, name in enumerate(columns) if index not in kept]
    if left_out:
        click.echo(f"(not shown: {', '.join(left_out)}; `| less -S` shows everything)")


def notes(messages: Iterable[str], label: str = "note") -> None:
    for message in dict.fromkeys(messages):
        click.echo(f"{styled(label, 'yellow')}: {printable(message)}", err=True)


def emit(value: dict[str, Any]) -> None:
    """Strict JSON, which has null where Python has NaN or infinity."""
    text = json.dumps(value)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    click.echo(text)


def wrote(path: Path, as_json: bool, what: str) -> None:
    if as_json:
        emit({"wrote": str(path)})
    else:
        click.echo(f"Wrote {path} ({what})")


def again(verb: str, file: Path, overrides: Sequence[str], *more: str) -> str:
    """A command that the user can paste."""
    return shlex.join(["sweep", verb, str(file), *overrides, *more])


def near(path: Path) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative
