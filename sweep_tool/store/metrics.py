"""Metrics files: JSON lines that each attempt appends, read as one history."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sweep_tool.store.files import names_in, tail
from sweep_tool.store.runs import Attempt

MAX_LINE = 1 << 20  # longer lines, of metrics or of output, are skipped

Step = float | None
Row = tuple[Step, dict[str, Any]]
Last = dict[str, list[Any]]  # name: [value, step]

_NOT_FINITE = {"nan", "+nan", "-nan", "inf", "+inf", "-inf", "infinity", "-infinity"}
_BARE_NOT_FINITE = re.compile(r":\s?([-+]?(?:nan|inf|infinity))(?=\s?[,}])", re.I)


def plain_values(data: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Numbers and short texts, with dotted names for nested ones. Lists and nulls are dropped."""
    values: dict[str, Any] = {}
    for name, value in data.items():
        if isinstance(value, dict):
            values.update(plain_values(value, f"{prefix}{name}."))
        elif isinstance(value, str):
            values[f"{prefix}{name}"] = float(value) if value.lower() in _NOT_FINITE else value[:200]
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 1e300):
            values[f"{prefix}{name}"] = value
    return values


def _load(line: bytes | str) -> Any:
    """JSON, or what would be JSON if a format string had not written `nan` or `inf` in it."""
    try:
        return json.loads(line)
    except ValueError:
        return json.loads(_BARE_NOT_FINITE.sub(r':"\1"', line if isinstance(line, str) else line.decode()))


def parse_lines(lines: Iterable[bytes | str]) -> Iterator[Row]:
    """A line without a step belongs to the step before it. A torn line is skipped."""
    step: Step = None
    for line in lines:
        try:
            data = _load(line)
            values = plain_values(data) if isinstance(data, dict) else {}
        except (ValueError, RecursionError):
            continue
        given = values.pop("step", None)
        if type(given) in (int, float) and abs(given) < 2**63:
            step = given
        if values:
            yield step, values


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        skipping = False
        while line := file.readline(MAX_LINE):
            cut = len(line) == MAX_LINE and not line.endswith(b"\n")
            if not (skipping or cut):
                yield line
            skipping = cut


def _files(attempt: Attempt) -> list[Path]:
    """The first node's own file comes last, so that it wins a tie."""
    names = sorted(name for name in names_in(attempt.path) if name.startswith("metrics.") and name.endswith(".jsonl"))
    return [attempt.path / name for name in sorted(names, key=lambda name: name == "metrics.jsonl")]


def history(last: Attempt) -> Iterator[tuple[int, Path, Step, dict[str, Any]]]:
    """Rows with their attempt and file. The newest attempt comes first, and supersedes from its first step on."""
    cut = float("inf")
    for attempt in reversed(last.so_far()):
        first = cut
        for path in _files(attempt):
            for step, values in parse_lines(_lines(path)):
                if step is None or step < cut:
                    first = first if step is None else min(first, step)
                    yield attempt.number, path, step, values
        cut = first


def last_values(last: Attempt) -> tuple[Last, Step]:
    """Each metric's last report, and the highest step of the last attempt. Between files, the higher step is later."""
    by_file: dict[tuple[int, Path], Last] = {}
    reached: Step = None
    for number, path, step, values in history(last):
        if number == last.number and step is not None:
            reached = step if reached is None else max(reached, step)
        by_file.setdefault((number, path), {}).update({name: [value, step] for name, value in values.items()})
    found: Last = {}
    rank: dict[str, tuple[int, float]] = {}
    for (number, _), reports in by_file.items():
        for name, report in reports.items():
            order = (number, float("-inf") if report[1] is None else report[1])
            if name not in rank or order >= rank[name]:
                rank[name], found[name] = order, report
    return found, reached


def curve(last: Attempt) -> list[Row]:
    """One row a step, in order. Rows from before any step come first, as they were written."""
    by_step: dict[float, dict[str, Any]] = {}
    stepless: list[tuple[int, dict[str, Any]]] = []
    for number, _, step, values in history(last):
        if step is None:
            stepless.append((number, values))
        else:
            by_step.setdefault(step, {}).update(values)
    stepless.sort(key=lambda row: row[0])
    return [*((None, values) for _, values in stepless), *sorted(by_step.items())]


def latest(attempt: Attempt) -> list[Row]:
    """The end of a running attempt's metrics, at a cost that does not grow with them."""
    rows = [row for path in _files(attempt) for row in parse_lines(tail(path).splitlines())]
    return sorted(rows, key=lambda row: float("-inf") if row[0] is None else row[0])
