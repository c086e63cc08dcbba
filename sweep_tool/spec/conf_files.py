"""The folders and files of conf/: the project's, and then the packaged ones."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.spec.language.values import Key
from sweep_tool.spec.project import PACKAGED
from sweep_tool.spec.yaml_file import YamlFile, load_yaml


class ConfPick(NamedTuple):
    """A file chosen from a folder of conf/."""

    group: str  # as Hydra writes it: `folder/subfolder` or, to put the file under another key, `folder@package`
    name: str

    @property
    def folder(self) -> str:
        folder, _, _ = self.group.partition("@")
        return folder

    @property
    def package(self) -> str | None:
        _, _, package = self.group.partition("@")
        return package or None


class ListedFile(NamedTuple):
    """One line of a defaults list, once Hydra has worked it out."""

    name: str  # the file's path under conf/
    package: Key


@dataclass(frozen=True)
class Listing:
    entries: list[ListedFile]  # lowest precedence first
    choices: dict[str, Any]  # the file taken from each group, by Hydra's name for the group


class ConfFile(NamedTuple):
    file: YamlFile  # without its defaults list
    defaults: list[Any]


class ConfFiles:
    def __init__(self, root: Path, only: str | None = None) -> None:
        """With `only`, no other folder counts as a group."""
        self.only = only
        self.project_folder = root / "conf"
        self.folders = [self.project_folder, PACKAGED / "conf"]
        self.warnings: list[str] = []
        # Every point asks the same questions, so each answer is kept.
        self.options = cache(self._options)
        self.is_group = cache(self._is_group)
        self.load = cache(self._load)

    def _is_group(self, group: str) -> bool:
        top_folder, _, _ = group.partition("/")
        if self.only is not None and top_folder != self.only:
            return False
        return any((folder / group).is_dir() for folder in self.folders)

    def _options(self, group: str) -> list[str]:
        """Return the names of a group's files."""
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def has_file(self, group: str, name: str) -> bool:
        """Whether the project has a file that Hydra would find by this name, as in `adam.yaml` or `old/adam`."""
        is_inside = not name.startswith("/") and ".." not in name and "\0" not in name
        return is_inside and os.path.isfile(f"{self.project_folder}/{group}/{name.removesuffix('.yaml')}.yaml")

    def owns(self, group: str) -> bool:
        """Whether the project itself has this group."""
        return (self.project_folder / group).is_dir()

    def _load(self, name: str) -> ConfFile | None:
        """Read a file from the first folder that has it, or return None if none does."""
        paths = (folder / f"{name.removesuffix('.yaml')}.yaml" for folder in self.folders)
        path = next((path for path in paths if path.is_file()), None)
        if path is None:
            return None
        file = load_yaml(path, like_hydra=True)
        if not file.data:
            self.warnings.append(f"{file.name}: is empty, so picking it sets nothing")
        # A trainer's `defaults` mapping shares its name with Hydra's defaults list.
        defaults = file.data.pop("defaults") if isinstance(file.data.get("defaults"), list) else []
        return ConfFile(file, defaults)
