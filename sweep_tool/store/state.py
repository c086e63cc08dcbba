"""The two rules that every part of sweep shares: what state a run is in, and whether it should run."""

import math
from typing import NamedTuple

from sweep_tool.store.records import FINISHED, Reports, State
from sweep_tool.store.runs import RunRecord

CANCELLED_BY_USER = "cancelled by `sweep cancel`"


class Verdict(NamedTuple):
    state: State
    reason: str | None = None


def state_of(record: RunRecord, metric: str | None = None) -> Verdict:
    """Read a run's state from its records.

    `metric` is the metric of the sweep that asks. A run may have finished before that sweep named it, so whether the
    metric diverged is judged again here. Records cannot tell whether a run is queued, or whether the worker of a
    running one is alive; `status/survey.py` adds that.
    """
    ending = record.ending
    if ending and ending.state in FINISHED:
        if metric and (reason := divergence(ending.metrics, metric)):
            return Verdict(State.DIVERGED, reason)
        return Verdict(ending.state, ending.reason)
    if record.claim:
        return Verdict(State.RUNNING)
    if record.cancelled:
        return Verdict(State.CANCELLED, CANCELLED_BY_USER)
    if ending:
        return Verdict(ending.state, ending.reason)
    return Verdict(State.NEW)


def divergence(reports: Reports, name: str) -> str | None:
    """If a metric's last value is NaN or infinite, return a sentence that says so."""
    value, step = reports.get(name, (None, None))
    if not isinstance(value, float) or math.isfinite(value):
        return None
    if step is None:
        return f"{name} is {value}"
    return f"{name} is {value} at step {step}"


def should_run(state: State, *, retry: bool, prunes: bool) -> bool:
    """Say whether a launch wants a run in this state to go on.

    `retry` is whether the user asked to try this run again, and `prunes` whether its strategy stops runs early.
    """
    if state in FINISHED:
        return False
    if state == State.PRUNED:
        return not prunes
    if state in (State.FAILED, State.CANCELLED):
        return retry
    return True
