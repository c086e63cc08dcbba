"""What `sweep clean` may remove: checkpoints that no run will read, and snapshots that no run will use."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sweep_tool.errors import SweepError
from sweep_tool.status.opening import Query, open_planned
from sweep_tool.status.rows import PlannedRow, one_per_run
from sweep_tool.status.view import View
from sweep_tool.store import upgrade
from sweep_tool.store.files import Damaged
from sweep_tool.store.records import FINISHED
from sweep_tool.store.snapshot import unused_snapshots
from sweep_tool.store.state import state_of


@dataclass(frozen=True)
class Removable:
    path: Path
    kind: str
    size: int


def _size(folder: Path) -> int:
    return sum(os.lstat(os.path.join(parent, name)).st_size for parent, _, names in os.walk(folder) for name in names)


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


def removable(view: View, *, trunks: bool) -> list[Removable]:
    """List what can be removed. Trunks let a later budget start part of the way, so they go only on request."""
    in_use = _in_use(view)
    items = []
    for row in one_per_run(view.rows):
        if row.status.state in FINISHED and row.id not in in_use.runs and (trunks or not row.is_trunk):
            folder = view.store.work_folder(row.id)
            if folder.is_dir() and any(folder.iterdir()):
                items.append(Removable(folder, "checkpoints", _size(folder)))
    for folder in unused_snapshots(view.store.snapshots, in_use.snapshots):
        items.append(Removable(folder, "snapshot", _size(folder)))
    return items


def remove(items: list[Removable]) -> None:
    for item in items:
        doomed = item.path.with_name(f".{item.path.name}.{os.getpid()}.removing")
        item.path.rename(doomed)  # so that nothing ever finds half of it
        shutil.rmtree(doomed)
