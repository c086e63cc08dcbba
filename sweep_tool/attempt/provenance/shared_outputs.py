"""Output folders that are not a run's own, in which runs could continue each other's checkpoints.

A new relative folder is private (see `working_folder.py`). But one that the project already has, or one given by an
absolute path, may hold what the user wants there. So sweep leaves it shared, and watches it.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from sweep_tool.attempt.named_paths import NamedPaths
from sweep_tool.attempt.outcome import is_log

_OUTPUT = r"out|outputs?|save|saved|saves|ckpts?|checkpoints?|results?|logs?|work|run|exp|experiments?"
_OUTPUT_FLAG = re.compile(rf"(.*[._-])?({_OUTPUT})([_-]?(dir|folder|path|root|file))?", re.I)
_OUTPUT_NAME = re.compile(rf"({_OUTPUT})([._-].*)?", re.I)
_CHECKPOINT_FOLDER = re.compile(r"ckpt|checkpoint|step|iter|epoch|last|latest|^\d+$", re.I)

Contents = dict[str, tuple[int, int]]  # the size and time of each checkpoint


def shared_outputs(paths_named: NamedPaths) -> dict[str, Path]:
    """Find the output folders and files that a run names and that other runs can reach, by their names."""
    snapshot = paths_named.snapshot
    linked = snapshot.names_in(snapshot.path)
    texts = [
        text
        for key, text in paths_named.all
        if _OUTPUT_FLAG.fullmatch(key) or _OUTPUT_NAME.fullmatch(_first_part(text))
    ]
    texts += [name for name in linked if _OUTPUT_NAME.fullmatch(name) and _is_in_script(name, paths_named)]
    found = {}
    for text in texts:
        is_private = not os.path.isabs(text) and _first_part(text) not in (*linked, "..")
        name = paths_named.name_of(snapshot.path / text)
        if (
            name
            and not is_private
            and paths_named.run.id not in text
            and snapshot.path / text not in paths_named.scripts
        ):
            found[name] = snapshot.path / text
    return found


def _first_part(text: str) -> str:
    first, _, _ = os.path.normpath(text).partition("/")
    return first


def contents_of(output: Path) -> Contents:
    """List what may be checkpoints in an output. Other subfolders are left out, as each run may have its own."""
    contents = {}
    with suppress(OSError):
        for path in output.iterdir() if output.is_dir() else [output]:
            with suppress(OSError):
                is_checkpoint = _CHECKPOINT_FOLDER.search(path.name) if path.is_dir() else _may_hold_state(path)
                if is_checkpoint:
                    status = path.stat()
                    contents[path.name] = status.st_size, status.st_mtime_ns
    return contents


def _may_hold_state(file: Path) -> bool:
    """Say whether a file may be a checkpoint. A name such as last.txt outweighs a suffix that is usual for logs."""
    return not is_log(file.name) or bool(_CHECKPOINT_FOLDER.search(file.stem))


def _is_in_script(name: str, paths_named: NamedPaths) -> bool:
    return bool(re.search(rf"""["'\s](\./)?{re.escape(name)}["'/]""", "\n".join(paths_named.script_texts.values())))
