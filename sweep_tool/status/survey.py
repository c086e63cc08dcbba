"""The state of runs now: the store's records first, then heartbeats, then the scheduler. Writes no record."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sweep_tool.attempt.outcome import last_activity, not_finite
from sweep_tool.attempt.processes import is_alive
from sweep_tool.attempt.supervisor import CANCELLED, WORKER_LOST
from sweep_tool.executors.local.executor import is_starting
from sweep_tool.executors.slurm import scheduler
from sweep_tool.executors.slurm.batch import allocation_for
from sweep_tool.executors.slurm.executor import HELD, executor_of
from sweep_tool.store.files import modified, tail
from sweep_tool.store.launches import Launch, Want
from sweep_tool.store.records import FINISHED, Ending, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.schema import Metric
from sweep_tool.worker.backlog import is_waiting, open_launches
from sweep_tool.worker.lease import Health, living_workers, owner_health
from sweep_tool.worker.shapes import resources_of

NO_WORKER = "no worker is left"
QUIET = 60.0  # seconds without output before a running run's status mentions it


@dataclass(slots=True)
class Status:
    state: State
    reason: str | None
    record: RunRecord
    wanted: bool = False  # some launch means to go on with it
    served: bool = False  # and has a worker that can


def span(seconds: float) -> str:
    """As in 45s, 12m 05s, 3h 20m or 2d 04h."""
    whole = round(seconds)
    for unit, name, part, part_name in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= unit:
            return f"{whole // unit}{name} {whole % unit // part:02}{part_name}"
    return f"{whole}s"


class Survey:
    """One look at a sweep. It calls squeue and sacct at most once each, and only if it needs them."""

    def __init__(self, store: Store, sweep: str, metric: Metric | None = None, read_only: bool = False) -> None:
        self.store = store
        self.sweep = sweep
        self.metric = metric
        self.read_only = read_only
        self.notes: dict[str, None] = {}
        self.launches = open_launches(store, sweep)
        readable = {launch.id for launch in self.launches}
        unreadable = (
            each
            for each in store.launches(sweep)
            if each.id not in readable and each.is_open() and not each.is_readable()
        )
        self._name_damage(str(launch.path / "manifest.json") for launch in unreadable)
        self.wanted: dict[str, list[tuple[Launch, Want]]] = {}
        for launch in self.launches:
            for want in launch.wanted().values():
                self.wanted.setdefault(want.id, []).append((launch, want))
            self._name_damage(launch.damaged)
        self._waits: dict[tuple[str, str], str | None] = {}
        self._names: dict[tuple[str, str], str] = {}

    def _name_damage(self, paths: Iterable[str]) -> None:
        self.notes.update(dict.fromkeys(f"{path} is damaged" for path in paths))

    @cached_property
    def now(self) -> float:
        return time.time() if self.read_only else self.store.now()

    def _job_name(self, launch: Launch, shape: str) -> str:
        if (launch.id, shape) not in self._names:
            executor = executor_of(self.store, launch)
            self._names[launch.id, shape] = executor.name(allocation_for(resources_of(shape), executor.settings))
        return self._names[launch.id, shape]

    def job_names(self, launch: Launch) -> set[str]:
        if launch.manifest.executor["kind"] != "slurm":
            return set()
        return {self._job_name(launch, shape) for shape in {want.shape for want in launch.wanted().values()}}

    @cached_property
    def jobs(self) -> dict[str, scheduler.Job] | None:
        names = {name for launch in self.launches for name in self.job_names(launch)}
        jobs = scheduler.queue(names) if names else []
        if jobs is None:
            self.notes["Slurm did not answer squeue; the states come from the store alone"] = None
        return None if jobs is None else {job.id: job for job in jobs}

    @cached_property
    def pools_at_work(self) -> set[str]:
        local = {launch.manifest.pool for launch in self.launches if is_starting(launch)}
        return local | {worker.pool for worker in living_workers(self.store, self.sweep, self.now) if not worker.job}

    def why_waiting(self, launch: Launch, shape: str) -> str | None:
        """None if no worker will come for runs of this shape."""
        if (launch.id, shape) not in self._waits:
            self._waits[launch.id, shape] = self._why_waiting(launch, shape)
        return self._waits[launch.id, shape]

    def _why_waiting(self, launch: Launch, shape: str) -> str | None:
        if not (launch.path / "staffed").exists():
            alive = is_alive(launch.manifest.launcher)
            if alive or (alive is None and self.now - (modified(launch.path / "manifest.json") or 0) < 120):
                return "being launched"
        if launch.manifest.executor["kind"] == "local":
            return "waiting for a free slot" if launch.manifest.pool in self.pools_at_work else None
        if self.jobs is None:
            return "waiting for Slurm"
        live = [job for job in self.jobs.values() if job.is_live]
        own = [job for job in live if job.name == self._job_name(launch, shape)]
        if pending := next((job for job in own if job.state == "PENDING"), None):
            return "pending in Slurm" + (f": {pending.reason}" if pending.reason != "None" else "")
        names = self.job_names(launch)
        held = (launch.path / HELD).exists() and any(job.name in names for job in live)
        return "waiting for a worker" if own or held else None

    def has_workers(self, launch: Launch) -> bool:
        return any(self.why_waiting(launch, shape) for shape in {want.shape for want in launch.wanted().values()})

    def statuses(self, ids: Iterable[str]) -> dict[str, Status]:
        ids = list(ids)
        present = self.store.run_ids() if len(ids) > 200 else set(ids)  # one listing saves looking for many
        records = {id: self.store.read(id) if id in present else _NOT_STARTED for id in ids}
        return {id: self._status(id, record) for id, record in records.items()}

    @cached_property
    def past(self) -> dict[str, str]:
        """The states of jobs that squeue has forgotten, but whose workers never retired."""
        forgotten = {worker.job for worker in self.store.workers.registered(self.sweep) if worker.job} - set(
            self.jobs or ()
        )
        past = scheduler.past_states(forgotten) if forgotten else {}
        if past is None:
            self.notes["sacct did not answer; the states come from squeue and the store"] = None
        return past or {}

    def finished(self, record: RunRecord, ending: Ending) -> Status:
        """It may have ended before the sweep named its metric."""
        if self.metric and (why := not_finite(ending.metrics, self.metric.name)):
            return Status(State.DIVERGED, why, record)
        return Status(ending.state, ending.reason, record)

    def _status(self, id: str, record: RunRecord) -> Status:
        if record.damaged:
            self._name_damage(record.damaged)
        ending = record.ending
        if ending and ending.state in FINISHED:
            return self.finished(record, ending)
        state, reason = record.state, CANCELLED.reason if record.cancelled else ending.reason if ending else None
        if record.claim:
            state, reason = self._held(id, record)
            if state == State.RUNNING:
                return Status(state, reason, record, wanted=True, served=True)
        lost = bool(record.claim) and state == State.INTERRUPTED
        wanting = [
            (launch, want) for launch, want in self.wanted.get(id, ()) if lost or is_waiting(record, want, launch)
        ]
        if not wanting:
            return Status(state, reason, record)
        why = next(filter(None, (self.why_waiting(launch, want.shape) for launch, want in wanting)), None)
        if why is None:
            self._explain_no_worker(wanting[-1][0])
        if state == State.INTERRUPTED:
            return Status(state, f"{reason}; {why or NO_WORKER}", record, True, bool(why))
        return Status(State.QUEUED, why or NO_WORKER, record, True, bool(why))

    def _held(self, id: str, record: RunRecord) -> tuple[State, str | None]:
        claim, attempt = record.claim, self.store.attempt(id, record.attempts)
        assert claim
        health = owner_health(self.store, attempt, claim, self.now)
        job = (self.jobs or {}).get(claim.job) if claim.job else None
        in_slurm = job.state if job else self.past.get(claim.job) if claim.job else None
        if health == Health.GONE or in_slurm in scheduler.ENDED or in_slurm == "PENDING":
            if self.store.read(id) != record:  # it has ended since the record was read
                return State.RUNNING, None
            if note := attempt.read_stop_note():
                return note.state, note.reason
            if record.cancelled or in_slurm == "CANCELLED":
                return State.CANCELLED, "cancelled"
            return State.INTERRUPTED, WORKER_LOST.reason + (f" (its job is {in_slurm})" if in_slurm else "")
        if note := attempt.read_stop_note():
            return State.RUNNING, f"stopping: {note.reason}"
        quiet = self.now - last_activity(attempt)
        if health == Health.SILENT:
            return State.RUNNING, f"its worker on {claim.host} has missed heartbeats"
        return State.RUNNING, f"silent for {span(quiet)} on {claim.host}" if quiet > QUIET else None

    def _explain_no_worker(self, launch: Launch) -> None:
        if any(note.startswith("runs are waiting") for note in self.notes):
            return
        note = f"runs are waiting and {NO_WORKER}; launch again to go on"
        logs = sorted((launch.path / "jobs").rglob("*log*"), key=lambda path: modified(path) or 0)
        errors = re.findall(r"^.*error:.*$", tail(logs[-1]), re.I | re.M) if logs else []
        self.notes[f"{note}. The last one said: {errors[-1].strip()[:300]} ({logs[-1]})" if errors else note] = None


_NOT_STARTED = RunRecord()
