"""Runs that read other runs' folders, as under `branch` and `from`, and what a setback of one means for the next."""

from collections.abc import Iterable

from sweep_tool.choose.history import UNDER_WAY, History
from sweep_tool.choose.strategy import Member
from sweep_tool.store.records import State


def blocked(members: Iterable[Member], history: History) -> dict[str, State]:
    """Return the runs that cannot start because one that they need failed or was cancelled, each with that one's state.

    Each member must come after those that it needs.
    """
    stopped: dict[str, State] = {}
    found = {}
    for member in members:
        run, state = member.run, history.outcome(member.run).state
        if state in (State.FAILED, State.CANCELLED):
            stopped[run.id] = state
        elif state in UNDER_WAY and (cause := next((id for id in run.needs if id in stopped), None)):
            found[run.id] = stopped[run.id] = stopped[cause]
    return found
