"""One run's details, from the store. The fields here are those of `sweep show --json`."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sweep_tool.attempt.script import read_command
from sweep_tool.status.logs import NamedRun, launches_of
from sweep_tool.status.overview import open_as_launched
from sweep_tool.status.survey import Survey
from sweep_tool.store.files import Damaged
from sweep_tool.store.ledger import Status
from sweep_tool.store.ownership import Project
from sweep_tool.store.records import FINISHED
from sweep_tool.store.runs import Attempt
from sweep_tool.store.store import Store


@dataclass(frozen=True, kw_only=True)
class AttemptStory:
    attempt: int
    state: str
    host: str | None
    job: str | None
    started: float | None
    code: str | None
    commit: str | None
    seconds: float | None  # of this attempt alone
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class RunDetails:
    id: str
    state: str
    reason: str | None
    caveat: str
    sweeps: list[str]  # that have wanted it
    params: dict[str, Any]
    metrics: dict[str, Any]
    attempts: list[AttemptStory]
    command: str | None
    folder: str
    relative_files: str | None  # the folder of what its trainer wrote by relative paths, if there is any


def describe_run(named: NamedRun) -> RunDetails:
    """Describe a run as its sweep sees it: the one that the user named, or else the last to have wanted it."""
    store, run_id = named.store, named.id
    launches = launches_of(store, run_id)
    sweeps = list(dict.fromkeys(launch.manifest.sweep for launch, _ in launches))
    view = open_as_launched([launch for launch, _ in launches], Project(named.root, store), named.file)
    row = next((row for row in view.rows if row.id == run_id), None) if view else None
    statuses = [Survey(store, sweep).statuses([run_id])[run_id] for sweep in sweeps or [""]]
    status = max(statuses, key=lambda status: status.served)  # it is queued if any of its sweeps has a worker for it
    if row and row.status.state in FINISHED:
        status = row.status
    ending = status.record.ending
    attempts = store.attempt(run_id, status.record.attempts).so_far()
    commits = {launch.id: launch.manifest.commit for launch, _ in launches}
    entries = [entry for _, entry in launches]
    return RunDetails(
        id=run_id,
        state=status.state.value,
        reason=status.reason,
        caveat=view.caveat_text(row) if view and row else "",
        sweeps=sweeps,
        params=entries[-1].params if entries else {},
        metrics={name: value for name, (value, _) in ending.metrics.items()} if ending else {},
        attempts=[_describe_attempt(attempt, status, commits, store) for attempt in attempts],
        command=next(filter(None, map(read_command, reversed(attempts))), None),
        folder=str(store.path / run_id),
        relative_files=next((str(level) for level in store.attempt(run_id, 1).cwd_levels if level.exists()), None),
    )


def _describe_attempt(attempt: Attempt, status: Status, commits: dict[str, str | None], store: Store) -> AttemptStory:
    claim, ending, seconds = attempt.read_claim(), None, None
    with suppress(Damaged):
        ending = attempt.read_ending()
    if ending:
        before = attempt.previous_ending()
        seconds = round(ending.seconds - (before.seconds if before else 0), 3)
    outcome = (
        status if not ending or (attempt.number == status.record.attempts and status.state in FINISHED) else ending
    )
    code = claim.code if claim else None
    if (name := attempt.receipt()) and (receipt := store.receipts.read(name)):
        code = receipt.code
    return AttemptStory(
        attempt=attempt.number,
        state=outcome.state.value,
        host=claim.host if claim else None,
        job=claim.job if claim else None,
        started=claim.started if claim else None,
        code=code,
        commit=commits.get(claim.launch) if claim else None,
        seconds=seconds,
        reason=outcome.reason,
    )
