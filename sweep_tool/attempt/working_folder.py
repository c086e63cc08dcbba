"""A run's own working folder, so that what its trainer writes by a relative path reaches no other run.

The folder is full of links to the snapshot, so relative paths to code and data still work. The two folders above it
are made in the same way, for paths such as `../data`. What the trainer creates stays for the run's later attempts.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from sweep_tool.store.files import NOT_FOUND
from sweep_tool.store.runs import Attempt
from sweep_tool.store.snapshot import Frozen


def link_working_folder(attempt: Attempt, snapshot: Frozen) -> None:
    """Make the folder, or point the links of an earlier attempt at this attempt's snapshot."""
    if attempt.number > 1:
        _remove_links(attempt)
    attempt.cwd.mkdir(parents=True, exist_ok=True)
    first = Attempt(attempt.run, 1)
    # The first release ran trainers in the snapshot itself, so a run that it began may have its checkpoints there.
    began_in_snapshot = first.file("command.sh").exists() and first.receipt() is None
    for folder, original in zip(attempt.cwd_levels, snapshot.levels, strict=False):
        for name in snapshot.names_in(original, with_trainers_files=began_in_snapshot):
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
                if entry.is_symlink() and "/snapshots/" in os.readlink(entry):
                    yield entry.path
