"""Metrics files: JSON lines that each attempt appends, read as one history."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.roles import TRAINING_LOSSES
from sweep_tool.roles.hints import is_plain_loss, shows_breakdown
from sweep_tool.store.files import names_in, tail
from sweep_tool.store.records import Reports, Step
from sweep_tool.store.runs import CAPTURED, Attempt

# Metrics whose result is not their last value, but their lowest, highest or mean.
#
# A row of a metrics file asks for that, as in `{"_summary": {"val_loss": "min"}}`. It then stays with one reading
# of a run's logs, so sweeps that share a run can each have their own.

BY_SWEEP = "_summary"  # from the sweep file, which has the last word
BY_TRAINER = "_wandb_summary"  # from `define_metric`. Its names may have wildcards, and each may list several kinds
_REQUESTS = (f"{BY_SWEEP}.", f"{BY_TRAINER}.")
_KINDS = ("min", "max", "mean", "first", "last")


def is_request(values: dict[str, Any]) -> bool:
    return next(iter(values)).startswith(_REQUESTS)


def summarised(last: Reports, requests: dict[str, Any], rows: Iterable[tuple[Step, dict[str, Any]]]) -> Reports:
    """Add a metric `NAME.KIND` for each request. Where one kind is asked for, it also takes the place of `NAME`."""
    kinds = {name: asked for name in last if (asked := _kinds_for(name, requests))}
    series: dict[str, list[tuple[float, Step]]] = {name: [] for name in kinds}
    for step, values in rows:
        for name in kinds.keys() & values.keys():
            if isinstance(values[name], int | float) and math.isfinite(values[name]):
                series[name].append((values[name], step))
    found = dict(last)
    for name, points in series.items():
        if not points:
            continue
        found[f"{name}.last"] = last[name]
        for kind in kinds[name]:
            found[f"{name}.{kind}"] = _summary(kind, points, last[name])
        value, _ = last[name]
        has_diverged = isinstance(value, float) and not math.isfinite(value)  # which an earlier low must not hide
        if len(kinds[name]) == 1 and not has_diverged:
            found[name] = found[f"{name}.{kinds[name][0]}"]
    return found


def _kinds_for(name: str, requests: dict[str, Any]) -> list[str]:
    asked = requests.get(f"{BY_SWEEP}.{name}") or requests.get(f"{BY_TRAINER}.{name}")
    for pattern, kinds in requests.items():
        if not asked and pattern.endswith("*") and fnmatchcase(f"{BY_TRAINER}.{name}", pattern):
            asked = kinds
    return [kind for kind in str(asked).replace(" ", "").split(",") if kind in _KINDS]


def _summary(kind: str, points: list[tuple[float, Step]], last: list[Any]) -> list[Any]:
    if kind == "last":
        return last
    if kind == "mean":
        return [math.fsum(value for value, _ in points) / len(points), last[1]]
    if kind == "first":
        return list(min(points, key=lambda point: point[1] or 0))
    return list((min if kind == "min" else max)(points, key=lambda point: point[0]))


# The main part.

MAX_LINE = 1 << 20  # longer lines, of metrics or of output, are skipped
SOURCES = ".sources"  # ends the name of a text that lists the files which each report a metric
UNREADABLE = ".unreadable"  # ends the name of a text that a metric's pattern caught, and that is no number


class Report(NamedTuple):
    step: Step
    values: dict[str, Any]


_NOT_FINITE = {"nan", "+nan", "-nan", "inf", "+inf", "-inf", "infinity", "-infinity"}
_FAR_FROM_ZERO = 0.1
_BARE_NOT_FINITE = re.compile(r":\s?([-+]?(?:nan|inf|infinity))(?=\s?[,}])", re.I)


def plain_values(data: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Keep a report's numbers and short texts, with dotted names for nested ones. Lists and nulls are dropped."""
    values: dict[str, Any] = {}
    for written, value in data.items():
        name = _whole_characters(str(written))
        if isinstance(value, dict):
            values.update(plain_values(value, f"{prefix}{name}."))
        elif isinstance(value, str):
            values[f"{prefix}{name}"] = float(value) if value.lower() in _NOT_FINITE else _whole_characters(value[:200])
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 1e300):
            values[f"{prefix}{name}"] = value
    return values


def _whole_characters(text: str) -> str:
    """JSON can hold half of a character, which no file can."""
    return text.encode(errors="replace").decode()


def _load(line: bytes | str) -> Any:
    """Parse JSON, also where a format string has written a bare `nan` or `inf` in it."""
    try:
        return json.loads(line)
    except ValueError:
        return json.loads(_BARE_NOT_FINITE.sub(r':"\1"', line if isinstance(line, str) else line.decode()))


def parse_lines(lines: Iterable[bytes | str], requests: dict[str, Any] | None = None) -> Iterator[Report]:
    """Yield a row for each line, skipping torn ones. A line without a step belongs to the step before it.

    Lines that ask for a summary are no rows. They are added to `requests`, if that is given.
    """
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
        if values and is_request(values):
            if requests is not None:
                requests.update(values)
        elif values:
            yield Report(step, values)


def _lines(path: Path) -> Iterator[bytes]:
    """Yield a file's lines, except for those that are too long to hold in memory."""
    with path.open("rb") as file:
        skipping = False
        while line := file.readline(MAX_LINE):
            cut = len(line) == MAX_LINE and not line.endswith(b"\n")
            if not (skipping or cut):
                yield line
            skipping = cut


def _files(attempt: Attempt) -> list[Path]:
    """List an attempt's metrics files. The first node's own file comes last, so that it wins a tie."""
    names = sorted(name for name in names_in(attempt.path) if name.startswith("metrics.") and name.endswith(".jsonl"))
    files = [attempt.path / name for name in names if name not in ("metrics.jsonl", CAPTURED)]
    has_captured = attempt.captured.exists() if attempt.reading else CAPTURED in names
    if has_captured:
        files.append(attempt.captured)
    if "metrics.jsonl" in names:
        files.append(attempt.path / "metrics.jsonl")
    return files


def _order(step: Step) -> float:
    return float("-inf") if step is None else step


def history(last: Attempt, requests: dict[str, Any] | None = None) -> Iterator[tuple[int, Path, Step, dict[str, Any]]]:
    """Yield every row up to an attempt, with its attempt's number and its file. The newest attempt comes first.

    A resumed attempt repeats the steps since its checkpoint, so it replaces what earlier ones reported from there on.
    """
    replaced_from = float("inf")
    for attempt in reversed(last.so_far()):
        first_step = replaced_from
        for path in _files(attempt):
            for step, values in parse_lines(_lines(path), requests):
                if step is not None:
                    if step >= replaced_from:
                        continue
                    first_step = min(first_step, step)
                yield attempt.number, path, step, values
        replaced_from = first_step


class LastValues(NamedTuple):
    reports: Reports
    reached: Step  # the highest step of the last attempt
    inherited: list[str]  # the metrics whose last report is from an earlier attempt
    attempts: set[int]  # those with reports that no later attempt has replaced
    breakdowns: Reports  # for each metric that ends as NaN or infinity, its first such report
    began: Step  # the lowest step of the last attempt, above 0


def last_values(last: Attempt) -> LastValues:
    """Find each metric's last report. Within a file that is the last line, and between files the higher step."""
    by_file: dict[tuple[int, Path], Reports] = {}
    began: Step = None
    reached: Step = None
    requests: dict[str, Any] = {}
    for number, path, step, values in history(last, requests):
        if number == last.number and step is not None:
            if step > 0:  # some trainers report step 0 on every start
                began = step if began is None else min(began, step)
            reached = step if reached is None else max(reached, step)
        by_file.setdefault((number, path), {}).update({name: [value, step] for name, value in values.items()})
    found: Reports = {}
    found_at: dict[str, tuple[int, float]] = {}
    for (number, _), reports in by_file.items():
        for name, (value, step) in reports.items():
            place = (number, _order(step))
            if name not in found or place >= found_at[name]:
                found[name], found_at[name] = [value, step], place
    for name in [name for name, (value, _) in found.items() if _is_not_finite(value) and name not in TRAINING_LOSSES]:
        if ends_in_placeholders(series(last, name)):
            sound = (
                [value, step]
                for _, _, step, values in history(last)
                if isinstance(value := values.get(name), float) and math.isfinite(value)
            )
            found[name] = max(sound, key=lambda report: _order(report[1]))
    inherited = [name for name, (number, _) in found_at.items() if number < last.number]
    if requests:
        found = summarised(found, requests, ((step, values) for _, _, step, values in history(last)))
    attempts = {number for number, _ in by_file}
    return LastValues(found, reached, inherited, attempts, find_breakdowns(last, found), began)


def series(last: Attempt, name: str) -> list[float]:
    """Return a metric's values in the order of their steps."""
    found = [
        (_order(step), values[name]) for _, _, step, values in history(last) if isinstance(values.get(name), float)
    ]
    return [value for _, value in sorted(found, key=lambda pair: pair[0])]


def ends_in_placeholders(values: list[float]) -> bool:
    """Some trainers write NaN between evaluations. Say whether the last NaNs are no more than have passed before."""
    *passed, last = "".join("." if math.isfinite(value) else "x" for value in values).split(".")
    return 0 < len(last) <= max(map(len, passed), default=0)


def broken_down(reports: Reports) -> Reports:
    """Return the last reports that are NaN or infinite, and the losses of 0 that stand for NaN.

    Hugging Face's Trainer logs a NaN loss as 0, beside a gradient norm that is NaN.
    """
    found = {name: report for name, report in reports.items() if _is_not_finite(report[0])}
    if any(map(shows_breakdown, found)):
        found |= _zero_losses(reports)
    return found


def _zero_losses(reports: Reports) -> Reports:
    return {name: report for name, report in reports.items() if report[0] == 0 and is_plain_loss(name)}


def _is_not_finite(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def find_breakdowns(last: Attempt, reports: Reports) -> Reports:
    """For each metric that ends as NaN or infinity, find the report from which it never recovered.

    A loss that falls to 0 at once, and stays there, has broken down too. One that overfits gets there slowly.
    """
    found = _zero_losses(reports) | broken_down(reports)
    if not found:
        return {}
    zeros = _zero_losses(reports)
    last_sound: dict[str, tuple[float, Any]] = dict.fromkeys(found, (-math.inf, 0))  # a step and its value
    for _, _, step, values in history(last):
        for name in found.keys() & values.keys():
            is_sound = not _is_not_finite(values[name]) and not (name in zeros and values[name] == 0)
            if is_sound and _order(step) >= last_sound[name][0]:
                last_sound[name] = _order(step), values[name]
    for _, _, step, values in history(last):
        for name in found.keys() & values.keys():
            if last_sound[name][0] < _order(step) < _order(found[name][1]):
                found[name] = [values[name], step]
    for name in zeros.keys() - broken_down(reports).keys():
        _, before = last_sound[name]
        has_stayed = found[name][1] != reports[name][1]
        if not (has_stayed and isinstance(before, int | float) and before > _FAR_FROM_ZERO):
            del found[name]
    return found


def curve(last: Attempt) -> list[Report]:
    """Return one row for each step, in order. Reports from before any step come first, as they were written."""
    by_step: dict[float, dict[str, Any]] = {}
    stepless: dict[int, list[Report]] = {}  # by attempt
    for number, _, step, values in history(last):
        if step is None:
            stepless.setdefault(number, []).append(Report(None, values))
        else:
            by_step.setdefault(step, {}).update(values)
    before_steps = [row for number in sorted(stepless) for row in stepless[number]]
    return before_steps + [Report(step, by_step[step]) for step in sorted(by_step)]


def latest(attempt: Attempt) -> list[Report]:
    """Return the last rows of a running attempt, at a cost that does not grow with its files."""
    rows = [row for path in _files(attempt) for row in parse_lines(tail(path).splitlines())]
    return sorted(rows, key=lambda row: _order(row.step))


def last_reported(attempt: Attempt) -> float:
    """Return when an attempt's metrics were last added to, by the store's clock."""
    return max((path.stat().st_mtime for path in _files(attempt) if path.exists()), default=0.0)
