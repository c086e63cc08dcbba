"""The store: one folder for a project's runs, launches, workers and snapshots.

Each file has one writer, who appends to it or replaces it whole. A name that starts with a dot and is not listed here
is a draft, left by a write that was cut short.

- `store.json`: The format.
- `.gitignore`: A rule that keeps the store out of git.
- `clock`: Empty. Touching it tells the file server's time.
- `ID/work/`: The trainer's own folder, `${run.dir}`, which all attempts share.
- `ID/cwd/`: The trainer's working folder. Once the run is finished, only the files that the trainer wrote there are
  left.
- `ID/readings/`: The run's metrics as read with other patterns. You can delete it at any time.
- `ID/cleaned`: Empty. `sweep clean` has removed its checkpoints.
- `ID/unpacked`: Empty. The run came in a pack, so its checkpoints are elsewhere.
- `ID/result.json`: The second copy of a finished run's ending.
- `ID/attempt-N/`: One attempt. See `runs.py`.
- `sweeps/NAME/LAUNCH/`: One launch, named by its time. See `launches.py`.
- `sweeps/NAME/starts/`: Where `tune` began each walk, and whether it trusts that value.
- `sweeps/NAME/picks/`: The points that `target` chose, in order.
- `sweeps/NAME/predictions/`: What `target` predicted before it trained a run to confirm that.
- `sweeps/NAME/studies/`: What `search` proposed, and the values by which its studies are named.
- `sweeps/NAME/accepted/`: The caveats and the versions that you have accepted.
- `sweeps/NAME/told/`: Each try at a notification, and whether it was sent.
- `sweeps/NAME/left/`: An empty file for each job whose worker has retired.
- `sweeps/NAME/descendants/`: An empty file for each later sweep of a chain that has been launched.
- `active/ID`: Empty. It hints that the run has started and may need another attempt, so that workers look there
  first.
- `set-aside/ID.OTHER`: Empty. The folder OTHER has another result of the run ID, from `launch --retrain` or a pack.
- `partial-data/FINGERPRINT`: Empty. A folder with that fingerprint has only what a pack brought, and not its data.
- `saved-to/HASH/ID`: Empty. That run has saved a checkpoint in a folder outside the store.
- `receipts/`: What attempts really received. Attempts that received the same share a file.
- `workers/WORKER.json`: A worker. The file's time is its heartbeat.
- `workers/WORKER.evicted`, `workers/WORKER.retired`: The same file, once the worker is told to stop or has gone.
- `snapshots/HASH/`: A copy of the project. `.sources.json` lists the copied files, and `.used` has the time of its
  last launch.
- `code/HASH/`: The code that trained some unpacked runs. Nothing runs it.
- `wandb/`: How much of each run W&B has, and W&B's own files.
- `index/`: Caches of large sweeps' points, endings, predictions, curves and GPU time. You can delete it at any time.
"""

import errno
import os
import re
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.store import upgrade
from sweep_tool.store.choices import Choices
from sweep_tool.store.files import Damaged, create_once, encode, exists, folder_name, names_in, read_record, short_hash
from sweep_tool.store.launches import Launch
from sweep_tool.store.receipts import Accepted, Receipts
from sweep_tool.store.records import Claim, Ending, State
from sweep_tool.store.runs import Attempt, RunRecord, read_run
from sweep_tool.store.snapshot import Frozen
from sweep_tool.store.told import Told
from sweep_tool.store.workers import LeftJobs, Workers

FORMAT = 1
UNPACKED = "unpacked"  # marks a run or a launch that came in a pack

_UNWRITABLE = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)
RUN_ID = re.compile(r"[0-9a-f]{16}")


@dataclass
class _Header:
    format: int


class Store:
    """Opening a store writes nothing. `create` makes it, at the first launch."""

    may_write = True  # whether a look at it may leave caches behind

    def __init__(self, path: Path) -> None:
        self.path = path
        self.workers = Workers(path / "workers")
        self.snapshots = path / "snapshots"
        self.receipts = Receipts(path / "receipts")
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
        """Return the file server's time, which all hosts agree on. If the store cannot be written, use this host's."""
        try:
            (self.path / "clock").touch()
            return (self.path / "clock").stat().st_mtime
        except OSError as error:
            if error.errno in _UNWRITABLE:
                return time.time()
            raise  # this host's clock may be minutes out, which is enough to take a living worker for dead

    def read(self, run_id: str) -> RunRecord:
        record = read_run(self._prefix + run_id)
        if record.ending and record.ending.breakdowns is None:
            record.ending = upgrade.ending(record.ending, self.attempt(run_id, record.ending.attempt))
        return record

    def read_or_explain(self, run_id: str) -> RunRecord:
        """Read a run in order to show it. One that cannot be read counts as failed, so that nothing repeats it."""
        try:
            return self.read(run_id)
        except OSError as error:
            reason = f"its folder cannot be read: {error.strerror}"
            return RunRecord(ending=Ending(State.FAILED, 0, reason, receipts=[]), is_unreadable=True)

    def attempt(self, run_id: str, number: int) -> Attempt:
        return Attempt(self.path / run_id, number)

    def last_attempt(self, run_id: str, record: RunRecord) -> Attempt:
        """Return the attempt from which to read a run's metrics, in the reading that the record has."""
        return Attempt(self.path / run_id, record.attempts, record.reading)

    def frozen(self, snapshot: str) -> Frozen:
        return Frozen(self.path, snapshot)

    def accepted(self, sweep: str) -> Accepted:
        return Accepted(self.sweep_folder(sweep) / "accepted")

    def left_jobs(self, sweep: str) -> LeftJobs:
        return LeftJobs(self.sweep_folder(sweep) / "left")

    def told(self, sweep: str) -> Told:
        return Told(self.sweep_folder(sweep) / "told")

    def work_folder(self, run_id: str) -> Path:
        return self.attempt(run_id, 1).work

    def set_aside(self, run_id: str) -> None:
        """Move a run to another id, so that it counts as new and its result is kept."""
        self.keep_aside(run_id, self.path / run_id, time.time())

    def keep_aside(self, run_id: str, folder: Path, moment: float) -> None:
        """Move a folder of that run into the store, under an id that follows from the moment."""
        other = run_id[0] + short_hash(run_id, moment, length=15)
        (self.path / "set-aside").mkdir(exist_ok=True)
        (self.path / "set-aside" / f"{run_id}.{other}").touch()
        folder.rename(self.path / other)

    def runs_set_aside(self) -> dict[str, str]:
        """Return the id under which each such run was trained, by the id that it has now."""
        pairs = (name.partition(".")[::2] for name in sorted(names_in(self.path / "set-aside")))
        return {other: run_id for run_id, other in pairs if exists(self._prefix + other)}

    def note_cleaned(self, run_id: str) -> None:
        (self.path / run_id / "cleaned").touch()

    def is_cleaned(self, run_id: str) -> bool:
        return exists(f"{self._prefix}{run_id}/cleaned")

    def is_unpacked(self, run_id: str) -> bool:
        return exists(f"{self._prefix}{run_id}/{UNPACKED}")

    def note_partial_data(self, fingerprint: str) -> None:
        (self.path / "partial-data").mkdir(exist_ok=True)
        (self.path / "partial-data" / fingerprint).touch()

    def partial_data(self) -> set[str]:
        return set(names_in(self.path / "partial-data"))

    def run_ids(self) -> set[str]:
        return set(filter(RUN_ID.fullmatch, names_in(self.path)))

    def mark_active(self, run_id: str) -> None:
        """Hint that a run has started and may need another attempt. `run/backlog.py` explains the use of that."""
        with suppress(OSError):
            try:
                (self.path / "active" / run_id).touch()
            except FileNotFoundError:
                (self.path / "active").mkdir(exist_ok=True)
                (self.path / "active" / run_id).touch()

    def unmark_active(self, run_id: str) -> None:
        with suppress(OSError):
            (self.path / "active" / run_id).unlink()

    def active_ids(self) -> set[str]:
        return set(names_in(self.path / "active"))

    def active_claims(self) -> list[Claim]:
        return [claim for run_id in self.active_ids() if (claim := self.read_or_explain(run_id).claim)]

    def lacks_hard_links(self) -> bool:
        """Try a link where the store will be made. One that exists has them, since it was made with one."""
        if (self.path / "store.json").exists():
            return False
        nearest = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        with suppress(OSError), tempfile.TemporaryDirectory(prefix=".sweep-", dir=nearest) as folder:
            Path(folder, "file").touch()
            try:
                os.link(Path(folder, "file"), Path(folder, "link"))
            except OSError:
                return True
        return False

    def sweep_folder(self, sweep: str) -> Path:
        return self.path / "sweeps" / folder_name(sweep)

    def choices(self, sweep: str) -> Choices:
        return Choices(self.sweep_folder(sweep))

    def launches(self, sweep: str) -> list[Launch]:
        """List a sweep's launches, oldest first."""
        return self._launches_in(self.sweep_folder(sweep))

    def open_launches(self, sweep: str) -> list[Launch]:
        return [launch for launch in self.launches(sweep) if launch.is_open() and launch.is_readable()]

    def note_descendant(self, sweep: str, descendant: str) -> None:
        """Record that a later sweep of a chain launches this one's runs, so that nobody has to search for it."""
        folder = self.sweep_folder(sweep) / "descendants"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / folder_name(descendant)).touch()

    def descendant_launches(self, sweep: str) -> list[Launch]:
        names = names_in(self.sweep_folder(sweep) / "descendants")
        return [launch for name in sorted(names) for launch in self._launches_in(self.path / "sweeps" / name)]

    def all_launches(self) -> list[Launch]:
        folders = (self.path / "sweeps" / name for name in names_in(self.path / "sweeps"))
        return sorted((launch for folder in folders for launch in self._launches_in(folder)), key=lambda each: each.id)

    def _launches_in(self, folder: Path) -> list[Launch]:
        return [Launch(folder / name) for name in sorted(names_in(folder)) if name[0].isdigit()]

    def new_launch(self, sweep: str) -> Launch:
        """Name a launch by the time, to the millisecond, so that launches sort by age."""
        now = datetime.fromtimestamp(self.now(), UTC)
        stamp = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}"
        return Launch(self.sweep_folder(sweep) / f"{stamp}-{os.urandom(2).hex()}")


class UntouchedStore(Store):
    """For a look that promises to write nothing, not even the file from which it would read the server's time."""

    may_write = False

    def now(self) -> float:
        return time.time()


def store_of(launch: Launch) -> Store:
    sweep_folder = launch.path.parent
    return Store(sweep_folder.parent.parent)
