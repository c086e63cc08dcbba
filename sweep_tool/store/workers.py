"""Workers' heartbeats.

A worker holds its attempts on a lease of T seconds, which it renews by touching its file. One that cannot renew
for T ends its trainers; others wait for proof of its death, or for 2T of silence on the file server's clock.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.store.files import Damaged, encode, modified, names_in, read_record, replace

DEFAULT_LEASE = 120.0


@dataclass
class WorkerRecord:
    id: str
    sweep: str
    pool: str
    lease: float
    since: float  # on the file server's clock
    job: str | None = None


@dataclass(frozen=True)
class Workers:
    folder: Path

    def register(self, record: WorkerRecord) -> None:
        self.folder.mkdir(exist_ok=True)
        replace(self.folder / f"{record.id}.json", encode(record))

    def beat(self, worker: str) -> None:
        os.utime(self.folder / f"{worker}.json")  # with no time given, NFS uses the server's

    def last_beat(self, worker: str) -> float | None:
        return modified(self.folder / f"{worker}.json") or modified(self.folder / f"{worker}.evicted")

    def evict(self, worker: str) -> None:
        """Make a worker's heartbeats fail. It may train on until its lease runs out, so this is no proof of death."""
        with suppress(OSError):
            (self.folder / f"{worker}.json").rename(self.folder / f"{worker}.evicted")

    def retire(self, worker: str) -> None:
        """Record that a worker holds nothing any more. If it is still alive, its next heartbeat fails."""
        for suffix in ("json", "evicted"):
            with suppress(OSError):
                (self.folder / f"{worker}.{suffix}").rename(self.folder / f"{worker}.retired")

    def is_retired(self, worker: str) -> bool:
        return (self.folder / f"{worker}.retired").exists()

    def registered(self, sweep: str) -> list[WorkerRecord]:
        """List a sweep's workers that have not retired, whether they live or not, oldest first."""
        records = []
        for name in names_in(self.folder):
            with suppress(Damaged):
                if name.endswith(".json") and (record := read_record(WorkerRecord, self.folder / name)):
                    records.append(record)
        return sorted((record for record in records if record.sweep == sweep), key=lambda r: (r.since, r.id))


@dataclass(frozen=True)
class LeftJobs:
    """The jobs whose workers have retired. A scheduler lists one as running for a while, but it takes no more runs."""

    folder: Path

    def add(self, job: str) -> None:
        with suppress(OSError):
            self.folder.mkdir(exist_ok=True)
            (self.folder / job).touch()

    def remove(self, job: str) -> None:
        with suppress(OSError):
            (self.folder / job).unlink()

    def ids(self) -> set[str]:
        return set(names_in(self.folder))
