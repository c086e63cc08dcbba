"""A worker's hold on its attempts, and how others judge it."""

import os
import threading
import time
from enum import Enum, auto
from functools import partial

from sweep_tool.run.attempt.guard import Guard
from sweep_tool.run.attempt.processes import is_alive, kill_all, process_id
from sweep_tool.store.files import modified, patiently
from sweep_tool.store.records import Claim
from sweep_tool.store.runs import Attempt
from sweep_tool.store.store import Store
from sweep_tool.store.workers import WorkerRecord

BEATS_PER_LEASE = 8
_MISSED_BEATS = 3  # before a worker counts as silent
_REGISTERING = 2.0  # seconds for which to keep trying


class Lease:
    """Registers a worker, and renews its heartbeat from a thread until the block ends."""

    def __init__(self, store: Store, sweep: str, pool: str, seconds: float, job: str | None) -> None:
        self.store = store
        now = patiently(store.now, _REGISTERING)
        self.record = WorkerRecord(f"{process_id()}-{os.urandom(2).hex()}", sweep, pool, seconds, now, job)
        self.ended = threading.Event()
        self.is_revoked = False  # another worker has taken its place

    def __enter__(self) -> "Lease":
        start = time.monotonic()
        patiently(partial(self.store.workers.register, self.record), _REGISTERING)
        if self.record.job:  # it may have been requeued
            self.store.left_jobs(self.record.sweep).remove(self.record.job)
        self.guard = Guard(self.record.id, start + self.record.lease)
        threading.Thread(target=self._renew, daemon=True).start()
        return self

    def _renew(self) -> None:
        while not self.ended.wait(self.record.lease / BEATS_PER_LEASE):
            start = time.monotonic()  # taken first, so that the guard's deadline is never later than others assume
            try:
                self.store.workers.beat(self.record.id)
                self.guard.extend(start + self.record.lease)
            except OSError as error:
                self.is_revoked = isinstance(error, FileNotFoundError)

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self.guard.close()
        if kill_all(f"{self.record.id}/"):
            self.store.workers.retire(self.record.id)
        if self.record.job:  # before the worker's last look, so that whoever adds a run after that submits a job for it
            self.store.left_jobs(self.record.sweep).add(self.record.job)


class Health(Enum):
    ALIVE = auto()
    SILENT = auto()  # has missed heartbeats, but may still be training
    GONE = auto()


def health(store: Store, worker: str, lease: float, now: float, since: float | None = None) -> Health:
    """Judge a worker by its heartbeat. `since` is when it was last known to live, in case its file is not found."""
    if is_alive(worker) is False:
        return Health.GONE
    beat = store.workers.last_beat(worker)
    if beat is None and store.workers.is_retired(worker):
        return Health.GONE
    silence = now - (beat or since or 0)
    if silence > 2 * lease:
        return Health.GONE
    return Health.SILENT if silence > _MISSED_BEATS * lease / BEATS_PER_LEASE else Health.ALIVE


def owner_health(store: Store, attempt: Attempt, claim: Claim, now: float) -> Health:
    return health(store, claim.worker, claim.lease, now, modified(attempt.file("claim.json")))


def living_workers(store: Store, sweep: str, now: float) -> list[WorkerRecord]:
    records = store.workers.registered(sweep)
    return [record for record in records if health(store, record.id, record.lease, now, record.since) != Health.GONE]
