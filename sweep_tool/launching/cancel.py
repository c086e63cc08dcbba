"""Cancelling a sweep's runs."""

import shlex
import time
from dataclasses import dataclass, replace
from pathlib import Path

from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.launching.superseding import unwanted
from sweep_tool.run.backlog import close_if_complete
from sweep_tool.status.looking import refreshed
from sweep_tool.status.opening import Others, Query, open_planned
from sweep_tool.status.view import View
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import State

_PATIENCE = 10.0  # seconds to wait for running runs to stop, so that their states can be shown


@dataclass(frozen=True)
class Cancelled:
    view: View
    runs: int
    resume_with: list[tuple[str, ...]]  # the overrides of each launch that would take the runs up again


def cancel(query: Query) -> Cancelled:
    """Cancel the runs that are running or waiting. Running ones get their stop signal and grace time."""
    names_its_runs = bool(query.overrides) and query.others is not Others.ALL
    view = open_planned(replace(query, others=Others.NONE if names_its_runs else Others.UNDER_WAY))
    launches = [launch for launch in view.survey.launches if view.owner.owns(launch)]
    rows = one_per_run(row for row in view.rows if row.status.wanted)
    if not query.where:
        rows += _ancestors_to_cancel(view)
    elif launches:
        rows += [row for row in view.planned if row.hold and row.status.state == State.NEW and not row.is_blocked]
    resume_with = _overrides_of(rows, launches, query)
    view = view.with_notes(*_wanted_elsewhere(rows, view))
    for launch in launches:
        # A strategy would propose other runs in place of the cancelled ones. That is right only for `--where`.
        if not launch.manifest.steered or query.where:
            continue
        if not names_its_runs or tuple(launch.manifest.overrides) == query.overrides:
            launch.close()
        else:
            for group in {row.member.group for row in view.planned}:
                launch.drop_group(group)
    _stop(view, rows, launches)
    view = refreshed(view, {row.id for row in rows})
    statuses = view.survey.statuses(view.ancestors)
    view = replace(view, ancestors={id: replace(row, status=statuses[id]) for id, row in view.ancestors.items()})
    if names_its_runs and view.left_out:
        view = view.with_notes(
            "only the runs that the overrides name were considered; --all includes the sweep's others"
        )
    return Cancelled(view, len(rows), resume_with)


def cancel_unwanted(query: Query) -> Cancelled:
    """Cancel the runs of earlier launches that the file no longer has."""
    view = open_planned(replace(query, others=Others.NONE))
    rows = unwanted(view)
    view = view.with_notes(*_wanted_elsewhere(rows, view))
    _stop(view, rows, [launch for launch in view.survey.launches if view.owner.owns(launch)])
    return Cancelled(view, len(rows), resume_with=[])


def _stop(view: View, rows: list[Row], launches: list[Launch]) -> None:
    for row in rows:
        last = view.store.attempt(row.id, row.status.record.attempts)
        last.next().cancel()  # even for a running one, which may be interrupted before it sees the request
        if row.status.record.claim:
            last.cancel()
    view.survey.cancel_spare_jobs()
    running = [row.id for row in rows if row.status.state == State.RUNNING]
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline and any(view.store.read(id).claim for id in running):
        time.sleep(0.1)
    for launch in launches:
        if not launch.manifest.steered:
            close_if_complete(view.store, launch)


def _ancestors_to_cancel(view: View) -> list[Row]:
    """Return the runs of earlier sweeps in the chain that are going on for this sweep alone."""
    ids = {id for id, row in view.ancestors.items() if row.status.wanted and id in view.survey.wanted}
    for launch in view.store.all_launches() if ids else ():
        if launch.is_open() and not view.owner.owns(launch):
            ids -= launch.wanted().keys()
    return [view.ancestors[id] for id in sorted(ids)]


def _overrides_of(rows: list[Row], launches: list[Launch], query: Query) -> list[tuple[str, ...]]:
    others = {row.id for row in rows if not row.is_current}
    found = [tuple(each.manifest.overrides) for each in launches if others & each.wanted().keys()]
    if len(others) < len(rows) or not found:
        found.append(query.overrides)
    return list(dict.fromkeys(found))


def _wanted_elsewhere(rows: list[Row], view: View) -> list[str]:
    """Write a note for each other sweep that wants some of these runs, since they are cancelled for it too."""
    notes = []
    ids = {row.id for row in rows}
    for launch in view.store.all_launches():
        is_anothers = launch.is_open() and launch.is_readable() and not view.owner.owns(launch)
        if is_anothers and (shared := sorted(id[:8] for id in ids & launch.wanted().keys())):
            manifest = launch.manifest
            file = Path(manifest.locations["root"], manifest.file)
            if file.is_relative_to(Path.cwd()):
                file = file.relative_to(Path.cwd())
            names = ", ".join(shared) if len(shared) <= 5 else f"{len(shared):,} of these runs"
            command = shlex.join(["sweep", "launch", str(file), *manifest.overrides, "--retry"])
            notes.append(
                f"the sweep {manifest.sweep} also wants {names}, and a run is cancelled for every sweep; "
                f"to go on there: {command}"
            )
    return list(dict.fromkeys(notes))
