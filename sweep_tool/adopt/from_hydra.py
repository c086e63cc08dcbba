"""A first sweep file for an app that is built on Hydra. The app composes its own configuration, so it needs no edit."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweep_tool.roles import COUNT_KEYS
from sweep_tool.spec.axes import PLACEHOLDERS, SECTIONS
from sweep_tool.spec.overrides import parse_override
from sweep_tool.spec.project import script_texts

_USES_HYDRA = re.compile(r"hydra\.main\b|from hydra import .*\bmain\b|\bhydra_runner\b")
_OPTIONS_WITH_A_VALUE = ("--config-name", "-cn", "--config-path", "-cp", "--config-dir", "-cd")
_OUR_NAMES = (*SECTIONS, *PLACEHOLDERS)


def is_hydra_app(program: list[str]) -> bool:
    return any(map(_USES_HYDRA.search, script_texts(program, Path())))


@dataclass
class HydraCommand:
    """The words after an app's script, sorted by where they go in a sweep file."""

    fixed: list[str] = field(default_factory=list)  # that stay in the command
    values: dict[str, list[Any]] = field(default_factory=dict)  # by our name for each key
    rename: dict[str, str] = field(default_factory=lambda: {"trainer_": "trainer", "paths_": "paths"})
    notes: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, words: list[str]) -> "HydraCommand":
        found = cls()
        for before, word in zip(["", *words], words, strict=False):
            if word in ("-m", "--multirun"):
                continue  # sweep runs the combinations itself
            if word.startswith(("-", "~")) or before in _OPTIONS_WITH_A_VALUE:
                found.fixed.append(word)
            elif word.lstrip("+").startswith(("hydra.run.dir=", "hydra.sweep.", "hydra/launcher=")):
                found.notes.append(f"{word} was left out: sweep starts each run, and gives it a folder of its own")
            else:
                found._add(word)
        return found

    def _add(self, word: str) -> None:
        theirs, equals, text = word.partition("=")
        values = parse_override(f"key={text}" if equals else word, options=lambda _: []).values
        if values == [None] or isinstance(values[0], dict):  # a null would be left out, and a mapping taken apart
            self.fixed.append(word)
            return
        head, dot, rest = re.sub(r"[/@]", "_", theirs.lstrip("+")).partition(".")
        ours = f"{head}_{dot}{rest}" if head in _OUR_NAMES else f"{head}{dot}{rest}"
        if ours.rpartition(".")[2] in COUNT_KEYS and any(isinstance(value, str) for value in values):
            ours += "_"  # or 7b would become a number
        is_covered = head in _OUR_NAMES and theirs == f"{head}{dot}{rest}" and ours == f"{head}_{dot}{rest}"
        if is_covered:
            self.rename[f"{head}_"] = head
        elif ours != theirs:
            self.rename[ours] = theirs
        if ours != theirs.lstrip("+"):
            old, new = (head, f"{head}_") if head in _OUR_NAMES else (theirs.lstrip("+"), ours)
            self.notes.append(f"{old} is called {new} in the sweep; the app still gets it by its own name")
        self.values[ours] = values
