"""The state of runs now. It starts from the store's records, and adds what heartbeats and schedulers say."""

import re
from collections.abc import Iterable
from functools import cache

from sweep_tool.run.attempt.processes import is_alive
from sweep_tool.run.attempt.progress import last_activity
from sweep_tool.run.attempt.supervisor import WORKER_LOST
from sweep_tool.run.backlog import is_waiting
from sweep_tool.run.lease import Health, owner_health
from sweep_tool.sites.executor import JobMonitor, JobState
from sweep_tool.sites.registry import EXECUTORS
from sweep_tool.store.files import modified, tail
from sweep_tool.store.launches import Launch, Want
from sweep_tool.store.ledger import Status
from sweep_tool.store.records import FINISHED, Claim, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import Verdict, state_of
from sweep_tool.store.store import Store
from sweep_tool.text import span

NO_WORKER = "no worker is left"
QUIET = 60.0  # seconds without output before a running run's status mentions it
_LAUNCHING = 120.0  # seconds for which a launcher on another host is taken to be still starting its workers
_MANY = 200  # runs, past which one listing of the store is quicker than looking for each
_NOT_STARTED = RunRecord()


class Survey:
    """One look at a sweep. It writes no record, and asks a scheduler only if it needs to."""

    def __init__(self, store: Store, sweep: str, metric: str | None = None, earlier: "Survey | None" = None) -> None:
        """What an `earlier` look has only just learnt from a scheduler is not asked again."""
        self.store = store
        self.sweep = sweep
        self.metric = metric
        self.now = cache(store.now)
        self._waits: dict[tuple[str, str], str | None] = {}  # by launch and shape
        self.launches: list[Launch] = []  # the open ones
        self.wanted: dict[str, list[tuple[Launch, Want]]] = {}  # by run
        self._damaged: dict[str, None] = {}  # paths, in the order found
        self.unreadable: dict[str, str] = {}  # runs, each with the reason
        self._unserved: Launch | None = None  # a launch whose runs wait in vain
        for launch in store.launches(sweep):
            if launch.is_open():
                self._add(launch)
        self.monitors: dict[str, JobMonitor] = {
            kind: executor.monitor(
                store, sweep, self._launches_on(kind), self.now, earlier.monitors[kind] if earlier else None
            )
            for kind, executor in EXECUTORS.items()
        }

    def _add(self, launch: Launch) -> None:
        if not launch.is_readable():
            self._damaged[str(launch.manifest_file)] = None
            return
        self.launches.append(launch)
        for want in launch.wanted().values():
            self.wanted.setdefault(want.id, []).append((launch, want))
        self._damaged.update(dict.fromkeys(launch.damaged))

    def _launches_on(self, kind: str) -> list[Launch]:
        return [launch for launch in self.launches if launch.manifest.executor_kind == kind]

    @property
    def notes(self) -> list[str]:
        """What the user should know of the runs that were asked about so far."""
        notes = [f"{path} is damaged" for path in self._damaged]
        notes += [f"{self.store.path / id} shows as failed, because {why}" for id, why in self.unreadable.items()]
        notes += [note for monitor in self.monitors.values() for note in monitor.notes]
        if self._unserved:
            notes.append(_explain_no_worker(self._unserved))
        return notes

    def why_waiting(self, launch: Launch, shape: str) -> str | None:
        """Say what a launch's runs of this shape wait for. Return None if no worker will come for them."""
        if (launch.id, shape) not in self._waits:
            why: str | None = "being launched"
            if launch.is_submitted() or not self._launcher_lives(launch):
                why = self.monitors[launch.manifest.executor_kind].why_waiting(launch, shape)
            self._waits[launch.id, shape] = why
        return self._waits[launch.id, shape]

    def _launcher_lives(self, launch: Launch) -> bool:
        alive = is_alive(launch.manifest.launcher)
        if alive is None:
            return self.now() - (modified(launch.manifest_file) or 0) < _LAUNCHING
        return alive

    def has_workers(self, launch: Launch) -> bool:
        return any(self.why_waiting(launch, shape) for shape in launch.shapes())

    def cancel_spare_jobs(self) -> None:
        """Withdraw the workers that have yet to start and that no waiting run needs."""
        statuses = self.statuses(self.wanted)
        waiting = {id for id, status in statuses.items() if status.wanted and status.state != State.RUNNING}
        for kind, monitor in self.monitors.items():
            monitor.cancel_spare_jobs([each for each in self._launches_on(kind) if waiting & each.wanted().keys()])

    def statuses(self, ids: Iterable[str]) -> dict[str, Status]:
        ids = list(ids)
        present = self.store.run_ids() if len(ids) > _MANY else set(ids)
        records = {id: self.store.read_or_explain(id) if id in present else _NOT_STARTED for id in ids}
        return {id: self.status(id, record) for id, record in records.items()}

    def status(self, run_id: str, record: RunRecord) -> Status:
        if record.damaged:
            self._damaged.update(dict.fromkeys(record.damaged))
        state, reason = state_of(record, self.metric)
        if record.is_unreadable:
            self.unreadable[run_id] = reason or ""
        if state in FINISHED or record.is_unreadable:
            return Status(state, reason, record)
        if record.claim:
            state, reason = self._judge_holder(run_id, record, record.claim)
            if state == State.RUNNING:
                return Status(state, reason, record, wanted=True, served=True)
        is_lost = bool(record.claim) and state == State.INTERRUPTED  # the next worker will end the attempt, and go on
        wanting = [
            (launch, want)
            for launch, want in self.wanted.get(run_id, ())
            if is_lost or is_waiting(record, want, launch)
        ]
        if not wanting:
            return Status(state, reason, record)
        why = next(filter(None, (self.why_waiting(launch, want.shape) for launch, want in wanting)), None)
        if why is None and self._unserved is None:
            self._unserved, _ = wanting[-1]
        if state == State.INTERRUPTED:
            return Status(state, f"{reason}; {why or NO_WORKER}", record, wanted=True, served=bool(why))
        return Status(State.QUEUED, why or NO_WORKER, record, wanted=True, served=bool(why))

    def _judge_holder(self, run_id: str, record: RunRecord, claim: Claim) -> Verdict:
        """Judge an attempt that has no ending, by whether its worker is still there."""
        attempt = self.store.attempt(run_id, record.attempts)
        health = owner_health(self.store, attempt, claim, self.now())
        job = self._job_of(claim)
        note = attempt.read_stop_note()
        if health == Health.GONE or (job and job.is_over):
            if self.store.read(run_id) != record:  # it has ended since the record was read
                return Verdict(State.RUNNING)
            if note:
                return Verdict(note.state, note.reason)
            if record.cancelled or (job and job.was_cancelled):
                return Verdict(State.CANCELLED, "cancelled")
            detail = f" (its job is {job.state})" if job else ""
            return Verdict(State.INTERRUPTED, WORKER_LOST.reason + detail)
        if note:
            return Verdict(State.RUNNING, f"stopping: {note.reason}")
        if health == Health.SILENT:
            return Verdict(State.RUNNING, f"its worker on {claim.host} has missed heartbeats")
        quiet = self.now() - last_activity(attempt)
        if quiet > QUIET:
            return Verdict(State.RUNNING, f"silent for {span(quiet)} on {claim.host}")
        return Verdict(State.RUNNING)

    def _job_of(self, claim: Claim) -> JobState | None:
        return next(filter(None, (monitor.job_of(claim) for monitor in self.monitors.values())), None)


def _explain_no_worker(launch: Launch) -> str:
    """Say that no worker is left, with the last error in the newest job's log if there is one."""
    note = f"runs are waiting and {NO_WORKER}; launch again to go on"
    log = max(launch.jobs.rglob("*log*"), key=lambda path: modified(path) or 0, default=None)
    if log and (errors := re.findall(r"^.*error:.*$", tail(log), re.I | re.M)):
        return f"{note}. The last one said: {errors[-1].strip()[:300]} ({log})"
    return note
