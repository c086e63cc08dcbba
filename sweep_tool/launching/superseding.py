"""Carrying out what a launch has decided about earlier ones, and finding their runs that the file no longer has."""

import shlex
from pathlib import Path

from sweep_tool.choose.superseding import Amendment, has_the_same_points
from sweep_tool.status.rows import Row
from sweep_tool.status.view import View
from sweep_tool.store.records import State

_SHOWN = 5  # ids in a note


def supersede(view: View, file: Path) -> list[str]:
    """Amend the earlier launches. Return notes for the user."""
    launches = {launch.id: launch for launch in (*view.survey.launches, *view.owner.descendant_launches())}
    notes = []
    for amendment in view.amendments:
        launch = launches[amendment.launch.id]
        if amendment.stop_rules:
            launch.set_stop_rules(amendment.stop_rules)
        if amendment.gpu_hours:
            launch.set_gpu_hours(amendment.gpu_hours)
        if amendment.stops_choosing:
            launch.supersede()
            notes.append(_note(amendment, file))
        if amendment.drops_queued_runs:
            for id in launch.wanted().keys() - view.store.run_ids():
                launch.drop(id)
    return list(dict.fromkeys(notes))


def _note(amendment: Amendment, file: Path) -> str:
    if amendment.launch.is_a_descendants:
        return f"{amendment.launch.file} was launched with other settings for this sweep; launch it again"
    note = "an earlier launch had other settings, so it chooses no more runs"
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
    running = sum(row.status.state == State.RUNNING for row in rows)
    names = ", ".join(row.id[:8] for row in rows[:_SHOWN])
    if len(rows) > _SHOWN:
        names += f" and {len(rows) - _SHOWN:,} more"
    command = shlex.join(["sweep", "cancel", str(file), *view.sweep.overrides, "--unwanted"])
    return [
        f"the file no longer wants {running:,} running and {len(rows) - running:,} queued runs of earlier launches "
        f"({names}); they go on unless you cancel them: {command}"
    ]
