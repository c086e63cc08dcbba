"""The files that a trainer's Python processes really opened, as `run/metrics/hook/` recorded them."""

import importlib.util
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sweep_tool.attempt.named_paths import NamedPaths
from sweep_tool.capture.paths import OPENED_LOG
from sweep_tool.store.files import NOT_FOUND
from sweep_tool.store.runs import Attempt


class Opened:
    def __init__(self, attempt: Attempt, paths_named: NamedPaths) -> None:
        self.attempt, self.paths_named = attempt, paths_named
        self.times: dict[Path, int] = {}  # when each file that was read had last changed
        self.written: set[Path] = set()
        for node in range(paths_named.run.resources.nodes):
            with suppress(*NOT_FOUND):
                for line in os.fsdecode(attempt.file(OPENED_LOG, node).read_bytes()).splitlines():
                    self._add(line)

    def _add(self, line: str) -> None:
        with suppress(ValueError):  # a torn line
            use, changed, path = line.split(" ", 2)
            if use == "w":
                self.written.add(Path(path))
            else:
                source = importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
                self.times.setdefault(Path(source), int(changed))

    @property
    def is_known(self) -> bool:
        """It is not, for a program in another language, or under `python -S` or `-I`."""
        return bool(self.times)

    @cached_property
    def read(self) -> dict[str, Path]:
        """The files of the project and of its `paths` that were only read, by their names in the project."""
        return {name: path for path in self.times if path not in self.written and (name := self._name(path))}

    def has_changed(self, path: Path) -> bool:
        with suppress(OSError):
            return path.stat().st_mtime_ns != self.times[path]
        return False

    def _name(self, path: Path) -> str | None:
        paths_named, real = self.paths_named, path.resolve()
        if real.is_relative_to(self.attempt.run.resolve()):  # the run's own
            return None
        if path.is_relative_to(self.attempt.cwd_levels[-1]):
            name: str | None = os.path.relpath(path, self.attempt.cwd)
        else:
            name = paths_named.name_of(path)
        places = [str(place) for key, place in paths_named.values.items() if key.startswith("paths.")]
        if name is None or (os.path.isabs(name) and not any(map(path.is_relative_to, places))):
            return None
        is_hidden = any(part.startswith(".") and part != ".." for part in Path(name).parts)  # such as a cache
        return None if is_hidden and not os.path.isabs(name) else name
