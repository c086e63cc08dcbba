"""One run, found by the start of its id: its details and its output. The fields here are those of `show --json`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.errors import SweepError
from sweep_tool.run.attempt.trainer_process import read_command
from sweep_tool.spec.project import find_root, store_path
from sweep_tool.status.overview import open_as_launched
from sweep_tool.status.survey import Survey
from sweep_tool.store.files import Damaged
from sweep_tool.store.launches import Entry, Launch
from sweep_tool.store.ledger import Status
from sweep_tool.store.ownership import Project
from sweep_tool.store.records import FINISHED
from sweep_tool.store.runs import Attempt
from sweep_tool.store.store import Store

# Finding a run by the start of its id, and reading its output.

_ASK_EVERY = 3.0


class NamedRun(NamedTuple):
    id: str
    store: Store
    root: Path  # of the project that is asking
    file: Path | None  # the sweep file, if the user gave one


def find_run(prefix: str, file: Path | None) -> NamedRun:
    """Find a run in the store of the sweep file's project, or else of the current folder's."""
    root = find_root(file.absolute().parent if file else Path.cwd())
    store = Store(store_path(root))
    ids = store.run_ids().union(*(launch.wanted() for launch in store.all_launches()))
    found = sorted(id for id in ids if id.startswith(prefix))
    if len(found) > 1:
        raise SweepError(f"{len(found)} runs start with '{prefix}' ({', '.join(found[:4])}); give more of the id")
    if not found:
        raise SweepError(f"no run in {store.path} starts with '{prefix}'; `sweep status FILE` lists the ids")
    return NamedRun(found[0], store, root, file)


def launches_of(store: Store, run_id: str) -> list[tuple[Launch, Entry]]:
    """List the launches that wanted a run, oldest first, each with what it knew of it."""
    found = []
    for launch in store.all_launches():
        with suppress(Damaged):
            if run_id in launch.wanted() and launch.is_readable():
                found.append((launch, launch.entry(launch.wanted()[run_id])))
    return found


def _new_output(attempt: Attempt, offsets: dict[Path, int]) -> Iterator[tuple[Path, bytes]]:
    for path in sorted(attempt.logs(), key=lambda path: path.name.startswith("stderr")):
        with path.open("rb") as file:
            file.seek(offsets.get(path, 0))
            while chunk := file.read(1 << 16):
                offsets[path] = file.tell()
                yield path, chunk


def read_output(store: Store, run_id: str, number: int | None, *, follow: bool) -> Iterator[tuple[Path, bytes]]:
    """Yield chunks of an attempt's logs, by default the last one's. With `follow`, go on until the run ends."""
    attempts = store.read(run_id).attempts
    if number is not None and not 1 <= number <= attempts:
        noun = "attempt" if attempts == 1 else "attempts"
        raise SweepError(f"--attempt: {run_id} has had {attempts} {noun}")
    if not attempts and not follow:
        raise SweepError(f"{run_id} has not started, so it has no output yet; --follow waits for it")
    sweeps = {launch.manifest.sweep for launch, _ in launches_of(store, run_id)} if follow else set()
    offsets: dict[Path, int] = {}
    current = number or max(1, attempts)
    asked = 0.0
    while True:
        if follow and time.monotonic() > asked + _ASK_EVERY:  # this may call squeue, so not at every turn
            asked = time.monotonic()
            follow = any(Survey(store, sweep).statuses([run_id])[run_id].served for sweep in sweeps)
        last = max(current, store.read(run_id).attempts if sweeps else 0)
        for later in range(current, last + 1):
            yield from _new_output(store.attempt(run_id, later), offsets)
        if not follow:
            return
        current = last
        time.sleep(0.3)


# One run's details, from the store. The fields here are those of `sweep show --json`.


@dataclass(frozen=True, kw_only=True)
class AttemptStory:
    attempt: int
    state: str
    host: str | None
    gpu_kind: str | None
    driver: str | None
    job: str | None
    started: float | None
    code: str | None
    commit: str | None
    seconds: float | None  # of this attempt alone
    reason: str | None
    packages: dict[str, str]  # the version of each, and of `python`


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
    is_unpacked: bool  # it came in a pack, without its checkpoint


def describe_run(named: NamedRun) -> RunDetails:
    """Describe a run as its sweep sees it: the one that the user named, or else the last to have wanted it."""
    store, run_id = named.store, named.id
    launches = launches_of(store, store.runs_set_aside().get(run_id, run_id))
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
        is_unpacked=store.is_unpacked(run_id) and not store.work_folder(run_id).exists(),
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
        gpu_kind=claim.gpu_kind if claim else None,
        driver=claim.driver if claim else None,
        job=claim.job if claim else None,
        started=claim.started if claim else None,
        code=code,
        commit=commits.get(claim.launch) if claim else None,
        seconds=seconds,
        reason=outcome.reason,
        packages=attempt.packages(),
    )
