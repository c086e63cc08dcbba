"""Pointing a trainer at the snapshot's copies, where its command names the project's live files."""

import os
import re
from pathlib import Path

from sweep_tool.capture.paths import Placeholders
from sweep_tool.language.values import fill
from sweep_tool.planning.run import Run

_PATH_CHARACTER = r"[\w./-]"


class Freezer:
    def __init__(self, run: Run, values: Placeholders, snapshot: Path) -> None:
        self.root: str = values["root"]
        self.snapshot = snapshot
        self.inputs = [os.path.join(self.root, fill(template, values)) for template in run.trainer.inputs]

    def in_snapshot(self, path: str) -> Path:
        """Return where the snapshot has a file, as a copy or a link. One outside the project stays where it is."""
        return self.snapshot / path.removeprefix(self.root + "/")

    def word(self, text: str) -> str:
        """Freeze an arg or a word of the command, if it is a path or holds the path of an input."""
        return self._copy_of(text) or self.inputs_in(text)

    def inputs_in(self, text: str) -> str:
        """Freeze the inputs that a text names, as in `--config=PATH`. The run's id vouches for their content."""
        for path in self.inputs:
            if path in text and (copy := self._copy_of(path)):
                whole_path = rf"(?<!{_PATH_CHARACTER}){re.escape(path)}(?!{_PATH_CHARACTER})"
                text = copy.join(re.split(whole_path, text))
        return text

    def _copy_of(self, path: str) -> str | None:
        if not path.startswith(self.root + "/"):
            return None
        copy = f"{self.snapshot}{path.removeprefix(self.root)}"
        return copy if os.path.isfile(copy) and os.path.realpath(copy) == copy else None
