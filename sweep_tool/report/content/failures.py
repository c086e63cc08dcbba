"""The runs that failed or diverged, by cause, with what they have in common and the ends of their logs."""

from pathlib import Path
from typing import Any, TypedDict

from sweep_tool.capture.output import without_colour
from sweep_tool.language.secrets import redact
from sweep_tool.status.failures import failures, main_log
from sweep_tool.status.rows import Row
from sweep_tool.status.view import View
from sweep_tool.store.files import tail
from sweep_tool.store.records import State

MAX_LOGS = 200
_MAX_SHARED_VALUES = 3


class FailedRun(TypedDict):
    id: str
    reason: str | None
    log: str | None


class Cause(TypedDict):
    state: str
    shared: dict[str, list[Any]]  # each parameter at only some of whose values it happened, with those values
    runs: list[FailedRun]


def causes(view: View, keys: list[str]) -> list[Cause]:
    """Describe each cause. Once MAX_LOGS logs are shown, as many more causes still get one each."""
    started = [row for row in view.points if row.status.record.attempts]
    tried = {name: len(_values(started, name)) for name in keys}
    found, shown = [], 0
    for rows in [*failures(view), *failures(view, State.DIVERGED)]:
        runs = []
        for place, row in enumerate(rows):
            has_room = shown < (2 * MAX_LOGS if place == 0 else MAX_LOGS)
            log = main_log(view, row) if has_room else None
            if log:
                shown += 1
            runs.append(FailedRun(id=row.id, reason=row.status.reason, log=_end_of(log) if log else None))
        found.append(Cause(state=rows[0].status.state.value, shared=_shared(rows, tried), runs=runs))
    return found


def _values(rows: list[Row], name: str) -> list[Any]:
    return list({repr(row.params.get(name)): row.params.get(name) for row in rows}.values())


def _shared(rows: list[Row], tried: dict[str, int]) -> dict[str, list[Any]]:
    shared = {}
    for name, count in tried.items():
        values = _values(rows, name)
        is_telling = len(values) == 1 or len(values) <= min(_MAX_SHARED_VALUES, len(rows) / 2)
        if is_telling and len(values) < count and values != [None]:
            shared[name] = values
    return shared


def _end_of(log: Path) -> str:
    last_lines = redact(without_colour(tail(log))).splitlines()[-15:]
    return "\n".join(last_lines)[-2000:]
