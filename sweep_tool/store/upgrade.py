"""What earlier releases wrote to the store, brought up to date as it is read. Nothing on disk is rewritten.

Saved fits are upgraded in `laws/saved.py`.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep_tool.store.launches import Launch
from sweep_tool.store.metrics import find_breakdowns, last_values
from sweep_tool.store.records import Ending
from sweep_tool.store.runs import Attempt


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
