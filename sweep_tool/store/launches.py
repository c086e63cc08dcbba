"""A launch: its immutable manifest, the runs that it wants, and whether it still wants them.

A launch's folder has these files.

- `manifest.json`: The sweep file's name, the overrides, the executor's settings and the snapshot.
- `sweep-files.json`: The text of the sweep file, and of those before it in a chain.
- `batch-N.jsonl`: The runs that the launch should train, then each point with its run. `tune`, `search`, `target`,
  `branch` and `from` add more batches.
- `packed.json`: A copy of a closed launch's later batches, if there are many. One file is quicker to read.
- `staffed`: Empty. It is there once the launcher has started its workers.
- `held`: Empty. It is there if Slurm's limits allowed fewer jobs than the launch could use.
- `first-N`: The id of one of the first runs to start, for `stop_after_failures`.
- `dropped/ID`: Empty. That run is left to a later launch.
- `dropped/group-ID`: Empty. `cancel` has ended that walk, study or branch.
- `superseded`: Empty. A later launch has other settings, so its strategy adds no more runs.
- `withdrawn`: Empty. A later launch has taken over all of its runs that have not begun.
- `gpu-hours`, `stop-rules.json`: A later launch's `budget.gpu_hours` and `stop`, which replace its own.
- `last-look`: Empty. Its time says when a worker last looked for news to tell.
- `one-job`: The size of its only Slurm job, where a user may have just one.
- `capped`: Why no new run may start. Those under way go on.
- `closed`: Why no more attempts will start. It is empty if the launch simply finished.
- `unpacked`: Empty. The launch came in a pack. It is always closed.
- `stop`: Empty. Ctrl-C has asked the launch's runs to stop.
- `jobs/`: The workers' logs, submitit's scripts and pickles, markers of local workers, and orders for later nodes.
"""

import io
import json
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from sweep_tool.errors import SweepError
from sweep_tool.store.files import NOT_FOUND, Damaged, create_once, encode, exists, names_in, read_record, replace, tail

REACHED = "the budget is reached, so no more runs start; raise it to go on"

_FIRST_BATCH, _PACK = "batch-000001.jsonl", "packed.json"
_WORTH_PACKING = 20  # batches
_ENTRY_ID = re.compile(rb'\{"id": "(?P<id>\w+)"')  # how each entry of a batch begins


class Terms(NamedTuple):
    """Whose budget a run counts against, and how. `Manifest` describes each field."""

    file: str
    gpu_hours: float | None
    keeps_budget: bool


@dataclass(frozen=True)
class StopRules:
    """The sweep file's `stop`."""

    section: dict[str, Any] = field(default_factory=dict)
    prunes: bool = False  # so the launch must not resume a pruned run


@dataclass
class Manifest:
    format: int
    sweep: str
    file: str  # the sweep file, relative to the project root
    overrides: list[str]
    executor: dict[str, Any]  # its settings, as the sweep file's schema has them
    pool: str  # workers serve every launch of their sweep that has their pool
    locations: dict[str, str]  # what ${root}, ${python} and ${paths.*} stand for
    snapshot: str  # the trainers' working folder, relative to the store
    code: str  # a hash of the sources in it
    launcher: str  # the process that wrote this
    user: int | None = None  # whose jobs serve it
    commit: str | None = None
    version: str = ""  # of sweep itself
    project_marks: list[str] = field(default_factory=list)  # see ownership.py
    linked_code: list[str] = field(default_factory=list)  # links in the snapshot that lead to code
    devices: list[str] = field(default_factory=list)  # for a local worker
    gpu_hours: float | None = None  # the sweep's budget
    mirrors: bool = False  # its workers copy their runs to W&B
    notifies: bool = False
    secret_variables: list[str] = field(default_factory=list)  # that its trainers do not get
    stop: dict[str, Any] = field(default_factory=dict)  # the fields of its StopRules
    prunes: bool = False  # so it does not resume pruned runs
    # For a launch whose strategy adds batches:
    steered: bool = False
    keeps_budget: bool = False  # its strategy does, and counts only the runs of such launches
    shapes: list[str] = field(default_factory=list)  # of the runs that it may come to want
    groups: list[str] | None = None  # the walks, studies or branches that it is narrowed to
    limit: int | None = None
    retries: dict[str, int] = field(default_factory=dict)  # see Want.retry
    ancestors: dict[str, dict[str, Any]] = field(default_factory=dict)  # the fields of each one's Terms, by its name

    def terms(self, ancestor: str | None = None) -> Terms:
        """Return the terms for the sweep's own runs, or for those that it launches for an ancestor."""
        return Terms(**self.ancestors[ancestor]) if ancestor else Terms(self.file, self.gpu_hours, self.keeps_budget)

    @property
    def executor_kind(self) -> str:
        return self.executor["kind"]


@dataclass
class Entry:
    """One point of a launch."""

    id: str
    params: dict[str, Any]
    run: dict[str, Any]  # its composed configuration

    @property
    def ancestor(self) -> str | None:
        """The sweep that it belongs to, if that is not the launch's own but an earlier one of its chain."""
        return self.run.get("sweep")


class Wish(NamedTuple):
    """A `Want` before its batch is written."""

    shape: str
    retry: int


@dataclass(frozen=True, slots=True)
class Want:
    """A run that a launch wants finished."""

    id: str
    shape: str  # the kind of worker that it needs
    retry: int  # the attempt whose failure the launch overrides, or 0
    batch: str
    offset: int  # of its entry in that file


def batch_text(entries: Iterable[Entry], wanted: dict[str, Wish]) -> str:
    """Return a batch as JSON Lines.

    The first line lists the wanted runs, each with the offset of its entry from the end of that line. An entry for each
    point follows.
    """
    lines = []
    offsets: dict[str, int] = {}
    position = 0
    for entry in entries:
        lines.append(encode(entry))
        offsets.setdefault(entry.id, position)
        position += len(lines[-1])  # the text is ASCII
    head = encode([[id, shape, retry, offsets[id]] for id, (shape, retry) in wanted.items()])
    return "".join([head, *lines])


class Launch:
    """Its points come in batches: one at the start, and more whenever a strategy proposes some."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.jobs = path / "jobs"  # the executor's own files
        self._wanted: dict[str, Want] = {}
        self._batches: set[str] = set()
        self.damaged: list[str] = []

    @property
    def began(self) -> datetime:
        day, time, *_ = self.id.split("-")
        return datetime.strptime(day + time, "%Y%m%d%H%M%S").replace(tzinfo=UTC)

    @property
    def manifest_file(self) -> Path:
        return self.path / "manifest.json"

    @cached_property
    def manifest(self) -> Manifest:
        manifest = read_record(Manifest, self.manifest_file)
        if manifest is None:
            raise Damaged(self.manifest_file)
        return manifest

    def is_readable(self) -> bool:
        with suppress(Damaged):
            return bool(self.manifest)
        return False

    def publish(self, manifest: Manifest) -> None:
        """Write the manifest. This is the last step of writing a launch, since nobody looks at one without it."""
        replace(self.manifest_file, encode(manifest))

    def keep_sweep_files(self, texts: dict[str, str]) -> None:
        """Keep the sweep's files, by their paths in the project. They are edited too often to be in a snapshot."""
        replace(self.path / "sweep-files.json", encode(texts))

    def sweep_files(self, *, is_strict: bool = False) -> dict[str, str]:
        """Return those texts. Some launches have none, since their snapshots hold the files.

        A damaged copy counts as none, so that a later launch can take over. With `is_strict`, it raises instead.
        """
        try:
            return json.loads((self.path / "sweep-files.json").read_bytes())
        except NOT_FOUND:
            return {}
        except ValueError:
            if not is_strict:
                return {}
            raise SweepError(f"{self.path / 'sweep-files.json'} is damaged; launch again") from None

    def add_batch(self, entries: Iterable[Entry], wanted: dict[str, Wish]) -> bool:
        """Add points, and want the runs whose ids are in `wanted`.

        Return False, and add nothing, if someone else has added a batch since `wanted()` was last called.
        """
        return create_once(self.path / f"batch-{len(self._batches) + 1:06}.jsonl", batch_text(entries, wanted))

    def batch_names(self) -> list[str]:
        return sorted(name for name in names_in(self.path) if name.startswith("batch-"))

    @cached_property
    def _packed(self) -> dict[str, str]:
        with suppress(ValueError, *NOT_FOUND):
            return dict(json.loads((self.path / _PACK).read_bytes()))
        return {}

    def _open_batch(self, name: str) -> BinaryIO:
        if name > _FIRST_BATCH and name in self._packed:
            return io.BytesIO(self._packed[name].encode())
        return (self.path / name).open("rb")

    def _pack(self) -> None:
        """Copy a strategy's many small batches into one file, which is quicker to read."""
        later = self.batch_names()[1:]
        if len(later) >= _WORTH_PACKING:
            replace(self.path / _PACK, encode({name: (self.path / name).read_text() for name in later}))

    def wanted(self) -> dict[str, Want]:
        """Return the wanted runs by id. Each call reads only the batches that are new."""
        for name in self.batch_names():
            if name not in self._batches:
                try:
                    with self._open_batch(name) as file:
                        for id, shape, retry, offset in json.loads(file.readline()):
                            self._wanted.setdefault(id, Want(id, shape, retry, name, file.tell() + offset))
                except (ValueError, TypeError, *NOT_FOUND):
                    self.damaged.append(str(self.path / name))
                self._batches.add(name)
        return self._wanted

    def shapes(self) -> set[str]:
        return {want.shape for want in self.wanted().values()}

    def entry(self, want: Want) -> Entry:
        try:
            with self._open_batch(want.batch) as file:
                file.seek(want.offset)
                return Entry(**json.loads(file.readline()))
        except (ValueError, TypeError, *NOT_FOUND):
            raise Damaged(self.path / want.batch) from None

    def entries(self, skip: Container[str] = ()) -> Iterator[Entry]:
        """Yield every point, except those whose run's id is in `skip`, which are not even parsed."""
        for name in self.batch_names():
            with suppress(*NOT_FOUND), self._open_batch(name) as file:
                file.readline()
                for line in file:
                    start = _ENTRY_ID.match(line)
                    if start and start["id"].decode() not in skip:
                        with suppress(ValueError, TypeError):
                            yield Entry(**json.loads(line))

    def close(self, reason: str = "") -> None:
        """Let no more of its runs start. Give a reason only if the user should hear of it."""
        with suppress(OSError, ValueError):
            if create_once(self.path / "closed", reason):
                self._pack()

    def drop(self, run_id: str) -> None:
        """Leave a run to a later launch."""
        (self.path / "dropped").mkdir(exist_ok=True)
        (self.path / "dropped" / run_id).touch()

    def drop_group(self, group: str) -> None:
        """Let its strategy add no more runs to one walk, study or branch."""
        self.drop(f"group-{group}")

    def dropped_groups(self) -> set[str]:
        return {name.removeprefix("group-") for name in names_in(self.path / "dropped") if name.startswith("group-")}

    def supersede(self) -> None:
        """Let its strategy add no more runs, since a later launch has other settings."""
        (self.path / "superseded").touch()

    def withdraw(self) -> None:
        """Leave all of its runs that have not begun to a later launch."""
        (self.path / "withdrawn").touch()

    def is_withdrawn(self) -> bool:
        return exists(f"{self.path}/withdrawn")

    def reinstate(self) -> None:
        """Give it its runs back, since the later launch could not start."""
        for name in ("withdrawn", "superseded"):
            (self.path / name).unlink(missing_ok=True)

    def is_superseded(self) -> bool:
        return exists(f"{self.path}/superseded")

    def set_gpu_hours(self, hours: float) -> None:
        replace(self.path / "gpu-hours", str(hours))

    def gpu_hours(self, ancestor: str | None) -> float | None:
        """Return the cap on its own or an ancestor's runs. A later launch may have changed the former."""
        with suppress(ValueError):
            if not ancestor:
                return float(tail(self.path / "gpu-hours"))
        return self.manifest.terms(ancestor).gpu_hours

    def set_stop_rules(self, rules: StopRules) -> None:
        replace(self.path / "stop-rules.json", encode(rules))

    def stop_rules(self) -> StopRules:
        """Return its own rules, or those that a later launch has put in their place."""
        with suppress(Damaged):
            if changed := read_record(StopRules, self.path / "stop-rules.json"):
                return changed
        return StopRules(**self.manifest.stop)

    def resumes_pruned_runs(self) -> bool:
        return not (self.manifest.prunes or self.stop_rules().prunes)

    def cap(self, reason: str) -> None:
        """Let runs that have begun go on, and no others start."""
        create_once(self.path / "capped", reason)

    def has_dropped(self, run_id: str) -> bool:
        return exists(f"{self.path}/dropped/{run_id}")

    def still_wants(self, run_id: str, *, has_begun: bool) -> bool:
        if self.has_dropped(run_id):
            return False
        return has_begun or not (exists(f"{self.path}/capped") or self.is_withdrawn())

    def holds_back_runs(self) -> bool:
        """Say whether it may no longer want some run that has not started."""
        return not self.is_open() or not {"dropped", "capped", "withdrawn"}.isdisjoint(names_in(self.path))

    def note_submitted(self) -> None:
        """Record that the launcher has started its workers. Until then, having none is no fault."""
        with suppress(OSError):
            (self.path / "staffed").touch()

    def is_submitted(self) -> bool:
        return (self.path / "staffed").exists()

    def note_short_of_workers(self) -> None:
        """Record that it could use more workers than it was allowed. Those that it has will start the others."""
        (self.path / "held").touch()

    def is_short_of_workers(self) -> bool:
        return (self.path / "held").exists()

    def stop(self) -> None:
        """Close it, and ask the runs that it started to checkpoint and stop."""
        (self.path / "stop").touch()

    def is_open(self) -> bool:
        names = names_in(self.path)
        return "manifest.json" in names and "closed" not in names and "stop" not in names

    def is_over(self) -> bool:
        """Say whether it has been closed or stopped, which is for good. One that is still being written is not."""
        return not {"closed", "stop"}.isdisjoint(names_in(self.path))

    def is_stopped(self) -> bool:
        return "stop" in names_in(self.path)

    def closing_reason(self) -> str:
        return tail(self.path / "closed") or tail(self.path / "capped")
