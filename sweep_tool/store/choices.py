"""The choices that a sweep's strategy has made, and that replaying it might not make again."""

from collections.abc import Iterable
from pathlib import Path

from sweep_tool.store.files import create_once, names_in, tail

_MAX_BYTES = 1 << 20


class Choices:
    """Each choice is a small text file, named by its path under the sweep's folder. It is written once."""

    def __init__(self, folder: Path, known: dict[str, str] | None = None) -> None:
        """`known` has choices that were read before, and gains those that are read now."""
        self.folder = folder
        self._known = {} if known is None else known
        self._listings: dict[Path, set[str]] = {}

    def read(self, name: str) -> str | None:
        """Return a choice, or None if it had not been made when this object first looked in its folder."""
        path = self.folder / name
        if path.parent not in self._listings:
            self._listings[path.parent] = set(names_in(path.parent))
        if path.name not in self._listings[path.parent]:
            return None
        if name not in self._known:
            self._known[name] = tail(path, _MAX_BYTES)
        return self._known[name]

    def record_in_order(self, choices: Iterable[tuple[str, str]]) -> None:
        """Write choices, up to one that someone else has made first. Theirs stands, and our later ones rest on ours."""
        for name, text in choices:
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not create_once(path, text):
                return
