"""Which checkpoint an attempt resumes from. A kill during a save may have torn the newest."""

import os
import re
from dataclasses import dataclass

from sweep_tool.capture.paths import Placeholders, matches
from sweep_tool.language.values import fill
from sweep_tool.store.runs import Attempt
from sweep_tool.sweepfile.schema.trainer import Resume

MAX_FALLBACKS = 2  # in a row; after that, the fault is unlikely to lie in the checkpoints


@dataclass(frozen=True)
class Checkpoints:
    resume: Resume
    values: Placeholders
    attempt: Attempt

    def choose(self) -> str | None:
        """Return the match of `if_exists` to resume from, or None to start from the beginning."""
        usable = self._usable()
        return usable[-1] if usable else None

    def placeholders(self, match: str) -> dict[str, str]:
        before, *wildcards = fill(self.resume.if_exists, self.values).split("*")
        found = re.search(f"{re.escape(before)}(.*){re.escape(wildcards[0])}$", match) if len(wildcards) == 1 else None
        return {"run.checkpoint": os.path.dirname(match), "run.wildcard": found[1] if found else ""}

    def has_fallback(self) -> bool:
        """Say whether, if this attempt could not load its checkpoint, the next could start from somewhere else."""
        tried = self.attempt.resumed_from()
        if not tried or len(self._passed_over()) >= MAX_FALLBACKS:
            return False
        others = [match for match in self._usable() if match != tried]
        if not others:  # starting again would overwrite it, which is harmless only if it holds nothing
            return _is_empty(tried)
        chooses = any(name in repr(self.resume.args) for name in ("${run.checkpoint}", "${run.wildcard}"))
        return chooses and self.placeholders(others[-1]) != self.placeholders(tried)

    def _usable(self) -> list[str]:
        passed_over = self._passed_over()
        found = [match for match in matches(self.resume.if_exists, self.values) if match not in passed_over]
        return sorted(found, key=os.path.getmtime) if self.resume.order == "time" else found

    def _passed_over(self) -> list[str]:
        """Return what the attempts just before this one could not resume from."""
        found = []
        for earlier in reversed(self.attempt.so_far()[:-1]):
            if not earlier.could_not_resume():
                break
            found.append(earlier.resumed_from() or "")
        return found


def _is_empty(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) == 0
