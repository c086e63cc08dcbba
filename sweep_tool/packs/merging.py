"""Adding another store's files to ours. Each step is one rename, so that it can be cut short and repeated."""

import errno
import os
from collections import Counter, defaultdict
from contextlib import suppress
from enum import Enum
from pathlib import Path

from sweep_tool.packs.format import CODE
from sweep_tool.run.metrics.paths import natural_order
from sweep_tool.status.survey import Survey
from sweep_tool.store.choices import Choices
from sweep_tool.store.files import files_under, names_in
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.store import UNPACKED, Store


class Fate(Enum):
    """What became of a packed run."""

    ADDED = "added"
    KNOWN = "known"  # the store has this very result
    BESIDE = "beside"  # it is kept under another id, since the store has another result or is training one
    SKIPPED = "skipped"  # it did not finish there, and is begun or queued here


def merge(theirs: Store, ours: Store) -> Counter[Fate]:
    """Move their files to our store. Whatever a run or a choice rests on goes before it."""
    _add_files(theirs.path / "receipts", ours.path / "receipts")
    for name in names_in(theirs.path / CODE):
        _add_folder(theirs.path / CODE / name, ours.path / CODE / name)
    for launch in theirs.all_launches():
        _add_launch(launch, ours.path / launch.path.relative_to(theirs.path))
    sweeps = [Path("sweeps", name) for name in names_in(theirs.path / "sweeps")]
    for folder in (sweep / kind for sweep in sweeps for kind in ("accepted", "descendants")):
        _add_files(theirs.path / folder, ours.path / folder)
    runs = _Runs(theirs, ours)
    fates = Counter(map(runs.add, sorted(theirs.run_ids(), key=lambda id: id in runs.trained_as)))
    for sweep in sweeps:
        _add_choices(Choices(theirs.path / sweep), Choices(ours.path / sweep))
    return fates


def _add_files(source: Path, destination: Path) -> None:
    for path in sorted(files_under(source)):
        new = destination / path.relative_to(source)
        new.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.link(path, new)


def _add_folder(source: Path, destination: Path) -> bool:
    """Return False if there is such a folder already."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(destination)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


def _add_launch(launch: Launch, destination: Path) -> None:
    """It is closed, so no worker ever starts what it names. A later pack may bring more of its batches."""
    for marker in ("closed", UNPACKED):
        (launch.path / marker).touch()
    if launch.is_readable() and not _add_folder(launch.path, destination) and (destination / UNPACKED).exists():
        _add_files(launch.path, destination)


def _add_choices(theirs: Choices, ours: Choices) -> None:
    """Each pick or trial rests on those before it. So theirs continue ours only if ours agree with them so far."""
    own, packed = ours.read(), theirs.read()

    def series(name: str) -> str:
        return os.path.dirname(name) if name.startswith("picks/") or "/trial-" in name else name

    diverged = {series(name) for name in own.keys() & packed.keys() if own[name] != packed[name]}
    for name in sorted(packed.keys() - own.keys(), key=natural_order):
        if series(name) not in diverged:
            ours.record_in_order([(name, packed[name])])


class _Runs:
    def __init__(self, theirs: Store, ours: Store) -> None:
        self.theirs, self.ours = theirs, ours
        self.trained_as = theirs.runs_set_aside()
        self.open_launches = [launch for launch in ours.all_launches() if launch.is_open()]
        self.wanted = {id for launch in self.open_launches for id in launch.wanted()}
        self.kept_aside = defaultdict(list)
        for other, id in ours.runs_set_aside().items():
            self.kept_aside[id].append(other)

    def add(self, packed_id: str) -> Fate:
        folder, ending = self.theirs.path / packed_id, self.theirs.read(packed_id).ending
        if ending is None:
            return Fate.SKIPPED
        id = self.trained_as.get(packed_id, packed_id)
        own = self.ours.read_or_explain(id)
        results = [own, *map(self.ours.read_or_explain, self.kept_aside[id])]
        if any(each.ending and each.ending.ended == ending.ended for each in results):
            return Fate.KNOWN
        (folder / UNPACKED).touch()
        if ending.state not in FINISHED:
            is_free = id == packed_id and id not in self.wanted
            return Fate.ADDED if is_free and _add_folder(folder, self.ours.path / id) else Fate.SKIPPED
        if id == packed_id and self._make_room(id, own) and _add_folder(folder, self.ours.path / id):
            return Fate.ADDED
        self.ours.keep_aside(id, folder, ending.ended)
        return Fate.BESIDE

    def _make_room(self, id: str, own: RunRecord) -> bool:
        """Set our run aside, with all its files, unless it has finished or is training now."""
        if own.is_unreadable or (own.ending and own.ending.state in FINISHED) or self._is_running(id):
            return False
        if (self.ours.path / id).exists():
            for launch in self.open_launches:
                if id in launch.wanted():  # or a worker could resume it while it is being moved
                    launch.drop(id)
            if self._is_running(id):
                return False
            self.ours.set_aside(id)
        return True

    def _is_running(self, id: str) -> bool:
        claim = self.ours.read_or_explain(id).claim
        return claim is not None and Survey(self.ours, claim.sweep).statuses([id])[id].state == State.RUNNING
