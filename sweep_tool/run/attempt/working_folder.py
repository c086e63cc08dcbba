"""A run's own working folder, so that what its trainer writes by a relative path reaches no other run.

The folder is full of links to the snapshot, so relative paths to code and data still work. The two folders above it
are made in the same way, for paths such as `../data`. What the trainer creates stays for the run's later attempts.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sweep_tool.store import upgrade
from sweep_tool.store.files import NOT_FOUND
from sweep_tool.store.runs import Attempt
from sweep_tool.store.snapshot import Frozen
from sweep_tool.store.store import Store


def link_working_folder(attempt: Attempt, snapshot: Frozen, store: Store) -> None:
    """Make the folder, or point the links of an earlier attempt at this attempt's snapshot."""
    if attempt.number > 1:
        _remove_links(attempt)
    attempt.cwd.mkdir(parents=True, exist_ok=True)
    for folder, original in zip(attempt.cwd_levels, snapshot.levels, strict=False):
        _link(snapshot.names_in(original), original, folder)
    for earlier in map(store.frozen, upgrade.snapshots_trained_in(attempt, store.sweep_folder)):
        for folder, original in zip(attempt.cwd_levels, earlier.levels, strict=False):
            everything = set(earlier.names_in(original, with_trainers_files=True))
            _link(everything - set(earlier.names_in(original)), original, folder)


def _link(names: Iterable[str], original: Path, folder: Path) -> None:
    for name in names:
        with suppress(FileExistsError):  # the trainer has made its own
            os.symlink(f"{original}/{name}", f"{folder}/{name}")


def clear_working_folder(attempt: Attempt) -> None:
    """Remove all but the trainer's own files, once the run is finished. Usually nothing is left."""
    with suppress(OSError):
        _remove_links(attempt)
        shutil.rmtree(attempt.cwd / "__pycache__", ignore_errors=True)
        for folder in attempt.cwd_levels:
            folder.rmdir()


def _remove_links(attempt: Attempt) -> None:
    for link in _our_links(attempt):
        with suppress(*NOT_FOUND):
            os.unlink(link)


def _our_links(attempt: Attempt) -> Iterator[str]:
    for folder in attempt.cwd_levels:
        with suppress(*NOT_FOUND):
            for entry in list(os.scandir(folder)):
                if entry.is_symlink() and _is_ours(entry.name, os.readlink(entry), attempt):
                    yield entry.path


def _is_ours(name: str, target: str, attempt: Attempt) -> bool:
    """Say whether a link leads to its namesake in a snapshot. The store may have been moved or copied since."""
    found = re.fullmatch(rf"(/.*)/snapshots/[0-9a-f]{{16}}/(.+/)?{re.escape(name)}", target)
    return found is not None and not f"{found[1]}/".startswith(f"{attempt.run}/")
