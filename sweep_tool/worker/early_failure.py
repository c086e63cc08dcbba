"""Stops a launch whose first runs all fail alike, before the same fault spends the rest."""

import re
from contextlib import suppress

from sweep_tool.store.files import create_once, tail
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import State
from sweep_tool.store.store import Store


def signature(reason: str) -> str:
    """Blank out the ids and numbers in a reason, so that failures with one cause compare equal."""
    return re.sub(r"\b[0-9a-f]{16}\b|\d+", "#", reason)


def note_start(launch: Launch, run_id: str, limit: int) -> None:
    """Record a run if it is among the launch's first `limit` to start.

    The first to end would be the wrong ones to judge by: quick failures say nothing against runs that are going well.
    """
    with suppress(OSError):
        for place in range(limit):
            path = launch.path / f"first-{place}"
            if tail(path) == run_id or (not path.exists() and create_once(path, run_id)):
                return


def check_first_runs(store: Store, launch: Launch, limit: int) -> None:
    """Close the launch if its first `limit` runs have all failed for the same reason."""
    reasons = []
    for place in range(limit):
        run_id = tail(launch.path / f"first-{place}")
        ending = store.read(run_id).ending if run_id else None
        if not ending or ending.state != State.FAILED:
            return
        reasons.append(ending.reason or "")
    if len(set(map(signature, reasons))) == 1:
        launch.close(f"the first {limit} runs failed alike, so no more were started")
