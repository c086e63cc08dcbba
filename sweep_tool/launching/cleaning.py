"""What `sweep clean` may remove: checkpoints that no run will read, and snapshots that no run will use."""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.errors import SweepError
from sweep_tool.status.opening import Query, open_planned
from sweep_tool.status.rows import one_per_run
from sweep_tool.status.view import PlannedView
from sweep_tool.store.files import Damaged
from sweep_tool.store.records import FINISHED
from sweep_tool.store.snapshot import unused_snapshots
from sweep_tool.store.state import state_of

_WORK_FOLDER = re.compile(r"([0-9a-f]{16})/work")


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


def _in_use(view: PlannedView) -> _InUse:
    store = view.store
    unfinished = [row.run.model_dump(exclude_defaults=True) for row in view.planned if row.status.state not in FINISHED]
    unfinished += _unfinished_descendants(view)
    snapshots = set()
    for launch in store.all_launches():
        records = {want: store.read_or_explain(id) for id, want in launch.wanted().items()}
        wants = [want for want, record in records.items() if state_of(record).state not in FINISHED]
        with suppress(Damaged):
            if launch.is_open() or any(record.claim for record in records.values()):
                snapshots.add(store.path / launch.manifest.snapshot)
            unfinished += [launch.entry(want).run for want in wants]
    parents = {run["parent"] for run in unfinished if run.get("parent")}
    named_in_args = {id for run in unfinished for id in _WORK_FOLDER.findall(json.dumps(run))}
    return _InUse(parents | named_in_args, snapshots)


def _unfinished_descendants(view: PlannedView) -> list[dict[str, Any]]:
    """Plan the later sweeps that have been launched from this one, since a child may not have been queued yet."""
    manifests = [launch.manifest for launch in view.owner.descendant_launches()]
    runs = []
    for file, overrides in {(manifest.file, tuple(manifest.overrides)) for manifest in manifests}:
        if (view.sweep.root / file).exists():
            try:
                rows = open_planned(Query(view.sweep.root / file, overrides)).chain
            except SweepError:
                continue  # it cannot be launched as it is; its queued runs are still found among the launches
            runs += [row.run.model_dump(exclude_defaults=True) for row in rows if row.status.state not in FINISHED]
    return runs


def removable(view: PlannedView, *, trunks: bool) -> list[Removable]:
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
