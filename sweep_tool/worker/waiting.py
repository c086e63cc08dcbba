"""Telling which of many wanted runs are worth reading, from two listings.

A run without a folder has not started. One that has a folder but no mark in the store's `active/` has almost surely
ended. That is only a hint: the last worker of a launch still reads every run.
"""

from functools import cache

from sweep_tool.store.launches import Launch, Want
from sweep_tool.store.records import State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import should_run, state_of
from sweep_tool.store.store import Store

MANY = 200  # runs, below which it is as quick to read them all


def is_waiting(record: RunRecord, want: Want, launch: Launch) -> bool:
    """Say whether a launch would give a run another attempt now."""
    if record.cancelled or record.claim:
        return False
    retry = record.attempts == want.retry  # one more attempt after the failure that the user saw, and no more
    state = state_of(record).state
    if not should_run(state, retry=retry, prunes=state == State.PRUNED and not launch.resumes_pruned_runs()):
        return False
    return launch.still_wants(want.id, has_begun=record.attempts > 0)


class RunListing:
    """One look at a store, on behalf of so many runs."""

    def __init__(self, store: Store, count: int) -> None:
        self.is_in_use = count > MANY
        self._started = store.run_ids() if self.is_in_use else set()
        self._active = store.active_ids() if self.is_in_use else set()
        self._holds_back = cache(Launch.holds_back_runs)

    def has_probably_ended(self, want: Want) -> bool:
        return want.id in self._started and want.id not in self._active and not want.retry

    def is_surely_waiting(self, want: Want, launch: Launch) -> bool:
        return self.is_in_use and want.id not in self._started and not self._holds_back(launch)
