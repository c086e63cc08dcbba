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

PROGRAMS = frozenset(
    ".py .pyx .sh .bash .zsh .c .cc .cpp .h .hpp .cu .cuh .jl .r .lua .js .pl .rb".split()  # noqa: SIM905
)
SETTINGS = frozenset({".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin", ".jinja", ".jsonnet"})
MAX_FILE = 2 << 20
MAX_FILES = 50_000
MAX_ENTRIES = 2000  # a folder with more is taken for data
LEVELS_ABOVE = 2  # how far up a path such as ../data can reach
RECENT = 600  # seconds for which a launch may be about to name a snapshot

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


def _sources(folder: Path, skipped: set[str], is_root: bool = False) -> Iterator[Path]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    is_environment = any(entry.name in ("pyvenv.cfg", "conda-meta", "store.json") for entry in entries)
    if not is_root and (is_environment or len(entries) > MAX_ENTRIES):
        return
    for entry in entries:
        if entry.name[0] == "." or entry.name in ("__pycache__", "node_modules", "wandb") or entry.is_symlink():
            continue
        if entry.is_dir():
            if entry.path not in skipped:
                yield from _sources(Path(entry.path), skipped)
        elif entry.is_file() and entry.stat().st_size <= MAX_FILE:
            suffix = os.path.splitext(entry.name)[1].lower()
            ignored = entry.path in skipped
            if suffix in PROGRAMS or (
                not ignored and (suffix in SETTINGS or (not suffix and os.access(entry, os.X_OK)))
            ):
                yield Path(entry.path)


def take_snapshot(root: Path, folder: Path, also: Iterable[Path] = ()) -> Snapshot:
    """Copy `root` under `folder`, unless that copy exists. Small files among `also` count as sources."""
    ignored = _git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")
    paths = {path for path in also if path.is_relative_to(root) and path.stat().st_size <= MAX_FILE}
    for path in _sources(root, {str(root / name) for name in ignored} | {str(folder.parent)}, is_root=True):
        paths.add(path)
        if len(paths) > MAX_FILES:
            raise SweepError(
                f"{root} holds more than {MAX_FILES:,} source files to snapshot; "
                "list the folders that are not code in .gitignore, or give the sweep a project folder of its own"
            )
    whole, programs = hashlib.sha256(os.fsencode(root)), hashlib.sha256()
    contents = {path.relative_to(root): path.read_bytes() for path in sorted(paths)}
    for relative, content in contents.items():
        line = os.fsencode(relative) + b"\0" + hashlib.sha256(content).digest()
        whole.update(line + bytes([os.access(root / relative, os.X_OK)]))
        if relative.suffix.lower() in PROGRAMS or not relative.suffix:
            programs.update(line)
    top = folder / whole.hexdigest()[:16]
    inner = Path(*root.parts[1:][-LEVELS_ABOVE:])
    if not top.exists():
        _copy(root, contents, top, inner)
    for relative, content in contents.items():  # in case a trainer, or a fault, has changed the copy
        copy = top / inner / relative
        if not copy.is_file() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    (top / _USED).touch()
    for relative in {Path(), *(parent for source in contents for parent in source.parents)}:
        _link_the_rest(root / relative, top / inner / relative)
    for original, copy in zip(root.parents, inner.parents, strict=False):
        _link_the_rest(original, top / copy, MAX_ENTRIES)
    return Snapshot(top / inner, programs.hexdigest()[:12], _git(root, "rev-parse", "HEAD").strip() or None)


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
    try:
        names = set(os.listdir(original)) - {"__pycache__", ".git"}
    except OSError:
        return
    if most is None or len(names) <= most:
        for name in names - set(os.listdir(copy)):
            with suppress(FileExistsError):
                (copy / name).symlink_to(original / name)


def damaged_source(folder: Path, snapshot: Path) -> str | None:
    """A program in the snapshot that no longer has its size. An emptied one would exit 0 as if it had trained."""
    top = folder / snapshot.relative_to(folder).parts[0]
    with suppress(OSError, ValueError):
        for name, size in json.loads((top / _LISTING).read_text()).items():
            if os.path.splitext(name)[1] in PROGRAMS and os.stat(path := f"{top}/{name}").st_size != size:
                return path
    return None


def unused_snapshots(folder: Path, in_use: set[Path]) -> list[Path]:
    """Not one into which a trainer has written a file of its own, which may be the only copy."""
    unused = []
    for top in sorted(folder.glob("[!.]*")):
        with suppress(OSError, ValueError):
            if (
                not any(path.is_relative_to(top) for path in in_use)
                and time.time() - (top / _USED).stat().st_mtime > RECENT
            ):
                ours = {_LISTING, _USED, *json.loads((top / _LISTING).read_text())}
                files = (Path(parent, name) for parent, _, names in os.walk(top) for name in names)
                if all(
                    path.is_symlink() or path.suffix == ".pyc" or str(path.relative_to(top)) in ours for path in files
                ):
                    unused.append(top)
    return unused
