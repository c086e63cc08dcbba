"""Reading and writing the store's files, on a local disk or NFS. A write is whole or absent.

Only "not found" means that a file is absent. Any other error is raised, because it says nothing about the file: to
take one failed read of a heartbeat for a dead worker would start a second attempt beside a healthy one.
"""

import dataclasses
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
NOT_FOUND = (FileNotFoundError, NotADirectoryError)
_PAUSE = 0.2


class Damaged(Exception):
    """A file that exists but does not hold its record."""

    def __init__(self, path: Path | str) -> None:
        super().__init__(str(path))
        self.path = str(path)


def _write_temporary(path: Path, text: str) -> Path:
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with temporary.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        temporary.unlink(missing_ok=True)
        raise
    return temporary


def replace(path: Path, text: str) -> None:
    _write_temporary(path, text).replace(path)


def create_once(path: Path, text: str) -> bool:
    """Create the file, complete, unless it exists. Of any number of callers on any hosts, one gets True."""
    temporary = _write_temporary(path, text)
    try:
        os.link(temporary, path)
    except OSError as error:
        if temporary.stat().st_nlink == 2:  # over NFS, a request can succeed although its reply is an error
            return True
        if isinstance(error, FileExistsError):
            return False
        raise
    finally:
        with suppress(OSError):  # the caller must hear that the file is its own, or nobody would act on it
            temporary.unlink()
    return True


def encode(record: Any) -> str:
    return json.dumps(vars(record) if dataclasses.is_dataclass(record) else record) + "\n"


def read_record(kind: type[T], path: Path | str) -> T | None:
    """Read a dataclass from JSON, or return None if there is no such file. Fields of later versions are ignored."""
    try:
        with open(path, "rb", buffering=0) as file:
            data = json.loads(file.read())
        try:
            return kind(**data)
        except TypeError:
            return kind(**{name: data[name] for name in data if name in kind.__annotations__})
    except NOT_FOUND:
        return None
    except (ValueError, TypeError):
        raise Damaged(path) from None


def names_in(folder: Path) -> list[str]:
    """List a folder, without hidden files. Listing also makes an NFS client notice files that it took to be absent."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except NOT_FOUND:
        return []


def exists(path: Path | str) -> bool:
    try:
        os.stat(path)
    except NOT_FOUND:
        return False
    return True


def files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        if not isinstance(error, NOT_FOUND):
            raise error

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (Path(parent, name) for name in names)


def modified(path: Path) -> float | None:
    """Return when a file last changed, by the file server's clock. Opening it gets past an NFS client's cache."""
    try:
        with path.open("rb", buffering=0) as file:
            return os.fstat(file.fileno()).st_mtime
    except NOT_FOUND:
        return None


def tail(path: Path, size: int = 16_384, *, after: int = 0) -> str:
    """Return the last `size` bytes of a file as text, starting no earlier than `after`. It may be missing."""
    with suppress(*NOT_FOUND), path.open("rb") as file:
        file.seek(max(after, os.fstat(file.fileno()).st_size - size))
        return file.read(size).decode(errors="replace")
    return ""


def patiently(action: Callable[[], T], seconds: float) -> T:
    """Call `action` until it raises no OSError, for at most so many seconds. It must be safe to repeat."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except OSError as error:
            if isinstance(error, BrokenPipeError) or time.monotonic() > deadline:  # a pipe never mends
                raise
        time.sleep(_PAUSE)


# Short names for things in the store. Stored work is found by these, so they can never change.


def short_hash(*parts: Any, length: int = 8) -> str:
    """Hash plain values. This names pools, Slurm jobs, studies and the starts of walks."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:length]


def folder_name(sweep: str) -> str:
    """Return a sweep's name if it is safe for a folder and a Slurm job, and otherwise something like it."""
    safe = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", sweep)[:60]
    if safe == sweep:
        return sweep
    return f"{safe}-{hashlib.sha256(sweep.encode(errors='replace')).hexdigest()[:6]}"
