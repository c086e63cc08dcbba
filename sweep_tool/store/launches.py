"""A launch: its immutable manifest, the runs that it wants, and whether it still wants them."""

import json
import os
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sweep_tool.store.files import Damaged, create_once, encode, names_in, read_record, replace, tail


@dataclass
class Manifest:
    format: int
    sweep: str
    file: str  # the sweep file, relative to the project root
    overrides: list[str]
    executor: dict[str, Any]
    pool: str  # workers serve every launch of their sweep that has their pool
    locations: dict[str, str]  # what ${root}, ${python} and ${paths.*} stand for
    snapshot: str  # the trainers' working folder, relative to the store
    code: str  # a hash of the sources in it
    launcher: str  # the process that wrote this
    commit: str | None = None
    version: str = ""  # of sweep itself
    devices: list[str] = field(default_factory=list)  # for a local worker
    gpu_hours: float | None = None  # the sweep's budget
    mirrors: bool = False  # its workers copy their runs to W&B
    # For a launch whose strategy adds batches:
    steered: bool = False
    prunes: bool = False  # so it does not resume pruned runs
    groups: list[str] | None = None  # the walks, studies or branches that it is narrowed to
    limit: int | None = None
    retries: dict[str, int] = field(default_factory=dict)  # see Want.retry


@dataclass
class Entry:
    """One point of a launch."""

    id: str
    params: dict[str, Any]
    run: dict[str, Any]  # its composed configuration


@dataclass(frozen=True, slots=True)
class Want:
    """A run that a launch wants finished."""

    id: str
    shape: str  # the kind of worker that it needs
    retry: int  # the attempt whose failure the launch overrides, or 0
    batch: str
    offset: int  # of its entry in that file


class Launch:
    """Its points come in batches: one at the start, and more whenever a strategy proposes some.

    A batch is JSON Lines. The first line lists the wanted runs, each with the offset of its entry from the end of that
    line; an entry for each point follows.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self._wanted: dict[str, Want] = {}
        self._batches: set[str] = set()
        self.damaged: list[str] = []

    @cached_property
    def manifest(self) -> Manifest:
        manifest = read_record(Manifest, self.path / "manifest.json")
        if manifest is None:
            raise Damaged(str(self.path / "manifest.json"))
        return manifest

    def is_readable(self) -> bool:
        with suppress(Damaged):
            return bool(self.manifest)
        return False

    def publish(self, manifest: Manifest) -> None:
        """The last step of writing a launch: until then nobody looks at it."""
        replace(self.path / "manifest.json", encode(manifest))

    def add_batch(self, entries: Iterable[Entry], wanted: dict[str, tuple[str, int]]) -> bool:
        """`wanted` gives a shape and a retry for some ids. False if a batch came since `wanted()` was last read."""
        lines = []
        offsets: dict[str, int] = {}
        position = 0
        for entry in entries:
            lines.append(encode(entry))
            offsets.setdefault(entry.id, position)
            position += len(lines[-1])  # the text is ASCII
        head = encode([[id, shape, retry, offsets[id]] for id, (shape, retry) in wanted.items()])
        return create_once(self.path / f"batch-{len(self._batches) + 1:06}.jsonl", "".join([head, *lines]))

    def _batch_names(self) -> list[str]:
        return sorted(name for name in names_in(self.path) if name.startswith("batch-"))

    def wanted(self) -> dict[str, Want]:
        for name in self._batch_names():
            if name not in self._batches:
                self._batches.add(name)
                try:
                    with (self.path / name).open("rb") as file:
                        for id, shape, retry, offset in json.loads(file.readline()):
                            self._wanted.setdefault(id, Want(id, shape, retry, name, file.tell() + offset))
                except (ValueError, TypeError, OSError):
                    self.damaged.append(str(self.path / name))
        return self._wanted

    def entry(self, want: Want) -> Entry:
        try:
            with (self.path / want.batch).open("rb") as file:
                file.seek(want.offset)
                return Entry(**json.loads(file.readline()))
        except (ValueError, TypeError, OSError):
            raise Damaged(str(self.path / want.batch)) from None

    def entries(self, skip: Container[str] = ()) -> Iterator[Entry]:
        """Every point, apart from those whose run's id is in `skip`."""
        for name in self._batch_names():
            with suppress(OSError), (self.path / name).open("rb") as file:
                file.readline()
                for line in file:
                    with suppress(ValueError, TypeError, IndexError):
                        if line[:64].split(b'"')[3].decode() not in skip:
                            yield Entry(**json.loads(line))

    def close(self, reason: str = "") -> None:
        """No more of its runs will start. A reason is given only when the user should hear of it."""
        with suppress(OSError):
            create_once(self.path / "closed", reason)

    def drop(self, run_id: str) -> None:
        """Leave a run to a later launch."""
        (self.path / "dropped").mkdir(exist_ok=True)
        (self.path / "dropped" / run_id).touch()

    def cap(self, reason: str) -> None:
        """Runs that have begun may go on, but no other starts."""
        create_once(self.path / "capped", reason)

    def still_wants(self, run_id: str, has_begun: bool) -> bool:
        return not os.path.exists(f"{self.path}/dropped/{run_id}") and (
            has_begun or not os.path.exists(f"{self.path}/capped")
        )

    def stop(self) -> None:
        """Close it, and ask the runs that it started to checkpoint and stop."""
        (self.path / "stop").touch()

    def is_open(self) -> bool:
        names = names_in(self.path)
        return "manifest.json" in names and "closed" not in names and "stop" not in names

    def is_stopped(self) -> bool:
        return "stop" in names_in(self.path)

    def closing_reason(self) -> str:
        return tail(self.path / "closed") or tail(self.path / "capped")
