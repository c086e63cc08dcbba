"""The links by which a snapshot stands for what it has not copied, so that relative paths to data still work.

No link leads to the store or to a folder above it, since a recursive search would go round for ever. Of the project's
neighbours, only those are linked that a program or a run names.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

FOLDER_MARK = ".links"  # at the top of a snapshot, and in a folder that stands for one which holds the store

_ABOVE = re.compile(r"\.\./(?!\.\./)([\w.@+-]+)([{$*%]?)")  # a name, and a sign that it is only the start of one
_GOES_UP = re.compile(r"""\.parents?\b|dirname|pardir|["']\.\.["']""")
_QUOTED = re.compile(r"""["']/?([\w.@+-]+)["'/]""")


@dataclass(frozen=True)
class Linker:
    root: Path  # of the project
    store: Path
    levels: list[Path]  # the copy of the root, and those of the folders above it

    def link_the_rest(self, original: Path, copy: Path) -> None:
        """Link whatever a folder's copy lacks."""
        with suppress(OSError):
            for name in set(os.listdir(original)) - {"__pycache__", ".git"} - set(os.listdir(copy)):
                self._link(original / name, copy / name)

    def link_named(self, texts: Iterable[str]) -> None:
        """Link what these texts reach by a relative path: a neighbour such as ../data, or a run's folder."""
        names: set[str] = set()
        starts: set[str] = set()
        for text in texts:
            for name, is_partial in _ABOVE.findall(text):
                (starts if is_partial else names).add(name)
            if _GOES_UP.search(text):
                names.update(_QUOTED.findall(text))
            self._link_run_folder(text)
        for original, copy in zip(self.root.parents, self.levels[1:], strict=False):
            begun = [path.name for start in starts for path in original.glob(f"{start}*")]
            for name in {*names, *begun} - {".", ".."}:
                if os.path.exists(original / name):
                    self._link(original / name, copy / name)

    def link_files(self, files: Iterable[Path]) -> None:
        """Link the neighbours that hold files which a plan has read, since workers make that plan again."""
        for file in (Path(os.path.normpath(file)) for file in files):
            for original, copy in zip(self.root.parents, self.levels[1:], strict=False):
                if file.is_relative_to(original):
                    name = file.relative_to(original).parts[0]
                    self._link(original / name, copy / name)

    def _link_run_folder(self, text: str) -> None:
        store = os.path.relpath(self.store, self.root)
        if not store.startswith("..") and (found := re.match(rf"(?:\./)?({re.escape(store)}/\w+/work)", text)):
            copy = self.levels[0] / found[1]
            copy.parent.mkdir(parents=True, exist_ok=True)
            (self.levels[0] / Path(store).parts[0] / FOLDER_MARK).touch()
            with suppress(FileExistsError):
                copy.symlink_to(self.root / found[1])

    def _link(self, original: Path, copy: Path) -> None:
        real, store = Path(os.path.realpath(original)), self.store.resolve()
        if real == store or self.root.resolve().is_relative_to(real):
            return
        if store.is_relative_to(real):
            copy.mkdir(exist_ok=True)
            (copy / FOLDER_MARK).touch()
            self.link_the_rest(original, copy)
        else:
            with suppress(FileExistsError):
                copy.symlink_to(original)


def is_made_of_links(folder: Path | str) -> bool:
    return os.path.exists(os.path.join(folder, FOLDER_MARK))
