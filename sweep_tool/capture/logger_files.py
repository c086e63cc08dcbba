"""Rows from a logger's files while they are being written: CSV such as Lightning's, or JSON such as Hugging Face's."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sweep_tool.capture.output import number
from sweep_tool.store.metrics import plain_values
from sweep_tool.text import decode

Row = dict[str, Any]
_CLOCK_SLACK = 1.0  # seconds by which a file's time may lag


def csv_rows(data: bytes, is_whole: bool) -> list[Row]:
    """Return the numbers of each row. Unless the file `is_whole`, its last line may be cut short, and is left.

    A resumed logger may write another header, with other columns. A row that is longer than its header is left out.
    """
    text = decode(data, "", fallback="utf-8")
    if not is_whole:
        text, _, _ = text.rpartition("\n")
    header: list[str] = []
    rows = []
    with suppress(csv.Error):  # the rows before it still count
        for line in filter(None, csv.reader(io.StringIO(text))):
            cells = [cell.strip().lstrip("\ufeff") for cell in line]
            numbers = list(map(number, cells))
            if not header or (set(numbers) == {None} and (set(cells) & set(header)) - {""}):
                header = cells
            elif not any(cells[len(header) :]):
                named = zip(header, numbers, strict=False)
                rows.append({name: value for name, value in named if name and value is not None})
    return rows


def json_rows(data: bytes, is_whole: bool) -> list[Row]:
    """Return the rows of a `log_history`, of a list, or of JSON lines. A file that is half written has none yet."""
    text = decode(data, "", fallback="utf-8")
    try:
        records = json.loads(text)
    except (ValueError, RecursionError):
        records = [json_object(line) for line in text.splitlines() if line.startswith("{")]
    if isinstance(records, dict):
        records = records.get("log_history", [records])
    return [plain_values(each) for each in records if isinstance(each, dict)] if isinstance(records, list) else []


def json_object(line: str) -> Row:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line), dict):
            return row
    return {}


@dataclass
class _Seen:
    stamp: tuple[int, int] = (0, 0)  # the file's size and time
    count: int = 0  # of its rows
    last: str = ""  # row


@dataclass
class LoggerFiles:
    """A changed file is read again whole, because loggers rewrite it when a new column appears."""

    parse: Callable[[bytes, bool], list[Row]]
    since: float  # files that have not changed since then belong to earlier attempts
    seen: dict[str, _Seen] = field(default_factory=dict)

    def read(self, paths: list[str], *, final: bool) -> Iterator[tuple[str, Row]]:
        """Yield the rows that are new since the last call, each with its file."""
        for path in paths:
            with suppress(FileNotFoundError, IsADirectoryError):
                rows = self._new_rows(path, self.seen.setdefault(path, _Seen()), final=final)
                yield from ((path, row) for row in rows)

    def _new_rows(self, path: str, seen: _Seen, *, final: bool) -> list[Row]:
        status = os.stat(path)
        stamp = status.st_size, status.st_mtime_ns
        if status.st_mtime < self.since - _CLOCK_SLACK or (stamp == seen.stamp and not final):
            return []
        with open(path, "rb") as file:
            rows = self.parse(file.read(), final)
        if len(rows) < seen.count and not final:  # it is being rewritten
            return []
        goes_on = 0 < seen.count <= len(rows) and _text(rows[seen.count - 1]) == seen.last
        new = rows[seen.count :] if goes_on else rows
        seen.stamp, seen.count, seen.last = stamp, len(rows), _text(rows[-1]) if rows else ""
        return new


def _text(row: Row) -> str:
    return repr(sorted(row.items()))  # as text, since NaN != NaN
