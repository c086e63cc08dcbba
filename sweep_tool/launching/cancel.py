"""Cancelling a sweep's runs."""

import time
from dataclasses import dataclass, replace

from sweep_tool.status.opening import Others, Query, open_planned
from sweep_tool.status.rows import Row, one_per_run
from sweep_tool.status.view import PlannedView
from sweep_tool.store.records import State
from sweep_tool.worker.backlog import close_if_complete

_PATIENCE = 10.0  # seconds to wait for running runs to stop, so that their states can be shown


@dataclass(frozen=True)
class Cancelled:
    view: PlannedView
    runs: int
    resume_with: list[tuple[str, ...]]  # the overrides of each launch that would take the runs up again


def cancel(query: Query) -> Cancelled:
    """Cancel the runs that are running or waiting. Running ones get their stop signal and grace time."""
    view = open_planned(replace(query, others=Others.UNDER_WAY))
    rows = one_per_run(row for row in view.rows if row.status.wanted)
    launches = view.survey.launches
    resume_with = _overrides_of(rows, view, query)
    if view.groups is None:
        for launch in launches:
            if launch.manifest.steered:  # or its strategy would propose other runs in their place
                launch.close()
    for row in rows:
        last = view.store.attempt(row.id, row.status.record.attempts)
        last.next().cancel()  # even for a running one, which may be interrupted before it sees the request
        if row.status.record.claim:
            last.cancel()
    view.survey.dismiss_spare_workers()
    running = [row.id for row in rows if row.status.state == State.RUNNING]
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline and any(view.store.read(id).claim for id in running):
        time.sleep(0.1)
    for launch in launches:
        if not launch.manifest.steered:
            close_if_complete(view.store, launch)
    view.refresh({row.id for row in rows})
    return Cancelled(view, len(rows), resume_with)


def _overrides_of(rows: list[Row], view: PlannedView, query: Query) -> list[tuple[str, ...]]:
    others = {row.id for row in rows if not row.is_current}
    found = [tuple(each.manifest.overrides) for each in view.survey.launches if others & each.wanted().keys()]
    if len(others) < len(rows) or not found:
        found.append(query.overrides)
    return list(dict.fromkeys(found))
