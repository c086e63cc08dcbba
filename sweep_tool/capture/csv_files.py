"""Rows from the files of a CSV logger, such as Lightning's, while they are being written."""

import csv
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sweep_tool.capture.output import number
from sweep_tool.text import decode

Row = dict[str, Any]
_CLOCK_SLACK = 1.0  # seconds by which a file's time may lag


def parse_rows(data: bytes, *, is_whole: bool) -> list[Row]:
    """Return the numbers of each row. Unless the file `is_whole`, its last line may be cut short, and is left."""
    text = decode(data, "", fallback="utf-8")
    if not is_whole:
        text, _, _ = text.rpartition("\n")
    rows = []
    with suppress(csv.Error):  # the rows before it still count
        for cells in csv.DictReader(io.StringIO(text.lstrip("\n"))):
            texts = {name.strip(): cell.strip() for name, cell in cells.items() if name and cell}
            rows.append({name: value for name, cell in texts.items() if (value := number(cell)) is not None})
    return rows


@dataclass
class _Seen:
    stamp: tuple[int, int] = (0, 0)  # the file's size and time
    count: int = 0  # of its rows
    last: str = ""  # row


@dataclass
class CsvFiles:
    """A changed file is read again whole, because loggers rewrite it when a new column appears."""

    since: float  # files that have not changed since then belong to earlier attempts
    seen: dict[str, _Seen] = field(default_factory=dict)

    def read(self, paths: list[str], *, final: bool) -> Iterator[Row]:
        """Yield the rows that are new since the last call."""
        for path in paths:
            with suppress(FileNotFoundError, IsADirectoryError):
                yield from self._new_rows(path, self.seen.setdefault(path, _Seen()), final=final)

    def _new_rows(self, path: str, seen: _Seen, *, final: bool) -> list[Row]:
        status = os.stat(path)
        stamp = status.st_size, status.st_mtime_ns
        if status.st_mtime < self.since - _CLOCK_SLACK or (stamp == seen.stamp and not final):
            return []
        with open(path, "rb") as file:
            rows = parse_rows(file.read(), is_whole=final)
        if len(rows) < seen.count and not final:  # it is being rewritten
            return []
        goes_on = 0 < seen.count <= len(rows) and _text(rows[seen.count - 1]) == seen.last
        new = rows[seen.count :] if goes_on else rows
        seen.stamp, seen.count, seen.last = stamp, len(rows), _text(rows[-1]) if rows else ""
        return new


def _text(row: Row) -> str:
    return repr(sorted(row.items()))  # as text, since NaN != NaN
