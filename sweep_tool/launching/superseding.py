"""Carrying out what a launch has decided about earlier ones, and finding their runs that the file no longer has."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sweep_tool.choose.rows import Row
from sweep_tool.choose.superseding import Amendment, has_the_same_points
from sweep_tool.errors import SweepError
from sweep_tool.status.view import View
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import State

_SHOWN = 5  # ids in a note


def _amended(view: View) -> list[tuple[Launch, Amendment]]:
    launches = {launch.id: launch for launch in (*view.survey.launches, *view.owner.descendant_launches())}
    return [(launches[amendment.launch.id], amendment) for amendment in view.amendments]


@contextmanager
def superseding(view: View, file: Path) -> Iterator[list[str]]:
    """Amend the earlier launches, and give notes for the user. If the block fails, they get their runs back."""
    notes, to_reinstate = [], []
    for launch, amendment in _amended(view):
        if amendment.stop_rules:
            launch.set_stop_rules(amendment.stop_rules)
        if amendment.gpu_hours:
            launch.set_gpu_hours(amendment.gpu_hours)
        if not (launch.is_superseded() or launch.is_withdrawn() or amendment.is_news):
            to_reinstate.append(launch)
        if amendment.stops_choosing:
            launch.supersede()
        if amendment.withdraws_all:
            launch.withdraw()
        if amendment.is_news:
            notes.append(_note(amendment, file))
    try:
        yield list(dict.fromkeys(notes))
    except SweepError:
        for launch in to_reinstate:
            launch.reinstate()
        raise


def hand_over(view: View, rows: Iterable[Row]) -> None:
    """Take from earlier launches the runs that a narrowed launch has just queued, so that they get its code."""
    unstarted = {row.id for row in rows if row.status.state == State.QUEUED}
    for launch, amendment in _amended(view):
        for id in unstarted & launch.wanted().keys() if amendment.hands_over else ():
            launch.drop(id)


def _note(amendment: Amendment, file: Path) -> str:
    if amendment.launch.is_a_descendants:
        return f"{amendment.launch.file} was launched with other settings for this sweep; launch it again"
    note = "an earlier launch had other settings, so it starts no more runs"
    command = shlex.join(["sweep", "launch", str(file), *amendment.launch.overrides])
    return f"{note}; to go on: {command}" if amendment.has_other_points else note


def _not_in_the_file(view: View) -> set[str]:
    return view.survey.wanted.keys() - {row.id for row in (*view.with_ancestors, *view.unselected)}


def unwanted(view: View) -> list[Row]:
    """Return the queued and running work of launches like this one that the file no longer has."""
    own = (launch for launch in view.survey.launches if view.owner.owns(launch))
    alike = [launch for launch in own if has_the_same_points(launch.manifest.overrides, view.sweep)]
    ids = [id for id in _not_in_the_file(view) if any(id in launch.wanted() for launch in alike)]
    statuses = view.survey.statuses(sorted(ids))
    return [Row(id=id, params={}, status=status, is_current=False) for id, status in statuses.items() if status.wanted]


def note_on_unwanted(view: View, file: Path) -> list[str]:
    rows = unwanted(view)
    if not rows:
        return []
    names = ", ".join(row.id[:8] for row in rows[:_SHOWN])
    if len(rows) > _SHOWN:
        names += f" and {len(rows) - _SHOWN:,} more"
    command = shlex.join(["sweep", "cancel", str(file), *view.sweep.overrides, "--unwanted"])
    return [
        f"the file no longer has {len(rows):,} of the runs that are under way ({names}); they go on unless you cancel "
        f"them: {command}"
    ]
