"""Metrics from the files that loggers write: CSV, JSON and TensorBoard's events."""

import csv
import importlib.util
import io
import json
import os
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.run.metrics.output import number
from sweep_tool.run.metrics.paths import natural_order
from sweep_tool.store.metrics import SOURCES, plain_values
from sweep_tool.text import decode

# Metrics that several files or folders report under one name, as `loss` in both train.csv and eval.csv.

_MOST_STEPS = 2000  # of each series, to compare with others

Series = dict[Any, str]  # by step. The values are text, since NaN != NaN.


class Namesakes:
    """Each such series gets a name of its own, as in `eval/loss`. The plain name stays with the last file's.

    Files that only repeat or continue each other, such as those of two checkpoints, make one series.
    """

    def __init__(self) -> None:
        self._series: dict[str, dict[str, Series]] = defaultdict(dict)  # by metric and origin
        self._prefixes: dict[str, dict[str, str]] = {}  # likewise, for the metrics whose series differ
        self.is_outdated = False  # rows that it has returned should have had other names

    def told_apart(self, origin: str, row: dict[str, Any]) -> dict[str, Any]:
        found, step = {}, row.get("step")
        for name, value in row.items():
            if name != "step":
                self._note(name, origin, step, repr(value))
            prefixes = self._prefixes.get(name)
            if prefixes:
                found[f"{prefixes[origin]}/{name}"] = value
                found[name + SOURCES] = ", ".join(prefixes.values())
            if not prefixes or origin == list(prefixes)[-1]:
                found[name] = value
        return found

    def _note(self, name: str, origin: str, step: Any, value: str) -> None:
        origins = self._series[name]
        is_new = origin not in origins
        own = origins.setdefault(origin, {})
        if name in self._prefixes:
            differs = is_new
        else:
            others = ((other, series) for other, series in origins.items() if other != origin)
            differs = step not in own and any(_differs(origin, own, step, value, *other) for other in others)
        if len(own) < _MOST_STEPS:
            own.setdefault(step, value)
        if differs:
            self._prefixes[name] = _prefixes(list(origins))
            self.is_outdated = True


def _differs(origin: str, own: Series, step: Any, value: str, other: str, series: Series) -> bool:
    if step in series:
        return series[step] != value
    is_numbered_alike = re.sub(r"\d+", "", origin) == re.sub(r"\d+", "", other)
    return not is_numbered_alike and series.keys().isdisjoint(own)


def _prefixes(origins: list[str]) -> dict[str, str]:
    """Name each file or folder by the part of its path that differs."""
    origins = sorted(origins, key=natural_order)
    if len({os.path.basename(origin) for origin in origins}) == 1:
        paths = list(map(os.path.dirname, origins))
    else:
        paths = [re.sub(r"\.(csv|jsonl?)$", "", origin) for origin in origins]
    if len(set(paths)) < len(paths):
        paths = origins
    shared = os.path.commonpath(paths)
    if shared in paths:  # one folder holds the others
        shared = os.path.dirname(shared)
    return {origin: os.path.relpath(path, shared) for origin, path in zip(origins, paths, strict=True)}


# Rows from a logger's files while they are being written: CSV such as Lightning's, or JSON such as Hugging Face's.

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


# Scalars from TensorBoard event files that are still being written.
#
# TensorBoard's protobuf classes decode each record, but the file is cut into records here. TensorBoard's own loader
# stops for good at a damaged record, which would lose the rest of a run's metrics. It also checksums every image in
# Python, at about 5 MB a second, while the worker waits.

_HEADER = struct.Struct("<QI")  # a record's length, and a checksum of that
_FOOTER_SIZE = 4  # a checksum of the record
_MAX_RECORD = 1 << 20  # larger ones hold images or graphs
_SPLITS = ("train", "validation", "eval", "test")  # Keras writes the same tag to a folder for each split
_DT_FLOAT, _DT_DOUBLE = 1, 2  # from TensorFlow's types.proto
_TENSOR_FORMATS = {_DT_FLOAT: struct.Struct("<f"), _DT_DOUBLE: struct.Struct("<d")}


def require_tensorboard() -> None:
    """Raise an error that says what to install if the optional package is missing."""
    if not importlib.util.find_spec("tensorboard"):
        raise SweepError("trainer.metrics.tensorboard: reading events needs a package; pip install tensorboard")


class Events:
    """Follows the event files in some folders. Attempts share those, so `since` and `until` select one by time."""

    def __init__(self, folders: list[Path], since: float, until: float) -> None:
        self.folders = folders
        self.since = since
        self.until = until
        self.offsets: dict[Path, int] = {}

    def read(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield a folder and a row of scalars, with its `step`, for each event written since the last call."""
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event

        for path in sorted({path for folder in self.folders for path in folder.rglob("*tfevents*")}):
            prefix = f"{path.parent.name}/" if path.parent.name in _SPLITS else ""
            for record in self._records(path):
                try:
                    event = Event.FromString(record)
                except DecodeError:
                    continue
                scalars = {prefix + value.tag: _scalar(value) for value in event.summary.value}
                values = {tag: value for tag, value in scalars.items() if value is not None}
                if values and self.since <= event.wall_time <= self.until:
                    yield str(path.parent), {"step": event.step, **values}

    def _records(self, path: Path) -> Iterator[bytes]:
        """Yield a file's new records. One that is only partly written is left for the next call."""
        try:
            size = path.stat().st_size
            with path.open("rb") as file:
                while (start := self.offsets.get(path, 0)) + _HEADER.size <= size:
                    file.seek(start)
                    length, _checksum = _HEADER.unpack(file.read(_HEADER.size))
                    end = start + _HEADER.size + length + _FOOTER_SIZE
                    if end > size:
                        return
                    self.offsets[path] = end
                    if length <= _MAX_RECORD:
                        yield file.read(length)
        except (OSError, struct.error):
            return


def _scalar(value: Any) -> float | None:
    """Return the number in a summary value, or None if it holds something else, such as a histogram."""
    if value.HasField("simple_value"):
        return float(f"{value.simple_value:.8g}")  # it is stored in 32 bits
    if value.metadata.plugin_data.plugin_name not in ("", "scalars") or value.tensor.tensor_shape.dim:
        return None
    tensor = value.tensor
    packing = _TENSOR_FORMATS.get(tensor.dtype)
    if packing and len(tensor.tensor_content) == packing.size:
        (number,) = packing.unpack(tensor.tensor_content)
        return number
    numbers = [*tensor.float_val, *tensor.double_val]
    return numbers[0] if numbers else None
