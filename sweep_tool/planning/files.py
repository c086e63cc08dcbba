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
from sweep_tool.spec.language.values import fill, mark, placeholders, to_template
from sweep_tool.text import read_text

MAX_READ = 1 << 20  # bytes
MAX_MATCHES = 100_000


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Files:
    """Reads files for all the points of a plan, and remembers them, since the plan depends on them."""

    def __init__(self, root: Path, locations: dict[str, str] | None = None, parent: "Files | None" = None) -> None:
        """A worker that plans from a snapshot passes the `locations` that its launch recorded.

        A sweep with `from` passes the files of its `parent`, whose paths it inherits and whose runs it launches too.
        """
        self.root = root
        self.texts: dict[Path, str] = dict(parent.texts) if parent else {}
        self.matches: dict[str, list[str]] = {}
        self.digests: dict[Path, str] = dict(parent.digests) if parent else {}
        self._inherited: dict[str, str] = (parent._locations or {}) if parent else {}
        self.inherited_paths = [name.removeprefix("paths.") for name in self._inherited if name.startswith("paths.")]
        self.variables: set[str] = set()  # the environment variables that were read
        self._locations: dict[str, str] | None = locations
        if locations:
            self._locations = locations | {"root": str(root)}

    def locations(self, paths: Callable[[], dict[str, Any]]) -> dict[str, str]:
        """Return what `${root}`, `${python}` and each `${paths.NAME}` stand for on this machine.

        `paths` evaluates the sweep's section of that name. It is called only if the locations are not yet known.
        """
        if self._locations is None:
            own = self._locate(paths())
            for name, location in self._inherited.items():
                if own[name] != location:
                    raise SweepError(
                        f"{name} is {own[name]} here, but {location} in the parent; one launch runs both, so give "
                        "it another name, or change the parent's with from.overrides"
                    )
            self._locations = own
        return self._locations

    def _locate(self, paths: dict[str, Any]) -> dict[str, str]:
        """Make each path absolute, once the paths that it refers to are."""
        waiting: dict[str, str] = {}
        for name, value in paths.items():
            if not isinstance(value, str) or not value:
                raise SweepError(f"paths.{name}: must be a location, not {value!r}")
            waiting[f"paths.{name}"] = value
        found = {**self._inherited, "root": str(self.root), "python": sys.executable}
        while waiting:
            fillable = {*found, "$"}  # ${$} is a literal dollar sign
            ready = [name for name, value in waiting.items() if fillable.issuperset(placeholders(to_template(value)))]
            if not ready:
                raise SweepError(f"{', '.join(waiting)}: a path can refer to root and other paths, without a cycle")
            for name in ready:
                text = _expand(waiting.pop(name), found)
                is_url = "://" in text
                found[name] = text if is_url else os.path.normpath(self.root / text)
        return found

    def read(self, path: str, locations: Mapping[str, str]) -> str:
        """Return a file's text without its last line end. Raise ValueError, which the expression gives a place."""
        real = self.root / _expand(path, locations)
        if real not in self.texts:
            try:
                text = read_text(real, MAX_READ)
            except SweepError as error:
                raise ValueError(str(error)) from None
            if "\0" in text:
                raise ValueError(f"{real} is not a text file")
            self.texts[real] = text.removesuffix("\n")
        return self.texts[real]

    def glob(self, pattern: str, locations: Mapping[str, str]) -> list[str]:
        """Return the sorted matches. They begin as the pattern does, so that they hash alike on every machine."""
        placeholder, folder = "", str(self.root)
        for name, location in locations.items():
            if pattern.startswith(f"{mark(name)}/"):
                placeholder, folder = f"{mark(name)}/", location
                break
        rest = _expand(pattern.removeprefix(placeholder), locations)
        matches = self._matches(os.path.join(glob.escape(folder), rest))
        folder_prefix = "" if os.path.isabs(rest) else os.path.join(folder, "")
        return [placeholder + match.removeprefix(folder_prefix) for match in matches]

    def _matches(self, pattern: str) -> list[str]:
        if pattern not in self.matches:
            self.matches[pattern] = sorted(itertools.islice(glob.iglob(pattern, recursive=True), MAX_MATCHES + 1))
        matches = self.matches[pattern]
        if not matches:
            raise ValueError(f"no file matches {pattern}")
        if len(matches) > MAX_MATCHES:
            raise ValueError(f"too many files match {pattern}")
        return matches

    def note(self, path: Path) -> None:
        """Remember that the plan depends on a file that another part reads, so that a snapshot keeps a copy."""
        self.digests.setdefault(path, digest_file(path))

    def digest(self, template: str, locations: Mapping[str, str]) -> str:
        """Return the hash of a file's contents."""
        real = self.root / fill(template, locations)
        if real not in self.digests:
            self.digests[real] = digest_file(real)
        return self.digests[real]


def _expand(path: str, locations: Mapping[str, str]) -> str:
    """Replace the marked placeholders and the `~` in a path."""
    return os.path.expanduser(fill(to_template(path), locations))
