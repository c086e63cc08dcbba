"""A cheap fingerprint of a file or folder of data. It reads no times, so it survives a move or a copy.

It covers the names in each folder that it enters, and the sizes and some blocks of a bounded number of files. So it can
miss an edit that keeps a large file's size, or that touches one file among many thousands.
"""

import glob
import hashlib
import heapq
import os
import re
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from sweep_tool.store.cache import Cache
from sweep_tool.store.files import short_hash
from sweep_tool.store.sources import PROGRAMS
from sweep_tool.store.store import Store

_BLOCK = 1 << 14  # bytes
_BLOCKS = 1024  # to read in all, shared among a folder's files
_MOST_BLOCKS_OF_A_FILE = 128
_ONLY_DATA = 10_000  # entries, past which a folder is not searched for caches and the like
_DEEPEST = 12  # which also ends a loop of links
_SLOW = 0.05  # seconds

# What programs leave beside their data.
CACHE = re.compile(r"^\.|cache|indexmap|\.(lock|tmp|pyc|log|out|err)$|^(tmp|wandb)$", re.I)
_NO_DATA = (*PROGRAMS, ".md", ".rst", ".ipynb")


def may_be_data(name: str) -> bool:
    return not (CACHE.search(name) or name.lower().endswith(_NO_DATA) or name.upper().startswith(("README", "LICENSE")))


def fingerprint(path: Path) -> str | None:
    """A path that does not exist may be a glob, or the common start of files such as text.bin and text.idx."""
    if os.path.exists(path):
        return _of_entry(os.fsencode(path), _BLOCKS, 0)
    pattern = str(path) if glob.has_magic(str(path)) else f"{glob.escape(str(path))}.*"
    matches = [each for each in sorted(glob.glob(pattern)) if may_be_data(os.path.basename(each))]
    sample = matches[:: 1 + len(matches) // _BLOCKS]
    found = [_of_entry(os.fsencode(each), _BLOCKS // len(sample), 0) for each in sample]
    return short_hash(len(matches), found, length=16) if matches else None


def _of_entry(path: bytes, blocks: int, depth: int) -> str | None:
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return _of_file(path, status.st_size, min(blocks, _MOST_BLOCKS_OF_A_FILE))
        if stat.S_ISDIR(status.st_mode) and depth < _DEEPEST:
            return _of_folder(path, blocks, depth)
    return None


def _of_file(path: bytes, size: int, blocks: int) -> str:
    """Read blocks at even steps from the start to the end. They cover a small file whole."""
    digest = hashlib.sha256(str(size).encode())
    count = min(blocks, -(-size // _BLOCK))
    with open(path, "rb", buffering=0) as file:
        for number in range(count):
            digest.update(os.pread(file.fileno(), _BLOCK, number * max(0, size - _BLOCK) // max(1, count - 1)))
    return digest.hexdigest()[:16]


def _of_folder(path: bytes, blocks: int, depth: int) -> str:
    """Sorting a million names would take too long, so they are summed, and a sample is chosen by its checksums."""
    names = os.listdir(path)
    if len(names) <= _ONLY_DATA:
        names = [name for name in names if may_be_data(os.fsdecode(name))]
    sample = heapq.nsmallest(blocks, names, key=crc32)
    entries = {name: _of_entry(os.path.join(path, name), blocks // len(sample), depth + 1) for name in sample}
    return short_hash(len(names), sum(map(crc32, names)), repr(sorted(entries.items())), length=16)


@dataclass
class _Kept:
    key: str
    fingerprint: str | None


def shared_fingerprint(path: Path, store: Store, *, anew: bool = False) -> str | None:
    """A launch takes a slow fingerprint `anew`, and keeps it for its workers. They take a quick one for themselves."""
    key = ""
    with suppress(OSError):
        key = str(os.stat(path if os.path.exists(path) else path.parent).st_mtime_ns)
    cache = Cache(store, f"{short_hash(str(path), length=16)}.data", _Kept)
    kept = cache.load(key)
    if kept and not anew:
        return kept.fingerprint
    began = time.monotonic()
    found = fingerprint(path)
    if kept or time.monotonic() > began + _SLOW:
        cache.save(_Kept(key, found))
    return found
