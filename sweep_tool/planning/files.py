"""The files and variables that a sweep reads while it is planned. Each is read once."""

import glob
import hashlib
import itertools
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.planning.as_packed import AsPacked, as_packed_file, read_as_packed
from sweep_tool.spec.language.values import fill, mark, placeholders, to_display, to_template
from sweep_tool.text import read_text

MAX_READ = 1 << 20  # bytes
MAX_MATCHES = 100_000


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Files:
    """Reads files for all the points of a plan, and remembers them, since the plan depends on them."""

    def __init__(
        self, root: Path, sweep_file: Path, locations: dict[str, str] | None = None, parent: "Files | None" = None
    ) -> None:
        """A worker that plans from a snapshot passes the `locations` that its launch recorded.

        A sweep with `from` passes the files of its `parent`, whose paths it inherits and whose runs it launches too.
        """
        self.root = root
        self.paths: set[Path] = set(parent.paths) if parent else set()  # of every file that was read
        self.left_behind: dict[str, Path] = dict(parent.left_behind) if parent else {}  # unpacked inputs, by digest
        # What was found, under the name that the sweep file gives it.
        self.variables: dict[str, str | None] = {}
        self.matches: dict[str, list[str]] = {}
        self.texts: dict[str, tuple[Path, str]] = {}
        self.inputs: dict[str, tuple[Path, str]] = {}  # with their digests
        self._as_packed = AsPacked()
        if (path := as_packed_file(sweep_file)).is_file():
            self._as_packed = read_as_packed(path)
            self.paths.add(path)
        self._inherited: dict[str, str] = (parent._locations or {}) if parent else {}
        self.inherited_paths = [name.removeprefix("paths.") for name in self._inherited if name.startswith("paths.")]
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

    def variable(self, name: str) -> str | None:
        if name not in self.variables:
            self.variables[name] = os.environ.get(name, self._as_packed.variables.get(name))
        return self.variables[name]

    def read(self, path: str, locations: Mapping[str, str]) -> str:
        """Return a file's text without its last line end. Raise ValueError, which the expression gives a place."""
        written = to_display(path)
        if written not in self.texts:
            real = self.root / _expand(path, locations)
            is_left_behind = written in self._as_packed.texts and not real.exists()
            self.texts[written] = real, self._as_packed.texts[written] if is_left_behind else self._text_of(real)
        return self.texts[written][1]

    def _text_of(self, path: Path) -> str:
        try:
            text = read_text(path, MAX_READ)
        except SweepError as error:
            raise ValueError(str(error)) from None
        if "\0" in text:
            raise ValueError(f"{path} is not a text file")
        self.paths.add(path)
        return text.removesuffix("\n")

    def glob(self, pattern: str, locations: Mapping[str, str]) -> list[str]:
        """Return the sorted matches. They begin as the pattern does, so that they hash alike on every machine."""
        placeholder, folder = "", str(self.root)
        for name, location in locations.items():
            if pattern.startswith(f"{mark(name)}/"):
                placeholder, folder = f"{mark(name)}/", location
                break
        written = to_display(pattern)
        if written not in self.matches:
            rest = _expand(pattern.removeprefix(placeholder), locations)
            self.matches[written] = _matches(folder, rest, self._as_packed.matches.get(written, []))
        return [placeholder + match for match in self.matches[written]]

    def note(self, path: Path) -> None:
        """Remember that the plan depends on a file that another part reads, so that a snapshot keeps a copy."""
        self.paths.add(path)

    def digest(self, template: str, locations: Mapping[str, str]) -> str:
        """Return the hash of an input's contents."""
        if template not in self.inputs:
            real, packed = self.root / fill(template, locations), self._as_packed.inputs.get(template)
            if real.exists():
                self.paths.add(real)
            digest = packed.original if packed and not real.exists() else digest_file(real)
            if packed and (not real.exists() or digest == packed.packed):
                digest = packed.original
                self.left_behind[digest] = real
            self.inputs[template] = real, digest
        return self.inputs[template][1]


def _matches(folder: str, pattern: str, when_packed: list[str]) -> list[str]:
    """List the matches relative to the folder. Those `when_packed` stand, unless there is a new one."""
    whole = os.path.join(glob.escape(folder), pattern)
    prefix = "" if os.path.isabs(pattern) else os.path.join(folder, "")
    found = itertools.islice(glob.iglob(whole, recursive=True), MAX_MATCHES + 1)
    matches = sorted(match.removeprefix(prefix) for match in found)
    if set(matches) <= set(when_packed):
        matches = when_packed
    if not matches:
        raise ValueError(f"no file matches {whole}")
    if len(matches) > MAX_MATCHES:
        raise ValueError(f"too many files match {whole}")
    return matches


def _expand(path: str, locations: Mapping[str, str]) -> str:
    """Replace the marked placeholders and the `~` in a path."""
    return os.path.expanduser(fill(to_template(path), locations))
