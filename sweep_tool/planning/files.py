"""The files that a sweep reads while it is planned. Each is read once."""

import glob
import hashlib
import itertools
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.language.values import fill, mark, placeholders, to_template
from sweep_tool.text import read_text

MAX_READ = 1 << 20
MAX_MATCHES = 100_000


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Files:
    def __init__(self, root: Path, locations: dict[str, str] | None = None) -> None:
        """A worker that plans from a snapshot passes the `locations` that its launch recorded."""
        self.root = root
        self.texts: dict[Path, str] = {}
        self.matches: dict[str, list[str]] = {}
        self.digests: dict[Path, str] = {}
        self.variables: set[str] = set()  # of the environment
        self._locations = locations and locations | {"root": str(root)}

    def locations(self, paths: Callable[[], dict[str, Any]]) -> dict[str, str]:
        """What `${root}`, `${python}` and each `${paths.NAME}` stand for on this machine."""
        if self._locations is None:
            found = {"root": str(self.root), "python": sys.executable}
            waiting = {f"paths.{name}": value for name, value in paths().items()}
            while waiting:
                for name, value in waiting.items():
                    if not isinstance(value, str) or not value:
                        raise SweepError(f"{name}: must be a location, not {value!r}")
                ready = [name for name in waiting if set(placeholders(to_template(waiting[name]))) <= {*found, "$"}]
                if not ready:
                    raise SweepError(f"{', '.join(waiting)}: a path can refer to root and other paths, without a cycle")
                for name in ready:
                    text = os.path.expanduser(fill(to_template(waiting.pop(name)), found))
                    found[name] = text if "://" in text else os.path.normpath(self.root / text)
            self._locations = found
        return self._locations

    def read(self, path: str, locations: Mapping[str, str]) -> str:
        real = self.root / os.path.expanduser(fill(to_template(path), locations))
        if real not in self.texts:
            try:
                self.texts[real] = read_text(real, MAX_READ).removesuffix("\n")
            except SweepError as error:
                raise ValueError(str(error)) from None
            if "\0" in self.texts[real]:
                del self.texts[real]
                raise ValueError(f"{real} is not a text file")
        return self.texts[real]

    def glob(self, pattern: str, locations: Mapping[str, str]) -> list[str]:
        """Sorted matches, spelt as the pattern is, so that they hash alike on every machine."""
        name = next((name for name in locations if pattern.startswith(mark(name) + "/")), None)
        prefix, base = (mark(name) + "/", locations[name]) if name else ("", str(self.root))
        rest = os.path.expanduser(fill(to_template(pattern.removeprefix(prefix)), locations))
        whole = os.path.join(glob.escape(base), rest)
        if whole not in self.matches:
            self.matches[whole] = sorted(itertools.islice(glob.iglob(whole, recursive=True), MAX_MATCHES + 1))
        if not 0 < len(self.matches[whole]) <= MAX_MATCHES:
            raise ValueError(f"{'too many files match' if self.matches[whole] else 'no file matches'} {whole}")
        start = "" if os.path.isabs(rest) else os.path.join(base, "")
        return [prefix + match.removeprefix(start) for match in self.matches[whole]]

    def digest(self, template: str, locations: Mapping[str, str]) -> str:
        real = self.root / fill(template, locations)
        if real not in self.digests:
            self.digests[real] = digest_file(real)
        return self.digests[real]
