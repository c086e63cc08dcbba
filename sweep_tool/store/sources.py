"""Which files of a project are its sources, and the version of its code."""

import hashlib
import itertools
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sweep_tool.errors import SweepError

PROGRAMS = frozenset(
    ".py .pyx .sh .bash .zsh .c .cc .cpp .h .hpp .cu .cuh .jl .r .lua .js .pl .rb".split()  # noqa: SIM905
)
SETTINGS = frozenset({".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin", ".jinja", ".jsonnet"})
MAX_FILE = 2 << 20
MAX_FILES = 50_000
MAX_ENTRIES = 2000  # a folder with more is taken for data

_NEVER_COPIED = ("__pycache__", "node_modules", "wandb")
_MARKS_OF_NO_CODE = ("pyvenv.cfg", "conda-meta", "store.json")
_PEEKS = 50  # subfolders of a linked folder in which to look for code
_MAX_OUTSIDE = 20_000  # entries to look at in a folder of code outside the project

Entry = os.DirEntry[str]


def git(root: Path, *words: str) -> str:
    """Return what a git command prints, or nothing if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(["git", *words], cwd=root, capture_output=True, check=True, timeout=60)
        return os.fsdecode(done.stdout)
    return ""


@dataclass
class Sources:
    contents: dict[Path, bytes] = field(default_factory=dict)  # by path relative to the root, in order
    links: list[str] = field(default_factory=list)  # that lead to code, which is not copied
    ignored: set[Path] = field(default_factory=set)  # the files and folders that git ignores, relative to the root

    @property
    def code(self) -> str:
        """A hash of the programs alone, so that extending a sweep file is not a new version."""
        programs = hashlib.sha256()
        for relative, content in self.contents.items():
            if relative.suffix.lower() in PROGRAMS or not relative.suffix:
                programs.update(signed(relative, content))
        return programs.hexdigest()[:12]


def signed(relative: Path, content: bytes) -> bytes:
    """Return what stands for a file in a hash of many."""
    return os.fsencode(relative) + b"\0" + hashlib.sha256(content).digest()


def read_sources(root: Path, store: Path, also: Iterable[Path] = ()) -> Sources:
    """Read a project's programs and settings files. Small files among `also` count as sources too."""
    listed = git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")[:-1]
    ignored = {str(root / name) for name in listed} | {str(store)}
    paths = {path for path in also if path.is_relative_to(root) and path.stat().st_size <= MAX_FILE}
    links = []
    for entry in _walk(_entries(root), ignored):
        if entry.is_symlink():
            if _leads_to_code(entry):
                links.append(os.path.relpath(entry.path, root))
        elif _is_source(entry, ignored):
            paths.add(Path(entry.path))
        if len(paths) > MAX_FILES:
            raise SweepError(
                f"{root} holds more than {MAX_FILES:,} source files to snapshot; "
                "list the folders that are not code in .gitignore, or give the sweep a project folder of its own"
            )
    contents = {path.relative_to(root): path.read_bytes() for path in sorted(paths)}
    return Sources(contents, sorted(links), set(map(Path, listed)))


def programs_under(folder: Path) -> list[Path]:
    """List the programs in a folder outside any snapshot, and in the folders below it."""
    return _programs(itertools.islice(_walk(_entries(folder), ignored=set()), _MAX_OUTSIDE))


def programs_beside(script: Path) -> list[Path]:
    """List a program outside any snapshot, with those beside it, which it can import."""
    entries = _entries(script.parent)
    return [script] if _holds_no_code(entries) else _programs(entries)


def _programs(entries: Iterable[Entry]) -> list[Path]:
    return [Path(entry.path) for entry in entries if _is_program(entry)]


def _entries(folder: Path | str) -> list[Entry]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def _walk(entries: list[Entry], ignored: set[str]) -> Iterator[Entry]:
    """Yield the files and links among some entries, and in those folders below that may hold code."""
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _NEVER_COPIED:
            continue
        if not entry.is_dir(follow_symlinks=False):
            yield entry
        elif entry.path not in ignored and not _holds_no_code(inside := _entries(entry.path)):
            yield from _walk(inside, ignored)


def _holds_no_code(entries: list[Entry]) -> bool:
    """Recognise a folder of data, a Python environment, or a store."""
    return len(entries) > MAX_ENTRIES or any(entry.name in _MARKS_OF_NO_CODE for entry in entries)


def _is_small_file(entry: Entry) -> bool:
    return os.path.isfile(entry) and entry.stat().st_size <= MAX_FILE


def _is_program(entry: Entry) -> bool:
    return Path(entry.name).suffix.lower() in PROGRAMS and _is_small_file(entry)


def _is_source(entry: Entry, ignored: set[str]) -> bool:
    if _is_program(entry):  # even if git ignores it, as it does generated code
        return True
    suffix = Path(entry.name).suffix.lower()
    is_worth_copying = suffix in SETTINGS or (not suffix and os.access(entry, os.X_OK))
    return is_worth_copying and entry.path not in ignored and _is_small_file(entry)


def _leads_to_code(link: Entry) -> bool:
    """Say whether a link is to a program, or to a folder with programs near its top. Most others are to data."""
    if _is_program(link):
        return True
    inside = _entries(link.path)
    if _holds_no_code(inside):
        return False
    folders = [entry for entry in inside if os.path.isdir(entry) and not entry.name.startswith(".")][:_PEEKS]
    below = (entry for folder in folders for entry in _entries(folder.path))
    return any(map(_is_program, itertools.chain(inside, below)))
