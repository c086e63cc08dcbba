"""Waiting for a launch, and cancelling runs."""

import time
from collections.abc import Callable

from sweep_tool.errors import SweepError
from sweep_tool.executors.slurm import scheduler
from sweep_tool.launching.launch import Launched
from sweep_tool.status.view import View
from sweep_tool.store.records import State
from sweep_tool.worker.backlog import close_if_complete
from sweep_tool.worker.steering import Steering

MAX_BARREN_STARTS = 3  # workers in a row that come and go without starting a run
_SLURM_EVERY = 3.0  # seconds between looks, each of which is a call to squeue
_CANCEL_PATIENCE = 10.0


def wait(view: View, launched: Launched, show: Callable[[], None] = lambda: None) -> None:
    """Keep the view fresh, and call `show` after each look, until none of the launch's runs is going on.

    Ctrl-C stops a local launch, and is raised again once its runs have saved. Slurm's jobs carry on.
    """
    try:
        _watch(view, launched, show)
    except KeyboardInterrupt:
        if launched.executor.waits:
            launched.launch.stop()
            _watch(view, launched, show)
        raise


def _watch(view: View, launched: Launched, show: Callable[[], None]) -> None:
    local = launched.executor.waits
    barren, attempts, launch = 0, -1, launched.launch
    proposed = len(launch.wanted())
    while True:
        began = time.monotonic()
        was_open = launch.is_open()
        view.follow()
        if launch.manifest.steered:
            launched.ids.update(launch.wanted(), (row.id for row in view.rows if row.status.wanted))
        show()
        statuses = [row.status for row in view.rows if row.id in launched.ids]
        if launched.launch.is_stopped():
            claims = (status.record.claim for status in statuses if status.state == State.RUNNING)
            if not any(claim and claim.launch == launched.launch.id for claim in claims):
                return
        elif not any(status.wanted for status in statuses):
            if not (launch.manifest.steered and was_open):
                return
            close_if_complete(view.store, launch, Steering(view.store, launch, view.plan).advance)
        elif not any(status.served for status in statuses):
            # A local worker that died is replaced. A Slurm job that is missing may have been cancelled, so is not;
            # but a strategy's new runs get jobs from here, in case compute nodes cannot submit.
            has_new_runs, proposed = len(launch.wanted()) > proposed, len(launch.wanted())
            before, attempts = attempts, sum(status.record.attempts for status in statuses)
            barren = barren + 1 if attempts == before else 0
            if barren >= (MAX_BARREN_STARTS if local else 1) and not has_new_runs:
                return
            try:
                if local or has_new_runs:
                    launched.executor.top_up(launched.launch)
            except (SweepError, OSError) as error:
                view.notes.append(str(error))
                return
        time.sleep(max(0.2, 10 * (time.monotonic() - began)) if local else _SLURM_EVERY)


def cancel(view: View) -> int:
    """Cancel the view's runs that are running or waiting. Running ones get their stop signal and grace time."""
    rows = {row.id: row for row in view.rows if row.status.wanted}
    for launch in view.survey.launches if view.groups is None else ():
        if launch.manifest.steered:  # or its strategy would propose others in their place
            launch.close()
    for id, row in rows.items():
        last = view.store.attempt(id, row.status.record.attempts)
        last.next().cancel()  # even for a running one, which may be interrupted before it sees the request
        if row.status.record.claim:
            last.cancel()
    survey = view.survey
    names = {launch.id: survey.job_names(launch) for launch in survey.launches}
    waiting = survey.statuses(survey.wanted)
    needed = {id for id, status in waiting.items() if status.wanted and status.state != State.RUNNING}
    busy = {name for launch in survey.launches if needed & launch.wanted().keys() for name in names[launch.id]}
    spare = [job.id for job in (survey.jobs or {}).values() if job.state == "PENDING" and job.name not in busy]
    if spare:
        scheduler.ask("scancel", "--state=PENDING", *spare)
    deadline = time.monotonic() + _CANCEL_PATIENCE
    while time.monotonic() < deadline and any(
        view.store.read(id).claim for id in rows if rows[id].status.state == State.RUNNING
    ):
        time.sleep(0.1)
    for launch in survey.launches:
        if not launch.manifest.steered:
            close_if_complete(view.store, launch)
    view.refresh(set(rows))
    return len(rows)
