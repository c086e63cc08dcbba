"""The paths that a run's command names, and which of them lead into its snapshot."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.names import flatten
from sweep_tool.planning.command import filled_args
from sweep_tool.planning.run import Run, is_built_in
from sweep_tool.run.metrics.paths import Placeholders
from sweep_tool.spec.language.values import fill
from sweep_tool.store.snapshot import Frozen
from sweep_tool.store.sources import MAX_FILE, PROGRAMS

# Pointing a trainer at the snapshot's copies, where its command names the project's live files.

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


# The texts by which a run may name files: its command, args and variables, and the script that it runs.


def without_comments(text: str) -> str:
    return re.sub(r"(?m)(^|\s)#.*", "", text)


class Mention(NamedTuple):
    key: str  # the flag, arg or variable that it is the value of, if any
    text: str


class NamedPaths:
    def __init__(self, run: Run, values: Placeholders, snapshot: Frozen) -> None:
        self.run = run
        self.values = values
        self.snapshot = snapshot
        self.root = Path(values["root"])
        self.freezer = Freezer(run, values, snapshot.path)
        self.command = [self.freezer.word(fill(word, values)) for word in run.trainer.command]
        self.is_built_in = is_built_in(run)

    @cached_property
    def all(self) -> list[Mention]:
        found = []
        for before, word in zip(["", *self.command], self.command, strict=False):
            key, equals, text = word.partition("=")
            if equals and " " not in key:
                found.append(Mention(key.lstrip("-+"), text))
            else:
                found.append(Mention(before.lstrip("-") if before.startswith("-") else "", word))
        for key, value in flatten(filled_args(self.run, self.values)).items():
            items = value if isinstance(value, list) else [value]
            found += [Mention(key.lstrip("-+"), self.freezer.word(item)) for item in items if isinstance(item, str)]
        for name, value in self.run.trainer.env.items():
            if isinstance(value, str):
                found.append(Mention(name, self.freezer.inputs_in(fill(value, self.values))))
        return found

    @cached_property
    def scripts(self) -> list[Path]:
        """The programs that the command names, as the trainer finds them. A module run by `-m` counts."""
        names = [word for word in self.command if os.path.splitext(word)[1] in PROGRAMS]
        if "-m" in self.command[:-1] and not self.is_built_in:
            module = self.command[self.command.index("-m") + 1].replace(".", "/")
            names += [f"{top}{module}{end}" for top in ("", "src/") for end in (".py", "/__main__.py")]
        return [self.snapshot.path / name for name in names if os.path.isfile(self.snapshot.path / name)]

    @cached_property
    def script_texts(self) -> dict[Path, str]:
        """The text of each script, without comments."""
        readable = [path for path in self.scripts if os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE]
        return {path: without_comments(path.read_text(errors="replace")) for path in readable}

    def name_of(self, path: Path) -> str | None:
        """Name a path relative to the project if it lies there. Return None for the store's own files."""
        path = Path(os.path.normpath(path))
        if path.is_relative_to(self.snapshot.top):
            return os.path.relpath(path, self.snapshot.path)
        if path.is_relative_to(self.snapshot.store):
            return None
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def portable_name(self, path: Path) -> str | None:
        """Name a path so that the name survives a move of the project, or of one of its `paths`."""
        name = self.name_of(path)
        if name is None or name.startswith("../"):
            return name
        return portable(os.path.normpath(self.root / name), self.values)


def portable(path: str, locations: Mapping[str, Any]) -> str:
    places = {place: name for name, place in locations.items() if name.startswith("paths.")}
    if above := [place for place in places if f"{path}/".startswith(f"{place}/") and place != locations["root"]]:
        nearest = max(above, key=len)
        return f"${{{places[nearest]}}}{path.removeprefix(nearest)}"
    return os.path.relpath(path, locations["root"]) if f"{path}/".startswith(f"{locations['root']}/") else path


def located(name: str, locations: Mapping[str, str]) -> Path:
    """Return where a portable name leads now."""
    place = re.match(r"\$\{(paths\.[^}]+)\}", name)
    if place and place[1] in locations:
        return Path(locations[place[1]] + name[place.end() :])
    return Path(locations["root"], name)
