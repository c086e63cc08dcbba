"""What `sweep clean` may remove: checkpoints that no run will read, and snapshots that no run will use."""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.status.view import View
from sweep_tool.store.files import Damaged
from sweep_tool.store.records import FINISHED
from sweep_tool.store.snapshot import unused_snapshots

_WORK_FOLDER = re.compile(r"([0-9a-f]{16})/work")


@dataclass(frozen=True)
class Item:
    path: Path
    kind: str
    size: int


def _size(folder: Path) -> int:
    return sum(os.lstat(os.path.join(parent, name)).st_size for parent, _, names in os.walk(folder) for name in names)


def _in_use(view: View) -> tuple[set[str], set[Path]]:
    """The runs whose folders an unfinished run of any sweep starts from, and the snapshots that one may yet run in."""
    store = view.store
    specs = [
        row.run.model_dump(exclude_defaults=True) for row in view.rows if row.run and row.status.state not in FINISHED
    ]
    snapshots = set()
    for launch in store.all_launches():
        records = {id: record for id in launch.wanted() if (record := store.read(id)).state not in FINISHED}
        with suppress(Damaged):
            if launch.is_open() or any(record.claim for record in records.values()):
                snapshots.add(store.path / launch.manifest.snapshot)
            specs += [launch.entry(launch.wanted()[id]).run for id in records]
    runs = {spec["parent"] for spec in specs if spec.get("parent")}
    return runs.union(*(_WORK_FOLDER.findall(json.dumps(spec)) for spec in specs)), snapshots


def removable(view: View, trunks: bool) -> list[Item]:
    """Trunks let a later budget start part of the way, so they go only on request."""
    needed, snapshots = _in_use(view)
    rows = {row.id: row for row in view.rows if row.status.state in FINISHED and row.id not in needed}
    folders = [view.store.attempt(id, 1).work for id, row in rows.items() if trunks or not row.is_trunk]
    items = [
        Item(folder, "checkpoints", _size(folder)) for folder in folders if folder.is_dir() and any(folder.iterdir())
    ]
    return items + [
        Item(folder, "snapshot", _size(folder)) for folder in unused_snapshots(view.store.snapshots, snapshots)
    ]


def remove(items: list[Item]) -> None:
    for item in items:
        doomed = item.path.with_name(f".{item.path.name}.{os.getpid()}.removing")
        item.path.rename(doomed)  # so that nothing ever finds half of it
        shutil.rmtree(doomed)
