"""What a launch asks of an executor: to check a plan, and to start workers."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, Protocol

from sweep_tool.store.launches import Launch
from sweep_tool.sweepfile.schema import Resources


class Executor(Protocol):
    pool: str
    devices: list[str]
    waits: bool  # whether a launch stays to watch, unless told otherwise

    def check(self, shapes: Sequence[Resources]) -> list[str]:
        """Raise SweepError for what cannot run here; return warnings."""

    def top_up(self, launch: Launch) -> tuple[int, list[str]]:
        """Start the workers that this pool's open launches lack. Returns how many, and notes for the user."""


def short_hash(*parts: Any, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:length]
