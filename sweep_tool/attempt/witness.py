"""Writing down what an attempt really received."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep_tool.attempt.code_version import code_version, outside_versions, programs_used
from sweep_tool.attempt.container import digest_image
from sweep_tool.attempt.mentions import Mentions
from sweep_tool.attempt.opened_files import Opened
from sweep_tool.attempt.outcome import saved_files
from sweep_tool.attempt.settings_files import (
    MAX_SETTINGS,
    digest_settings,
    is_settings_file,
    settings_named,
    without_inputs,
)
from sweep_tool.attempt.shared_outputs import contents_of, shared_outputs
from sweep_tool.planning.files import digest_file
from sweep_tool.planning.unhashed import values_received
from sweep_tool.store.files import NOT_FOUND
from sweep_tool.store.launches import Manifest
from sweep_tool.store.receipts import Receipt
from sweep_tool.store.runs import Attempt
from sweep_tool.store.store import Store


class Witness:
    """Looks at an attempt's files before its trainer starts, and again once that has ended."""

    def __init__(
        self, mentions: Mentions, manifest: Manifest, attempt: Attempt, store: Store, image: str | None
    ) -> None:
        self.mentions, self.manifest, self.attempt = mentions, manifest, attempt
        self.snapshot = mentions.snapshot
        self.outside = outside_versions(mentions, manifest)
        self.settings = settings_named(mentions, manifest.file)
        self.outputs = shared_outputs(mentions)
        watched = [*self.settings.items(), *_inputs_read(mentions)]
        self.stamps = [(name, path, _stamp(path)) for name, path in watched]
        self.contents = {name: contents_of(path) for name, path in self.outputs.items()}
        self.at_start = Receipt(
            root=manifest.locations["root"],
            project_marks=manifest.project_marks,
            project_code=manifest.code,
            code=code_version(manifest, self.outside),
            values=values_received(mentions.run.trainer),
            settings={name: digest for name, path in self.settings.items() if (digest := digest_settings(path))},
            outputs=sorted(self.outputs),
            parents=_parents_read(mentions, store),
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
        opened = Opened(self.attempt, self.mentions)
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
    named = settings_named(opened.mentions, sweep_file, reads_python=False)
    files = {name: path for name, path in opened.read.items() if name != sweep_file and is_settings_file(path)}
    files = dict(list(without_inputs(files, opened.mentions).items())[:MAX_SETTINGS])
    settings = {name: digest for name, digest in receipt.settings.items() if name in named or name in files}
    changed = {name for name in receipt.changed if name in settings or name not in receipt.settings}
    for name, path in files.items():
        if name not in settings and (digest := digest_settings(path)):
            settings[name] = digest
            if opened.has_changed(path):
                changed.add(name)
    return replace(receipt, settings=dict(sorted(settings.items())), changed=sorted(changed))


def _parents_read(mentions: Mentions, store: Store) -> dict[str, dict[str, Any]]:
    """Describe the runs whose folders the trainer is given, since such a run may be deleted and trained again."""
    folder = re.compile(rf"{re.escape(str(store.path))}/(\w+)/work")
    ids = {id for _, text in mentions.all for id in folder.findall(text)} - {mentions.run.id}
    endings = {id: store.read(id).ending for id in sorted(ids)}
    return {id: {"ended": ending.ended, "metrics": ending.metrics} for id, ending in endings.items() if ending}


def _inputs_read(mentions: Mentions) -> list[tuple[str, Path]]:
    """List the inputs where the trainer reads them. Given a live folder above one, it may read the live file too."""
    found = []
    live_folders = [text.rstrip("/") + "/" for _, text in mentions.all if os.path.isabs(text)]
    for path in mentions.freezer.inputs:
        name = mentions.name_of(Path(path)) or path
        found.append((name, mentions.freezer.in_snapshot(path)))
        if path.startswith(tuple(live_folders)):
            found.append((name, Path(path)))
    return found


def reads_changed_input(mentions: Mentions) -> str | None:
    """Return an input, as the sweep file writes it, whose content is no longer the one in the run's id."""
    run = mentions.run
    expected = {
        mentions.name_of(Path(path)) or path: (template, digest)
        for path, template, digest in zip(mentions.freezer.inputs, run.trainer.inputs, run.digests, strict=True)
    }
    for name, path in _inputs_read(mentions):
        template, digest = expected[name]
        if not path.is_file() or digest_file(path) != digest:
            return template
    return None


def _stamp(path: Path) -> tuple[int, int, int] | None:
    with suppress(*NOT_FOUND):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
