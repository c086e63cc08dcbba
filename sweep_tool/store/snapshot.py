"""A frozen copy of the project's code, which trainers use as their working folder.

Sources are copied. Everything else is a link to the original, so relative paths to data still work.
"""

import hashlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.store.files import NOT_FOUND, exists, files_under

PROGRAMS = frozenset(
    ".py .pyx .sh .bash .zsh .c .cc .cpp .h .hpp .cu .cuh .jl .r .lua .js .pl .rb".split()  # noqa: SIM905
)
SETTINGS = frozenset({".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin", ".jinja", ".jsonnet"})
MAX_FILE = 2 << 20
MAX_FILES = 50_000
MAX_ENTRIES = 2000  # a folder with more is taken for data
LEVELS_ABOVE = 2  # how far up a path such as ../data can reach
RECENT = 600  # seconds for which a launch may be about to name a snapshot

_NEVER_COPIED = ("__pycache__", "node_modules", "wandb")
_MARKS_OF_NO_CODE = ("pyvenv.cfg", "conda-meta", "store.json")
_LISTING = ".sources.json"
_USED = ".used"


@dataclass(frozen=True)
class Snapshot:
    path: Path  # the copy of the project root
    code: str  # a hash of the programs alone, so that extending a sweep file is not a new version
    commit: str | None


def _git(root: Path, *words: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return os.fsdecode(
            subprocess.run(["git", *words], cwd=root, capture_output=True, check=True, timeout=60).stdout
        )
    return ""


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _holds_no_code(entries: list[os.DirEntry[str]]) -> bool:
    """Recognise a folder of data, a Python environment, or a store."""
    return len(entries) > MAX_ENTRIES or any(entry.name in _MARKS_OF_NO_CODE for entry in entries)


def _is_source(entry: os.DirEntry[str], ignored: set[str]) -> bool:
    if not entry.is_file() or entry.stat().st_size > MAX_FILE:
        return False
    suffix = os.path.splitext(entry.name)[1].lower()
    if suffix in PROGRAMS:  # even if git ignores it, as it does generated code
        return True
    if entry.path in ignored:
        return False
    return suffix in SETTINGS or (not suffix and os.access(entry, os.X_OK))


def _sources(entries: list[os.DirEntry[str]], ignored: set[str]) -> Iterator[Path]:
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _NEVER_COPIED or entry.is_symlink():
            continue
        if not entry.is_dir():
            if _is_source(entry, ignored):
                yield Path(entry.path)
        elif entry.path not in ignored and not _holds_no_code(inside := _entries(Path(entry.path))):
            yield from _sources(inside, ignored)


def _read_sources(root: Path, store: Path, also: Iterable[Path]) -> dict[Path, bytes]:
    """Return the content of each source, by its path relative to the root."""
    listed = _git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")
    ignored = {str(root / name) for name in listed} | {str(store)}
    paths = {path for path in also if path.is_relative_to(root) and path.stat().st_size <= MAX_FILE}
    for path in _sources(_entries(root), ignored):
        paths.add(path)
        if len(paths) > MAX_FILES:
            raise SweepError(
                f"{root} holds more than {MAX_FILES:,} source files to snapshot; "
                "list the folders that are not code in .gitignore, or give the sweep a project folder of its own"
            )
    return {path.relative_to(root): path.read_bytes() for path in sorted(paths)}


def take_snapshot(root: Path, folder: Path, also: Iterable[Path] = ()) -> Snapshot:
    """Copy the project `root` under `folder`, unless that copy exists. Small files among `also` count as sources."""
    contents = _read_sources(root, folder.parent, also)
    everything, programs = hashlib.sha256(os.fsencode(root)), hashlib.sha256()
    for relative, content in contents.items():
        line = os.fsencode(relative) + b"\0" + hashlib.sha256(content).digest()
        everything.update(line + bytes([os.access(root / relative, os.X_OK)]))
        if relative.suffix.lower() in PROGRAMS or not relative.suffix:
            programs.update(line)
    top = folder / everything.hexdigest()[:16]
    inner = Path(*root.relative_to(root.anchor).parts[-LEVELS_ABOVE:])  # where the root's copy lies under `top`
    if not top.exists():
        _copy(root, contents, top, inner)
    _mend(contents, top / inner)
    (top / _USED).touch()
    for relative in {Path(), *(parent for source in contents for parent in source.parents)}:
        _link_the_rest(root / relative, top / inner / relative)
    for original, copy in zip(root.parents, inner.parents, strict=False):
        _link_the_rest(original, top / copy, MAX_ENTRIES)
    return Snapshot(top / inner, programs.hexdigest()[:12], _git(root, "rev-parse", "HEAD").strip() or None)


def _mend(contents: dict[Path, bytes], folder: Path) -> None:
    """Restore any source that a trainer, or a fault, has changed in an existing copy."""
    for relative, content in contents.items():
        copy = folder / relative
        if not copy.is_file() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


def _copy(root: Path, contents: dict[Path, bytes], top: Path, inner: Path) -> None:
    draft = top.with_name(f".{top.name}.{os.urandom(6).hex()}")
    try:
        (draft / inner).mkdir(parents=True)
        for relative, content in contents.items():
            copy = draft / inner / relative
            copy.parent.mkdir(parents=True, exist_ok=True)
            mode = 0o777 if os.access(root / relative, os.X_OK) else 0o666
            with open(os.open(copy, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                file.write(content)
        (draft / _LISTING).write_text(
            json.dumps({str(inner / relative): len(content) for relative, content in contents.items()})
        )
        draft.rename(top)
    except OSError:
        if not top.exists():  # otherwise another launch made the same one first
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _link_the_rest(original: Path, copy: Path, most: int | None = None) -> None:
    """Link whatever a folder's copy lacks, unless the folder has more than `most` entries."""
    try:
        names = set(os.listdir(original)) - {"__pycache__", ".git"}
    except OSError:
        return
    if most is None or len(names) <= most:
        for name in names - set(os.listdir(copy)):
            with suppress(FileExistsError):
                (copy / name).symlink_to(original / name)


def damaged_source(folder: Path, snapshot: Path) -> str | None:
    """Find a program in a snapshot whose size has changed. An emptied one would exit 0 as if it had trained."""
    top = folder / snapshot.relative_to(folder).parts[0]
    for name, size in _listing(top).items():
        if name.endswith(tuple(PROGRAMS)):
            path = f"{top}/{name}"
            if not exists(path) or os.stat(path).st_size != size:
                return path
    return None


def _listing(top: Path) -> dict[str, int]:
    """Return the size of each copied file, or nothing if the list is gone or damaged."""
    with suppress(*NOT_FOUND, ValueError):
        return json.loads((top / _LISTING).read_text())
    return {}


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
    ours = {_LISTING, _USED, *json.loads((top / _LISTING).read_text())}
    files = files_under(top)
    return all(path.is_symlink() or path.suffix == ".pyc" or str(path.relative_to(top)) in ours for path in files)
