"""The store: one folder for a project's runs, launches, workers and snapshots."""

import hashlib
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.store.files import Damaged, create_once, encode, names_in, read_record
from sweep_tool.store.launches import Launch
from sweep_tool.store.runs import Attempt, RunRecord, read_run
from sweep_tool.store.workers import Workers

FORMAT = 1

_RUN_ID = re.compile(r"[0-9a-f]{16}")


@dataclass
class _Header:
    format: int


def folder_name(sweep: str) -> str:
    """A sweep's name where it is safe for a folder and a Slurm job, and otherwise something like it."""
    safe = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", sweep)[:60]
    return safe if safe == sweep else f"{safe}-{hashlib.sha256(sweep.encode(errors='replace')).hexdigest()[:6]}"


class Store:
    """Opening one writes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.workers = Workers(path / "workers")
        self.snapshots = path / "snapshots"
        self._prefix = f"{path}/"
        with suppress(Damaged):
            header = read_record(_Header, path / "store.json")
            if header and header.format != FORMAT:
                raise SweepError(
                    f"{path} has format {header.format}, from a later version of sweep; upgrade to read it"
                )

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if create_once(self.path / "store.json", encode(_Header(FORMAT))):
                create_once(self.path / ".gitignore", "*\n")
        except OSError as error:
            raise SweepError(
                f"cannot write the store {self.path}: {error.strerror}; "
                "set SWEEP_STORE to a writable folder on a file system with hard links"
            ) from None

    def now(self) -> float:
        """The file server's time or, where the store cannot be written, this machine's."""
        with suppress(OSError):
            (self.path / "clock").touch()
            return (self.path / "clock").stat().st_mtime
        return time.time()

    def read(self, run_id: str) -> RunRecord:
        return read_run(self._prefix + run_id)

    def attempt(self, run_id: str, number: int) -> Attempt:
        return Attempt(self.path / run_id, number)

    def run_ids(self) -> set[str]:
        return set(filter(_RUN_ID.fullmatch, names_in(self.path)))

    def sweep_folder(self, sweep: str) -> Path:
        return self.path / "sweeps" / folder_name(sweep)

    def launches(self, sweep: str) -> list[Launch]:
        """Oldest first."""
        return self._launches_in(self.sweep_folder(sweep))

    def all_launches(self) -> list[Launch]:
        folders = (self.path / "sweeps" / name for name in names_in(self.path / "sweeps"))
        return sorted((launch for folder in folders for launch in self._launches_in(folder)), key=lambda x: x.id)

    def _launches_in(self, folder: Path) -> list[Launch]:
        return [Launch(folder / name) for name in sorted(names_in(folder)) if name[0].isdigit()]

    def new_launch(self, sweep: str) -> Launch:
        stamp = datetime.fromtimestamp(self.now(), UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]
        return Launch(self.sweep_folder(sweep) / f"{stamp}-{os.urandom(2).hex()}")
