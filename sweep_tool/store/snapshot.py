"""A frozen copy of the project's code, which trainers run.

Sources are copied. The rest is linked, as `links.py` describes.
"""

import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sweep_tool.store.files import NOT_FOUND, files_under
from sweep_tool.store.links import FOLDER_MARK, Linker, is_made_of_links
from sweep_tool.store.sources import PROGRAMS, SETTINGS, git, read_sources, signed

LEVELS_ABOVE = 2  # how far up a path such as ../data can reach
RECENT = 600  # seconds for which a launch may be about to name a snapshot

_LISTING = ".sources.json"
_USED = ".used"
_OUR_FILES = (_LISTING, _USED, FOLDER_MARK)


@dataclass(frozen=True)
class Snapshot:
    """One that has just been taken."""

    path: Path  # the copy of the project root
    code: str  # the version of its programs
    commit: str | None
    linked_code: list[str]  # links in it that lead to code


class Frozen:
    """A snapshot as an attempt uses it. `relative` is its path in the store, as a manifest has it."""

    def __init__(self, store: Path, relative: str) -> None:
        folder, name, *inner = Path(relative).parts
        self.store = store
        self.top = store / folder / name
        self.path = store / relative  # the copy of the project root
        self.levels = [self.path, *self.path.parents[: len(inner)]]  # that, and the copies of the folders above it

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """Of each copied file, by its path under the top. It is empty if the list is gone or damaged."""
        with suppress(*NOT_FOUND, ValueError):
            return json.loads((self.top / _LISTING).read_text())
        return {}

    @cached_property
    def settings(self) -> list[str]:
        """The copied settings files, relative to the project root."""
        names = (name for name in self._sizes if name.endswith(tuple(SETTINGS)))
        return [os.path.relpath(self.top / name, self.path) for name in names]

    @cached_property
    def programs(self) -> list[str]:
        """The copied programs, likewise."""
        names = (name for name in self._sizes if os.path.splitext(name)[1].lower() in (*PROGRAMS, ""))
        return [os.path.relpath(self.top / name, self.path) for name in names]

    def copied(self) -> list[str]:
        """List the copied files that are still there, likewise. Unpacked code has no list, and no links either."""
        paths = [self.top / name for name in self._sizes] or files_under(self.path)
        return [os.path.relpath(path, self.path) for path in paths if path.is_file() and not path.is_symlink()]

    def linker(self, root: Path) -> Linker:
        return Linker(root, self.store, self.levels)

    def holds_copy(self, path: Path) -> bool:
        """Say whether a path leads to a file in the snapshot, and not out of it by a link."""
        return path.resolve().is_relative_to(self.top.resolve())

    def names_in(self, level: Path, *, with_trainers_files: bool = False) -> list[str]:
        """List one of its `levels`: what was copied or linked there, and on request what trainers have added."""
        try:
            entries = [entry for entry in os.scandir(level) if entry.name not in (*_OUR_FILES, "__pycache__")]
        except NOT_FOUND:
            return []
        if with_trainers_files or not self._sizes:
            return [entry.name for entry in entries]
        depth = len(level.relative_to(self.top).parts)
        copied = {parts[depth] for name in self._sizes if len(parts := name.split("/")) > depth}
        return [
            entry.name
            for entry in entries
            if entry.is_symlink() or entry.name in copied or is_made_of_links(entry.path)
        ]

    def damaged_program(self) -> str | None:
        """Find a program whose size has changed. An emptied one would exit 0 as if it had trained."""
        for name, size in self._sizes.items():
            if name.endswith(tuple(PROGRAMS)):
                path = f"{self.top}/{name}"
                try:
                    if os.stat(path).st_size != size:
                        return path
                except NOT_FOUND:
                    return path
        return None


def take_snapshot(
    root: Path,
    folder: Path,
    also: Collection[Path] = (),
    apart_from: Collection[Path] = (),
    without_secrets: Callable[[Path, bytes], bytes] = lambda _, content: content,
) -> Snapshot:
    """Copy the project `root` under `folder`, unless that copy exists.

    Small files among `also` count as sources. Others among `apart_from` are linked, so editing them makes no new copy.
    """
    sources = read_sources(root, folder.parent, also)
    linked = set(apart_from) - set(also)
    copied = (relative for relative in sources.contents if root / relative not in linked)
    contents = {relative: without_secrets(relative, sources.contents[relative]) for relative in copied}
    modes = {relative: _mode_of_copy(root / relative, folder) for relative in contents}
    everything = hashlib.sha256(os.fsencode(root))
    for relative, content in contents.items():
        everything.update(signed(relative, content) + modes[relative].to_bytes(2))
    top = folder / everything.hexdigest()[:16]
    inner = Path(*root.relative_to(root.anchor).parts[-LEVELS_ABOVE:])  # where the root's copy lies under `top`
    if not top.exists():
        _copy(contents, modes, top, inner)
    _mend(contents, modes, top / inner)
    (top / _USED).touch()
    linker = Frozen(folder.parent, str(top.relative_to(folder.parent) / inner)).linker(root)
    for relative in {Path(), *(parent for source in contents for parent in source.parents)}:
        linker.link_the_rest(root / relative, top / inner / relative)
    linker.link_named(content.decode(errors="replace") for content in contents.values())
    return Snapshot(top / inner, sources.code, git(root, "rev-parse", "HEAD").strip() or None, sources.links)


def _mode_of_copy(source: Path, destination: Path) -> int:
    """Let nobody read a copy who cannot read its source, be it for the source's own mode or for a folder's above it."""
    status = source.stat()
    mode = 0o777 if os.access(source, os.X_OK) else 0o666
    folders = (folder.stat() for folder in source.parents if not destination.is_relative_to(folder))
    group = destination.parent.stat().st_gid
    for each, needs in [(status, stat.S_IROTH), *((folder, stat.S_IXOTH) for folder in folders)]:
        if not each.st_mode & needs:
            is_open_to_group = each.st_mode & needs << 3 and each.st_gid == group
            mode &= 0o770 if is_open_to_group else 0o700
    return mode


def _write(copy: Path, content: bytes, mode: int) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content)


def _mend(contents: dict[Path, bytes], modes: dict[Path, int], folder: Path) -> None:
    """Restore any source that a trainer, or a fault, has changed in an existing copy."""
    for relative, content in contents.items():
        copy = folder / relative
        if not copy.is_file() or copy.read_bytes() != content:
            _write(copy, content, modes[relative])


def _copy(contents: dict[Path, bytes], modes: dict[Path, int], top: Path, inner: Path) -> None:
    draft = top.with_name(f".{top.name}.{os.urandom(6).hex()}")
    try:
        (draft / inner).mkdir(parents=True)
        for relative, content in contents.items():
            _write(draft / inner / relative, content, modes[relative])
        (draft / _LISTING).write_text(
            json.dumps({str(inner / relative): len(content) for relative, content in contents.items()})
        )
        (draft / FOLDER_MARK).touch()
        draft.rename(top)
    except OSError:
        if not top.exists():  # otherwise another launch made the same one first
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def unused_snapshots(folder: Path, in_use: set[Path]) -> list[Path]:
    """List the snapshots that can be removed. One that holds a trainer's own file stays: it may be the only copy."""
    unused = []
    for top in sorted(folder.glob("[!.]*")):
        if any(path.is_relative_to(top) for path in in_use):
            continue
        with suppress(OSError, ValueError):
            if time.time() - (top / _USED).stat().st_mtime > RECENT and _holds_only_our_files(top):
                unused.append(top)
    return unused


def _holds_only_our_files(top: Path) -> bool:
    ours = json.loads((top / _LISTING).read_text())
    files = (path for path in files_under(top) if path.name not in _OUR_FILES)
    return all(path.is_symlink() or path.suffix == ".pyc" or str(path.relative_to(top)) in ours for path in files)
