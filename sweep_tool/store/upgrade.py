"""What earlier releases wrote to the store, brought up to date as it is read. No record is rewritten.

Saved fits are upgraded in `laws/saved.py`.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep_tool.store.files import short_hash
from sweep_tool.store.launches import Launch
from sweep_tool.store.links import FOLDER_MARK, is_made_of_links
from sweep_tool.store.metrics import find_breakdowns, last_values
from sweep_tool.store.receipts import BUILT_IN, Receipt
from sweep_tool.store.records import Ending
from sweep_tool.store.runs import Attempt
from sweep_tool.store.snapshot import Frozen


def ending(stored: Ending, attempt: Attempt) -> Ending:
    """Release 0.1 did not record when a metric broke down, or which metrics came from an earlier attempt."""
    inherited = stored.inherited or (last_values(attempt).inherited if attempt.number > 1 else [])
    return replace(stored, inherited=inherited, breakdowns=find_breakdowns(attempt, stored.metrics))


def pick(stored: dict[str, Any]) -> dict[str, Any]:
    """Release 0.2 did not record when each pick of `target` was made."""
    return {"start": 0.0, **stored}


def tuned_value(value: Any) -> Any:
    """Return the value at which releases 0.1 and 0.2 trained this step of a walk. They rounded 32768 to 32800."""
    return int(float(f"{value:.3g}")) if isinstance(value, int) else value


def snapshots_trained_in(attempt: Attempt, sweep_folder: Callable[[str], Path]) -> Iterator[str]:
    """Release 0.1 ran trainers in the snapshot itself, so a run that it began may have its checkpoints there."""
    for earlier in reversed(attempt.so_far()[:-1]):
        if earlier.receipt() is None and earlier.file("command.sh").exists():
            claim = earlier.read_claim()
            if claim and claim.launch:
                launch = Launch(sweep_folder(claim.sweep) / claim.launch)
                if launch.is_readable():
                    yield launch.manifest.snapshot


def needs(run: dict[str, Any]) -> list[str]:
    """Return the runs whose folders a stored run reads. Releases up to 0.3 left that to be found in its text."""
    if "needs" in run:
        return run["needs"]
    return [*filter(None, [run.get("parent")]), *re.findall(r"([0-9a-f]{16})/work", json.dumps(run))]


def remove_stray_links(launches: Iterable[Launch], store: Path) -> None:
    """Releases up to 0.3 linked each snapshot to the store, and to all of the project's neighbours."""
    manifests = [(launch.manifest, launch.is_open()) for launch in launches if launch.is_readable()]
    in_use = {manifest.snapshot for manifest, is_open in manifests if is_open}
    for snapshot in {manifest.snapshot for manifest, _ in manifests} - in_use:
        top, *levels_above = reversed(Frozen(store, snapshot).levels)
        if is_made_of_links(top):
            continue
        with suppress(OSError):  # it is a teammate's, or has been removed
            for parent, folders, files in os.walk(top):
                is_above = Path(parent) in (top, *levels_above)[:-1]
                for path in (Path(parent, name) for name in (*folders, *files)):
                    if path.is_symlink() and (is_above or store.resolve().is_relative_to(os.path.realpath(path))):
                        path.unlink()
            (top / FOLDER_MARK).touch()


ALL_CODE, _OUTSIDE = "the project's code", "the code outside the project"
_NOTHING_OUTSIDE = short_hash([], length=12)


def code_of(receipt: Receipt, *, is_built_in: bool) -> dict[str, str]:
    """Return the digest of each program that an attempt ran, in a form that compares with any release's.

    Release 0.1 kept one hash of all the project's code. Releases 0.2 and 0.3 kept one of all the code outside it, which
    nothing of today's matches. They had no number for the built-in trainers, whose results have not changed since.
    """
    if is_built_in or BUILT_IN in receipt.programs:
        return {BUILT_IN: receipt.programs.get(BUILT_IN, "1")}
    programs = dict(receipt.programs)
    outside = programs.pop("", _NOTHING_OUTSIDE)
    if receipt.launch or outside != _NOTHING_OUTSIDE:
        programs[_OUTSIDE] = "" if receipt.launch else outside
    return programs | {ALL_CODE: receipt.project_code or receipt.code}
