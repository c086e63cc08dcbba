"""The choices that a sweep's strategy has made, and that replaying it might not make again."""

import time
from collections.abc import Iterable
from pathlib import Path

from sweep_tool.store.files import create_once, files_under, tail

_MAX_BYTES = 1 << 20
_KINDS = ("starts", "picks", "predictions", "studies")


class Choices:
    """Each choice is a small text file, named by its path under the sweep's folder. It is written once."""

    def __init__(self, folder: Path, known: dict[str, str] | None = None) -> None:
        """`known` has choices that were read before, and gains those that are read now."""
        self.folder = folder
        self._known = {} if known is None else known

    def read(self) -> dict[str, str]:
        """Return every choice by its name."""
        paths = (path for kind in _KINDS for path in files_under(self.folder / kind) if not path.name.startswith("."))
        found = {}
        for path in paths:
            name = str(path).removeprefix(f"{self.folder}/")
            if name not in self._known:
                self._known[name] = tail(path, _MAX_BYTES)
            found[name] = self._known[name]
        return found

    def forget_prediction(self, run_id: str) -> None:
        """A run that is trained again needs a new prediction. The old one stays beside it, under a hidden name."""
        path = self.folder / "predictions" / f"{run_id}.json"
        if path.exists():
            path.rename(path.with_name(f".{time.time():.0f}.{path.name}"))

    def record_in_order(self, choices: Iterable[tuple[str, str]]) -> None:
        """Write choices, up to one that someone else has made first. Theirs stands, and our later ones rest on ours."""
        for name, text in choices:
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not create_once(path, text):
                return
