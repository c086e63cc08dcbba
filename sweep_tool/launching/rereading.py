"""Reading again the logs of runs that have ended."""

import shutil
from collections.abc import Container
from dataclasses import replace

from sweep_tool.choose.rows import one_per_run
from sweep_tool.status.looking import followed, refreshed
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.records import FINISHED, Ending, State


def read_again(view: View, states: Container[State] = (*FINISHED, State.FAILED)) -> tuple[View, int]:
    """Read the logs of the runs in these states that reached their end. Return a new view, and how many changed.

    A run that failed only for want of its metric becomes done. A finished run is never made unfinished.
    """
    rows = one_per_run(row for row in view.planned if row.status.state in states)
    changed = [row for row in rows if _read_again(view, row)]
    if changed:
        view.store.forget()
        view.reader.forget()
        view = followed(refreshed(view, {row.id for row in rows}))
    return view, len(changed)


def mend_failures(view: View) -> bool:
    """Read failed runs' logs before a launch, so that one whose metric is there after all does not train again."""
    _, count = read_again(view, [State.FAILED])
    return count > 0


def _read_again(view: View, row: PlannedRow) -> bool:
    """Amend one run's record, and return whether that changed it."""
    old = view.store.read_or_explain(row.id).ending
    if not old or old.exit_code is None:
        return False
    if old.exit_code and not (old.state == State.DONE or row.run.trainer.finished):  # no pattern can mend its crash
        return False
    is_anothers = old.read_for not in (None, view.name)
    if is_anothers and old.state in FINISHED and old.sources != row.label.sources:
        view.readings.forget(row.run)  # this sweep has a reading of its own, which the next look makes again
        return False
    found = view.readings.read_logs(row.run, old)
    if not found:
        return False
    folder, new = found
    if not _may_replace(old, new, row.run.metric) or ((is_anothers or old.exit_code) and new.state not in FINISHED):
        return False
    last = view.store.attempt(row.id, old.attempt)
    for attempt in last.so_far():
        attempt.captured.unlink(missing_ok=True)
        if (captured := replace(attempt, reading=folder).captured).exists():
            shutil.copyfile(captured, attempt.captured)
    last.amend(new)
    return _result(new) != _result(old)


def _may_replace(old: Ending, new: Ending, metric: str | None) -> bool:
    """Refuse to let wrong patterns take a finished run's result away."""
    if old.state not in FINISHED:
        return True
    return metric in new.metrics if metric else bool(new.metrics)


def _result(ending: Ending) -> str:
    return repr((ending.state, ending.reason, ending.metrics, ending.sources))  # as text, since NaN != NaN
