"""Folders that are not a run's own, in which runs could continue each other's checkpoints.

A new relative folder is private (see `working_folder.py`). But one that the project already has, or one given by an
absolute path, may hold what the user wants there. So sweep leaves it shared, and watches it.
"""

import itertools
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sweep_tool.run.attempt.named_paths import NamedPaths
from sweep_tool.store.checkpoints import is_log, is_readable, suggests_state
from sweep_tool.store.files import names_in, short_hash
from sweep_tool.store.fingerprints import may_be_data
from sweep_tool.store.runs import Attempt
from sweep_tool.store.sources import MAX_ENTRIES

_OUTPUT = r"out|outputs?|save|saved|saves|ckpts?|checkpoints?|results?|logs?|work|run|exp|experiments?"
_OUTPUT_FLAG = re.compile(rf"(.*[._-])?({_OUTPUT})([_-]?(dir|folder|path|root|file))?", re.I)
_OUTPUT_NAME = re.compile(rf"({_OUTPUT})([._-].*)?", re.I)
_SCRATCH_FLAG = re.compile(r"cache|^(\w+_)?(HOME|TMPDIR|TMP|TEMP)$|^(PATH|PYTHONPATH|LD_LIBRARY_PATH)$", re.I)
_CHECKPOINT_FOLDER = re.compile(r"ckpt|checkpoint|step|iter|epoch|last|latest|^\d+$", re.I)
_IN_SCRIPT = re.compile(r"""["'\s](?:\./)?([\w.-]+)(?=["'/])""")

Stamps = dict[str, tuple[bool, int, int]]  # by name: whether it is a folder, its size and its time


def is_named_as_output(key: str, text: str) -> bool:
    return bool(_OUTPUT_FLAG.fullmatch(key) or _OUTPUT_NAME.fullmatch(_first_part(text)))


def is_for_scratch(key: str) -> bool:
    return bool(_SCRATCH_FLAG.search(key))


def _first_part(text: str) -> str:
    first, _, _ = os.path.normpath(text).partition("/")
    return first


class Place(NamedTuple):
    key: str  # the flag, arg or variable that names it, or else the name that the script has for it
    path: Path
    is_output: bool  # by its own name or its key's


def reachable_by_others(paths_named: NamedPaths) -> dict[str, Place]:
    """Find the folders and files that a run names and that other runs can reach too, by their names."""
    snapshot, run = paths_named.snapshot, paths_named.run
    linked = {*snapshot.names_in(snapshot.path), ".."}
    in_scripts = {name for text in paths_named.script_texts.values() for name in _IN_SCRIPT.findall(text)}
    found = {}
    for key, text in [*((name, name) for name in sorted(in_scripts & linked - {".."})), *paths_named.all]:
        is_private = run.id in text or not (os.path.isabs(text) or _first_part(text) in linked)
        if is_private or is_for_scratch(key) or key in run.trainer.shared or text in run.trainer.shared:
            continue
        path = snapshot.path / text
        if path not in paths_named.scripts and (name := paths_named.name_of(path)):
            found[name] = Place(key or text, path, is_named_as_output(key, text))
    return found


def _stamps(path: Path) -> Stamps:
    """A folder with very many entries holds data, and is not watched."""
    stamps = {}
    with suppress(OSError):
        entries = list(itertools.islice(os.scandir(path), MAX_ENTRIES)) if path.is_dir() else [path]
        for entry in entries if len(entries) < MAX_ENTRIES else ():
            with suppress(OSError):
                if may_be_data(entry.name):
                    stamps[entry.name] = entry.is_dir(), entry.stat().st_size, entry.stat().st_mtime_ns
    return stamps


def _may_hold_state(name: str, *, is_folder: bool, is_suspect: bool) -> bool:
    """Other subfolders are left out, as each run may have its own. A name such as last.txt outweighs its suffix."""
    if is_folder:
        return bool(_CHECKPOINT_FOLDER.search(name))
    if is_log(name) or is_readable(name):
        return name.endswith((".txt", ".json")) and bool(_CHECKPOINT_FOLDER.search(Path(name).stem))
    return is_suspect or suggests_state(name)


class OutputWatch:
    """Make it before the trainer starts."""

    def __init__(self, paths_named: NamedPaths, attempt: Attempt) -> None:
        self.paths_named, self.attempt = paths_named, attempt
        self.places = reachable_by_others(paths_named)
        self._at_start = {name: _stamps(place.path) for name, place in self.places.items()}
        self._written: set[str] = set()

    def _saves_in(self, name: str, before: Stamps) -> bool:
        """In a folder of data, a new file with a plain name is taken for a cache."""
        place = self.places[name]
        is_a_folder = place.path.is_dir()
        for entry, stamp in _stamps(place.path).items():
            is_suspect = place.is_output or (is_a_folder and (entry in before or not before))
            if stamp != before.get(entry) and _may_hold_state(entry, is_folder=stamp[0], is_suspect=is_suspect):
                return True
        return False

    def written(self) -> list[str]:
        """Return the places in which something has been saved since the start, and record that for other runs."""
        for name in self.places.keys() - self._written:
            if self._saves_in(name, self._at_start[name]):
                self._written.add(name)
                self._savers(name).mkdir(parents=True, exist_ok=True)
                (self._savers(name) / self.paths_named.run.id).touch()
        return sorted(self._written)

    def _savers(self, name: str) -> Path:
        """Another command, or another flag, may read the checkpoint on purpose."""
        named, place = self.paths_named, self.places[name]
        mark = short_hash(os.path.normpath(named.root / name), place.key, named.run.trainer.command[:3], length=16)
        return named.snapshot.store / "saved-to" / mark

    def fault_at_start(self) -> str | None:
        """Say why the trainer must not start, if it would find a checkpoint that another training has saved."""
        own = {self.paths_named.run.id} if self.attempt.number > 1 else set()
        for name in (name for name, stamps in self._at_start.items() if stamps):
            if set(names_in(self._savers(name))) - own and self._saves_in(name, {}):
                return f"{name} holds the checkpoint of another training; {self._remedy(name)}"
        return None

    def fault(self, other_runs: Callable[[], Iterable[NamedPaths]]) -> str | None:
        """Say why the launch must stop, if the trainer has just saved to a place that other runs have too."""
        known = set(self._written)
        for name in set(self.written()) - known:
            has_other_savers = len(names_in(self._savers(name))) > 1
            if has_other_savers or any(name in reachable_by_others(other) for other in other_runs()):
                return f"a checkpoint was saved in {name}, which other runs use too; {self._remedy(name)}"
        return None

    def _remedy(self, name: str) -> str:
        return (
            "give the trainer ${run.dir} in its place, so that no run continues another's, or if runs may share it, "
            f"write trainer.shared: [{self.places[name].key}]"
        )
