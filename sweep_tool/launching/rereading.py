"""Reading the logs of runs that have ended again, with the trainer's `metrics` as they are written today."""

from collections.abc import Container
from dataclasses import replace

from sweep_tool.attempt.invocation import placeholder_values
from sweep_tool.attempt.outcome import furthest_step, judge
from sweep_tool.attempt.supervisor import exit_seen
from sweep_tool.capture.capture import Capture
from sweep_tool.capture.paths import CAPTURED
from sweep_tool.status.index import forget_runs
from sweep_tool.status.rows import PlannedRow, one_per_run
from sweep_tool.status.view import PlannedView
from sweep_tool.store.metrics import last_values
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.runs import Attempt


def read_again(view: PlannedView, states: Container[State] = (*FINISHED, State.FAILED)) -> int:
    """Read the logs of the runs that exited 0 and are in these states. Return how many records changed.

    A run that failed only for want of its metric becomes done. A finished run is never made unfinished.
    """
    rows = one_per_run(row for row in view.planned if row.status.state in states)
    changed = [row for row in rows if _read_again(view, row)]
    if changed:
        forget_runs(view.store)
        view.refresh({row.id for row in rows})
        view.follow()
    return len(changed)


def mend_failures(view: PlannedView) -> None:
    """Read failed runs' logs before a launch, so that one whose metric is there after all does not train again."""
    read_again(view, [State.FAILED])


def _read_again(view: PlannedView, row: PlannedRow) -> bool:
    """Amend one run's record, and return whether that changed it."""
    run, old = row.run, row.status.record.ending
    if not old or old.exit_code != 0:
        return False
    last = view.store.attempt(row.id, old.attempt)
    if not last.logs() or (run.trainer.metrics.tensorboard and not last.work.exists()):
        return False
    values = placeholder_values(run, view.name, view.plan.planner.locations, last)
    captured_before = {attempt: _captured(attempt) for attempt in last.so_far()}
    for attempt in last.so_far():
        claim, ending = attempt.read_claim(), attempt.read_ending()
        capture = Capture(run, attempt, values, claim.started if claim else 0, ending.ended if ending else 0)
        capture.finish()
    seen = exit_seen(run, capture, code=0)
    if old.state in FINISHED:  # its files may have been cleaned away since, so what they showed stands
        seen = replace(seen, finished=True)
        if run.trainer.diverged and run.trainer.diverged.file:
            seen = replace(seen, diverged=old.state == State.DIVERGED)
    found = last_values(last)
    note = judge(last, seen, found)
    if old.state in FINISHED and (note.state not in FINISHED or not found.reports):
        for attempt, content in captured_before.items():
            attempt.file(CAPTURED).write_bytes(content)
        return False
    furthest = furthest_step(found, last.previous_ending())
    new = replace(old, state=note.state, reason=note.reason or None, metrics=found.reports, furthest=furthest)
    last.amend(new)
    return (new.state, new.reason, repr(new.metrics)) != (old.state, old.reason, repr(old.metrics))  # NaN != NaN


def _captured(attempt: Attempt) -> bytes:
    return attempt.file(CAPTURED).read_bytes() if attempt.file(CAPTURED).exists() else b""
