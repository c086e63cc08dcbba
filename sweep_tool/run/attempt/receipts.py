"""Writing down what an attempt really received."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep_tool.planning.files import digest_file
from sweep_tool.planning.run import values_received
from sweep_tool.run.attempt.container import digest_image
from sweep_tool.run.attempt.data import DataWatch
from sweep_tool.run.attempt.named_paths import NamedPaths
from sweep_tool.run.attempt.outputs import OutputWatch
from sweep_tool.run.attempt.programs import Programs, digest_program, meanings_of
from sweep_tool.run.attempt.progress import saved_files
from sweep_tool.run.attempt.settings_files import (
    MAX_SETTINGS,
    Opened,
    digest_settings,
    is_settings_file,
    settings_named,
    without_inputs,
)
from sweep_tool.store.files import NOT_FOUND
from sweep_tool.store.launches import Launch
from sweep_tool.store.receipts import BUILT_IN, Receipt
from sweep_tool.store.runs import Attempt
from sweep_tool.store.store import Store
from sweep_tool.version import BUILT_IN_TRAINERS


class ReceiptRecorder:
    """Looks at an attempt's files before its trainer starts, and again once that has ended."""

    def __init__(
        self, paths_named: NamedPaths, launch: Launch, attempt: Attempt, store: Store, image: str | None
    ) -> None:
        manifest = launch.manifest
        self.paths_named, self.manifest, self.attempt, self.store = paths_named, manifest, attempt, store
        self.snapshot = paths_named.snapshot
        self.programs = Programs(paths_named, manifest)
        self.data = DataWatch(paths_named, store)
        self.settings = settings_named(paths_named, manifest.file)
        self.outputs = OutputWatch(paths_named, attempt)
        watched = [*self.settings.items(), *_inputs_read(paths_named)]
        self.stamps = [(name, path, _stamp(path)) for name, path in watched]
        self.at_start = Receipt(
            root=manifest.locations["root"],
            project_marks=manifest.project_marks,
            project_code=manifest.code,
            code=manifest.code,
            launch=launch.id,
            values=values_received(paths_named.run.trainer) | paths_named.run.picked,
            programs={BUILT_IN: BUILT_IN_TRAINERS} if paths_named.is_built_in else {},
            data=self.data.at_start,
            settings={name: digest for name, path in self.settings.items() if (digest := digest_settings(path))},
            outputs=sorted(self.outputs.places),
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
        opened = Opened(self.attempt, self.paths_named)
        data, written = self.data.at_end(opened), self.outputs.written()
        receipt = replace(
            self.at_start,
            settings=settings,
            changed=sorted({*changed, *data.changed} - set(written)),
            written=written,
            data=data.fingerprints,
            touched=data.touched,
        )
        receipt = with_programs(receipt, self.programs.used(opened), self.store)
        return with_opened_settings(receipt, opened, self.manifest.file)


def with_programs(receipt: Receipt, used: dict[str, bytes], store: Store) -> Receipt:
    digests = {name: digest_program(content) for name, content in used.items()}
    return replace(receipt, programs=receipt.programs | digests, meanings=meanings_of(used, store))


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
