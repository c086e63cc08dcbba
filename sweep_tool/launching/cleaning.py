"""What `sweep clean` may remove: checkpoints that no run will read, and snapshots that no run will use."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sweep_tool.choose.rows import one_per_run
from sweep_tool.errors import SweepError
from sweep_tool.status.opening import Query, open_planned
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store import upgrade
from sweep_tool.store.checkpoints import is_surely_checkpoint
from sweep_tool.store.files import Damaged, files_under
from sweep_tool.store.records import FINISHED
from sweep_tool.store.snapshot import unused_snapshots
from sweep_tool.store.state import state_of
from sweep_tool.store.store import Store


@dataclass(frozen=True)
class Removable:
    path: Path
    kind: str
    size: int
    files: list[str]  # the checkpoints under the path. It is empty for a snapshot, which goes whole.


def _size(files: Iterable[Path]) -> int:
    return sum(path.lstat().st_size for path in files)


class _InUse(NamedTuple):
    runs: set[str]  # whose folders an unfinished run of any sweep starts from
    snapshots: set[Path]  # in which a run may yet train


def _in_use(view: View) -> _InUse:
    store = view.store
    rows = [*view.planned, *_descendants(view)]
    needed = {id for row in rows if row.status.state not in FINISHED for id in row.run.needs}
    snapshots = set()
    for launch in store.all_launches():
        records = {want: store.read_or_explain(id) for id, want in launch.wanted().items()}
        wants = [want for want, record in records.items() if state_of(record).state not in FINISHED]
        with suppress(Damaged):
            if launch.is_open() or any(record.claim for record in records.values()):
                snapshots.add(store.path / launch.manifest.snapshot)
            needed.update(id for want in wants for id in upgrade.needs(launch.entry(want).run))
    return _InUse(needed, snapshots)


def _descendants(view: View) -> list[PlannedRow]:
    """Plan the later sweeps that have been launched from this one, since a child may not have been queued yet."""
    manifests = [launch.manifest for launch in view.owner.descendant_launches()]
    rows = []
    for file, overrides in {(manifest.file, tuple(manifest.overrides)) for manifest in manifests}:
        if (view.sweep.root / file).exists():
            with suppress(SweepError):  # it cannot be launched as it is, and its queued runs are among the launches
                rows += open_planned(Query(view.sweep.root / file, overrides)).chain
    return rows


def _of_other_sweeps(view: View) -> _InUse:
    """Return the runs and snapshots that any other sweep has launched, or has counted among its points."""
    own = {launch.id for launch in (*view.owner.launches(), *view.owner.descendant_launches())}
    others = [launch for launch in view.store.all_launches() if launch.id not in own and launch.is_readable()]
    runs = {entry.id for launch in others for entry in launch.entries()}
    return _InUse(runs, {view.store.path / launch.manifest.snapshot for launch in others})


def removable(view: View, *, trunks: bool, shared: bool) -> tuple[list[Removable], int]:
    """List what can be removed, and count the runs that are spared for other sweeps.

    Trunks let a later budget start part of the way, so they go only on request.
    """
    in_use, of_others = _in_use(view), _of_other_sweeps(view)
    items = []
    for row in one_per_run(view.rows):
        if row.status.state in FINISHED and row.id not in in_use.runs and (trunks or not row.is_trunk):
            folder = view.store.work_folder(row.id)
            if files := sorted(path for path in files_under(folder) if is_surely_checkpoint(path.relative_to(folder))):
                names = [str(path.relative_to(folder)) for path in files]
                items.append(Removable(folder, "checkpoints", _size(files), names))
    own = [item for item in items if shared or item.path.parent.name not in of_others.runs]
    snapshots = unused_snapshots(view.store.snapshots, in_use.snapshots | of_others.snapshots)
    return own + [Removable(top, "snapshot", _size(files_under(top)), []) for top in snapshots], len(items) - len(own)


def remove(store: Store, items: list[Removable]) -> None:
    for item in items:
        if item.files:
            store.note_cleaned(item.path.parent.name)  # first, so that no run ever starts from half of a checkpoint
            for name in item.files:
                (item.path / name).unlink(missing_ok=True)
            for folder, _, _ in os.walk(item.path, topdown=False):
                with suppress(OSError):  # it is not empty
                    os.rmdir(folder)
        else:
            doomed = item.path.with_name(f".{item.path.name}.{os.getpid()}.removing")
            item.path.rename(doomed)  # likewise
            shutil.rmtree(doomed)
