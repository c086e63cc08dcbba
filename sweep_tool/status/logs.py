"""Finding a run by the start of its id, and reading its output."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sweep_tool.errors import SweepError
from sweep_tool.status.survey import Survey
from sweep_tool.store.files import Damaged
from sweep_tool.store.launches import Entry, Launch
from sweep_tool.store.runs import Attempt
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.project import find_root, store_path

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
