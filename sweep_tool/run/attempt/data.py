"""The data that a run names in its command, args and variables, or that its Python processes open."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sweep_tool.planning.run import Run
from sweep_tool.run.attempt.invocation import placeholder_values
from sweep_tool.run.attempt.named_paths import NamedPaths, located
from sweep_tool.run.attempt.outputs import is_for_scratch, is_named_as_output
from sweep_tool.run.attempt.settings_files import Opened, is_settings_file, without_inputs
from sweep_tool.store.checkpoints import is_log, suggests_state
from sweep_tool.store.fingerprints import may_be_data, shared_fingerprint
from sweep_tool.store.snapshot import Frozen
from sweep_tool.store.store import Store

_MOST_OPENED = 20  # files
_MOST_RUNS = 100  # whose data a launch looks at for its workers
_LONGEST_PATH = 1000
_HEAD = 4096  # bytes


def data_named(paths_named: NamedPaths) -> dict[str, Path]:
    """Return the paths that may be data, by their portable names. Most of them turn out not to exist."""
    root, store = paths_named.root, paths_named.snapshot.store
    found = {}
    for text in _texts(paths_named):
        path = Path(os.path.normpath(root / text))
        holds_everything = root.is_relative_to(path) or store.is_relative_to(path)
        is_a_tool = os.path.isabs(text) and os.path.isfile(path) and os.access(path, os.X_OK) and not path.suffix
        if may_be_data(path.name) and not (holds_everything or is_a_tool or is_settings_file(path)):
            found[paths_named.name_of(path) or ""] = path
    found.pop("", None)  # the store's own
    kept = without_inputs(found, paths_named).values()
    return {name: path for path in kept if (name := paths_named.portable_name(path))}


def _texts(paths_named: NamedPaths) -> Iterator[str]:
    """One arg may list several paths, as in `0.3 web/text 0.7 code/text`."""
    for key, text in paths_named.all:
        if is_for_scratch(key) or is_named_as_output(key, "") or paths_named.run.id in text:
            continue
        for each in dict.fromkeys([text, *(part for part in re.split(r"[\s,]+", text) if "/" in part)]):
            is_plausible = 0 < len(each) < _LONGEST_PATH and "://" not in each
            if is_plausible and ("/" in each or os.path.exists(paths_named.root / each)):
                yield each


def fingerprint_data(runs: Sequence[Run], locations: dict[str, str], snapshot: Frozen, store: Store) -> None:
    """Take the slow fingerprints once for a launch, so that its workers need not."""
    paths: set[Path] = set()
    for run in runs[:: 1 + len(runs) // _MOST_RUNS]:
        values = placeholder_values(run, "", locations, store.attempt(run.id, 1))
        paths.update(data_named(NamedPaths(run, values, snapshot)).values())
    for path in paths:
        shared_fingerprint(path, store, anew=True)


class DataSeen(NamedTuple):
    fingerprints: dict[str, str]
    touched: list[str]  # what grew during the attempt, as a log or a cache does
    changed: list[str]  # the files that something else replaced meanwhile


class DataWatch:
    """Make it before the trainer starts."""

    def __init__(self, paths_named: NamedPaths, store: Store) -> None:
        self.paths_named, self.store = paths_named, store
        self.paths = data_named(paths_named)
        found = {name: shared_fingerprint(path, store) for name, path in self.paths.items()}
        self.at_start = {name: each for name, each in found.items() if each}
        self._heads = {name: _head(self.paths[name]) for name in self.at_start}

    def at_end(self, opened: Opened) -> DataSeen:
        seen = DataSeen({}, [], [])
        for name, path in self.paths.items():
            if shared_fingerprint(path, self.store) == self.at_start.get(name):
                seen.fingerprints.update({name: self.at_start[name]} if name in self.at_start else {})
            elif self._was_replaced(name, opened):
                seen.changed.append(name)
            else:
                seen.touched.append(name)
        for name, path in self._only_opened(opened):
            if opened.has_changed(path):
                (seen.touched if suggests_state(path.name) or is_log(path.name) else seen.changed).append(name)
            elif found := shared_fingerprint(located(name, self.paths_named.values), self.store):
                seen.fingerprints[name] = found
        return seen

    def _was_replaced(self, name: str, opened: Opened) -> bool:
        path, head = self.paths[name], self._heads.get(name)
        now = _head(path)
        if head is None or (now and now.size > head.size and now.start.startswith(head.start)):
            return False  # it is a folder, a new file, or one that has grown
        is_own = os.path.realpath(path) in map(os.path.realpath, opened.written)
        return not is_own and (opened.is_known or not is_log(path.name))

    def _only_opened(self, opened: Opened) -> list[tuple[str, Path]]:
        named, found = self.paths_named, {}
        for path in without_inputs(opened.read, named).values():
            name = named.portable_name(opened.in_project(path))
            is_new = name and name not in self.paths and all(map(may_be_data, Path(name.lstrip("./")).parts))
            if name and is_new and os.path.isfile(path) and not is_settings_file(path):
                found[name] = path
        return sorted(found.items())[:_MOST_OPENED]


class _Head(NamedTuple):
    start: bytes
    size: int


def _head(path: Path) -> _Head | None:
    with suppress(OSError):
        if os.path.isfile(path):
            with path.open("rb") as file:
                return _Head(file.read(_HEAD), os.path.getsize(path))
    return None
