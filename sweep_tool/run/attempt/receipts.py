"""Writing down what an attempt really received, and the version of all the code that it runs."""

import hashlib
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from sweep_tool.planning.files import digest_file
from sweep_tool.planning.run import values_received
from sweep_tool.run.attempt.container import digest_image
from sweep_tool.run.attempt.named_paths import NamedPaths
from sweep_tool.run.attempt.outcome import is_log, saved_files
from sweep_tool.run.attempt.settings_files import (
    MAX_SETTINGS,
    Opened,
    digest_settings,
    is_settings_file,
    settings_named,
    without_inputs,
)
from sweep_tool.store.files import NOT_FOUND, short_hash
from sweep_tool.store.launches import Manifest
from sweep_tool.store.receipts import Receipt
from sweep_tool.store.runs import Attempt
from sweep_tool.store.snapshot import Frozen
from sweep_tool.store.sources import version_of_script, version_of_tree
from sweep_tool.store.store import Store

# Output folders that are not a run's own, in which runs could continue each other's checkpoints.
#
# A new relative folder is private (see `working_folder.py`). But one that the project already has, or one given by an
# absolute path, may hold what the user wants there. So sweep leaves it shared, and watches it.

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


# The main part.

_TRAINERS = Path(__file__).parents[2] / "trainers"


class ReceiptRecorder:
    """Looks at an attempt's files before its trainer starts, and again once that has ended."""

    def __init__(
        self, paths_named: NamedPaths, manifest: Manifest, attempt: Attempt, store: Store, image: str | None
    ) -> None:
        self.paths_named, self.manifest, self.attempt = paths_named, manifest, attempt
        self.snapshot = paths_named.snapshot
        self.outside = outside_versions(paths_named, manifest)
        self.settings = settings_named(paths_named, manifest.file)
        self.outputs = shared_outputs(paths_named)
        watched = [*self.settings.items(), *_inputs_read(paths_named)]
        self.stamps = [(name, path, _stamp(path)) for name, path in watched]
        self.contents = {name: contents_of(path) for name, path in self.outputs.items()}
        self.at_start = Receipt(
            root=manifest.locations["root"],
            project_marks=manifest.project_marks,
            project_code=manifest.code,
            code=code_version(manifest, self.outside),
            values=values_received(paths_named.run.trainer),
            settings={name: digest for name, path in self.settings.items() if (digest := digest_settings(path))},
            outputs=sorted(self.outputs),
            parents=_parents_read(paths_named, store),
            images={image: digest_image(image)} if image else {},
            found_saved_state=attempt.number > 1 and any(saved_files(attempt)),
        )

    def at_end(self) -> Receipt:
        settings, changed = dict(self.at_start.settings), []
        for name, path, stamp in self.stamps:
            if _stamp(path) == stamp:
                continue
            if name not in settings:  # an input, which may have been changed and changed back
                changed.append(name)
            elif self.snapshot.holds_copy(path):  # only a trainer writes there, so this is one of its outputs
                del settings[name]
            elif digest_settings(path) != settings[name]:
                changed.append(name)
        written = [name for name, path in self.outputs.items() if contents_of(path) != self.contents[name]]
        opened = Opened(self.attempt, self.paths_named)
        receipt = replace(
            self.at_start,
            settings=settings,
            changed=sorted(set(changed)),
            written=sorted(written),
            programs=programs_used(self.snapshot, opened.read if opened.is_known else None, self.outside),
        )
        return with_opened_settings(receipt, opened, self.manifest.file)


def with_opened_settings(receipt: Receipt, opened: Opened, sweep_file: str) -> Receipt:
    """Put the settings files that Python programs opened in place of those that their text only named."""
    if not opened.is_known:
        return receipt
    named = settings_named(opened.paths_named, sweep_file, reads_python=False)
    files = {name: path for name, path in opened.read.items() if name != sweep_file and is_settings_file(path)}
    files = dict(list(without_inputs(files, opened.paths_named).items())[:MAX_SETTINGS])
    settings = {name: digest for name, digest in receipt.settings.items() if name in named or name in files}
    changed = {name for name in receipt.changed if name in settings or name not in receipt.settings}
    for name, path in files.items():
        if name not in settings and (digest := digest_settings(path)):
            settings[name] = digest
            if opened.has_changed(path):
                changed.add(name)
    return replace(receipt, settings=dict(sorted(settings.items())), changed=sorted(changed))


def _parents_read(paths_named: NamedPaths, store: Store) -> dict[str, dict[str, Any]]:
    """Describe the runs whose folders the trainer is given, since such a run may be deleted and trained again."""
    folder = re.compile(rf"{re.escape(str(store.path))}/(\w+)/work")
    ids = {id for _, text in paths_named.all for id in folder.findall(text)} - {paths_named.run.id}
    endings = {id: store.read(id).ending for id in sorted(ids)}
    return {id: {"ended": ending.ended, "metrics": ending.metrics} for id, ending in endings.items() if ending}


def _inputs_read(paths_named: NamedPaths) -> list[tuple[str, Path]]:
    """List the inputs where the trainer reads them. Given a live folder above one, it may read the live file too."""
    found = []
    live_folders = [text.rstrip("/") + "/" for _, text in paths_named.all if os.path.isabs(text)]
    for path in paths_named.freezer.inputs:
        name = paths_named.name_of(Path(path)) or path
        found.append((name, paths_named.freezer.in_snapshot(path)))
        if path.startswith(tuple(live_folders)):
            found.append((name, Path(path)))
    return found


def reads_changed_input(paths_named: NamedPaths) -> str | None:
    """Return an input, as the sweep file writes it, whose content is no longer the one in the run's id."""
    run = paths_named.run
    expected = {
        paths_named.name_of(Path(path)) or path: (template, digest)
        for path, template, digest in zip(paths_named.freezer.inputs, run.trainer.inputs, run.digests, strict=True)
    }
    for name, path in _inputs_read(paths_named):
        template, digest = expected[name]
        if not path.is_file() or digest_file(path) != digest:
            return template
    return None


def _stamp(path: Path) -> tuple[int, int, int] | None:
    with suppress(*NOT_FOUND):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def code_version(manifest: Manifest, outside: list[str]) -> str:
    return short_hash(manifest.code, outside, length=12) if outside else manifest.code


def programs_used(snapshot: Frozen, opened: Collection[str] | None, outside: list[str]) -> dict[str, str]:
    """Hash each program that may have run. If it is known what was `opened`, other Python files cannot have."""
    names = (name for name in snapshot.programs if opened is None or name in opened or not name.endswith(".py"))
    return {name: _digest(snapshot.path / name) for name in names} | {"": short_hash(outside, length=12)}


@cache  # a snapshot's programs never change
def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if os.access(path, os.R_OK) else ""


def outside_versions(paths_named: NamedPaths, manifest: Manifest) -> list[str]:
    """Return the versions of the code outside the snapshot, as that is now.

    That code is behind the project's links, in the command's scripts and PYTHONPATH, and in a built-in trainer.
    """
    snapshot = paths_named.snapshot
    trees: list[Path] = []
    scripts: list[Path] = []
    for link in manifest.linked_code:
        path = (snapshot.path / link).resolve()
        (trees if path.is_dir() else scripts).append(path)
    checkouts = [Path(place) for name, place in manifest.locations.items() if name.startswith("paths.")]
    for script in paths_named.scripts:
        if not script.resolve().is_relative_to(snapshot.top):
            if checkout := next((each for each in checkouts if script.is_relative_to(each)), None):
                trees.append(checkout)
            else:
                scripts.append(script.resolve())
    for key, text in paths_named.all:
        if key == "PYTHONPATH":
            folders = (paths_named.freezer.in_snapshot(f"{folder}/").resolve() for folder in text.split(os.pathsep))
            trees += [folder for folder in folders if not folder.is_relative_to(snapshot.top)]
    if paths_named.is_built_in and not (snapshot.path / "sweep_tool").is_dir():  # in sweep's own checkout, it is copied
        trees.append(_TRAINERS)
    return sorted({*map(version_of_tree, set(trees)), *map(version_of_script, set(scripts))})
