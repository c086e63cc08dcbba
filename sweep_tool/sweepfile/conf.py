"""conf/, composed by Hydra's rules.

Hydra decides which files take part, in which order and under which package. Each file is read once and the
merging is done on plain values, because `hydra.compose` costs about 100 ms for every combination.
"""

import os
import re
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra import version
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra.core.default_element import GroupDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sweep_tool.errors import Origin, SweepError
from sweep_tool.language.values import Key
from sweep_tool.sweepfile.project import PACKAGED
from sweep_tool.sweepfile.schema import Trainer
from sweep_tool.sweepfile.tree import LeafSource, build, merge, nest
from sweep_tool.sweepfile.yaml_file import YamlFile, load_yaml

_PRIMARY = "_sweep_"  # stands for the config.yaml whose defaults list would name the picked groups
_EMPTY = OmegaConf.create()
_UNLISTED = re.compile(r"Could not override '(?P<group>[^'@]+)(@(?P<package>[^']*))?'\. No match in the defaults list")
THEIR_TRAINER = "trainer_"  # holds what another program's conf/ keeps under `trainer`, which is sweep's own name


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


class PlacedFile(NamedTuple):
    package: Key  # the key under which its values go
    file: YamlFile


@dataclass(frozen=True)
class Composed:
    """What some picks give when they are merged."""

    tree: dict[str, Any]
    choices: dict[Key, str]  # the file taken from each group
    files: list[PlacedFile]  # lowest precedence first
    has_own_trainer: bool = False  # see THEIR_TRAINER


class _Entry(NamedTuple):
    """One line of a defaults list, once Hydra has worked it out."""

    name: str  # the file's path under conf/
    package: Key


@dataclass(frozen=True)
class _Listing:
    entries: list[_Entry]  # lowest precedence first
    choices: dict[str, Any]  # the file taken from each group, by Hydra's name for the group


@dataclass(frozen=True)
class _Loaded:
    file: YamlFile
    for_hydra: ConfigResult  # its header and its defaults list, without its values


class Conf(ConfigRepository):
    """The project's conf/, searched before the packaged one."""

    def __init__(self, root: Path, only: str | None = None) -> None:
        """With `only`, no other folder counts as a group."""
        if version.getbase() is version._UNSPECIFIED_:  # a caller that uses Hydra itself keeps its own setting
            version.setbase("1.3")
        self.sources = []
        self.only = only
        self.project_folder = root / "conf"
        self.folders = [self.project_folder, PACKAGED / "conf"]
        self.primary: list[Any] = []  # the defaults list of _PRIMARY, while Hydra works on it
        self.warnings: list[str] = []
        # Every point asks the same questions, so each answer is kept.
        self.options = cache(self._options)
        self.is_group = cache(self._is_group)
        self.compose = cache(self._compose)
        self.brings = cache(self._brings)
        self._loaded = cache(self._load)
        self._tree = cache(self._build_tree)
        self._alone = cache(self._list_alone)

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

    def _compose(self, picks: tuple[ConfPick, ...]) -> Composed:
        """Merge the picked files, and those that their defaults lists bring in."""
        listing = self._list_independent(picks) or self._list_together(picks)
        tree: dict[str, Any] = {}
        for entry in listing.entries:
            tree = merge(tree, self._tree(entry))
        choices = {_key_of(group): name for group, name in listing.choices.items() if isinstance(name, str)}
        for pick in picks:
            if pick.package:  # the results get a column called `folder@package`, beside the package's own
                choices[split_key(pick.group)] = pick.name
        files = [PlacedFile(entry.package, self._file(entry)) for entry in listing.entries]
        described = tree.get("trainer")
        if not isinstance(described, dict) or any(pick.group == "trainer" for pick in picks):
            return Composed(tree, choices, files)
        theirs = {name: value for name, value in described.items() if name not in Trainer.model_fields}
        if theirs:
            tree = tree | {"trainer": {name: value for name, value in described.items() if name not in theirs}}
            tree[THEIR_TRAINER] = theirs
        return Composed(tree, choices, files, has_own_trainer=bool(theirs))

    def _list_independent(self, picks: tuple[ConfPick, ...]) -> _Listing | None:
        """List the picks one after another, which spares asking Hydra again. Return None if they interact."""
        entries: list[_Entry] = []
        choices: dict[str, Any] = {}
        for pick in picks:
            alone = self._alone(pick)
            if alone is None or choices.keys() & alone.choices.keys():
                return None
            entries += alone.entries
            choices |= alone.choices
        if len(set(entries)) < len(entries):
            return None
        return _Listing(entries, choices)

    def _list_together(self, picks: tuple[ConfPick, ...]) -> _Listing:
        """Ask Hydra about all the picks. One whose group another pick brings in only overrides that choice."""
        brought = {group for pick in picks for group in self.brings(pick)}
        listed = [pick for pick in picks if pick.group not in brought]
        return self._defaults_list(listed, overrides=picks, adds_unlisted=True)

    def _brings(self, pick: ConfPick) -> set[str]:
        """Return the other groups that a pick's defaults lists choose from, or leave to be chosen."""
        listing = self._alone(pick) or self._alone(pick, skip_missing=True)
        return set(listing.choices) - {pick.group} if listing else set()

    def _list_alone(self, pick: ConfPick, *, skip_missing: bool = False) -> _Listing | None:
        """List one pick, or return None if it needs others. A real fault is reported when all are listed together."""
        try:
            return self._defaults_list([pick], overrides=(), skip_missing=skip_missing)
        except SweepError:
            return None

    def _defaults_list(
        self,
        listed: list[ConfPick],
        overrides: tuple[ConfPick, ...],
        *,
        skip_missing: bool = False,
        adds_unlisted: bool = False,
    ) -> _Listing:
        """Ask Hydra what a config.yaml with these defaults, and a command line with these overrides, would read.

        With `adds_unlisted`, that config.yaml also lists each group that a picked file overrides, as a real one would.
        """
        unlisted: list[tuple[str, str | None]] = []
        while True:
            self.primary = [GroupDefault(group=group, package=package, value=None) for group, package in unlisted]
            self.primary += [GroupDefault(group=pick.folder, package=pick.package, value=pick.name) for pick in listed]
            try:
                found = self._ask_hydra(overrides, skip_missing=skip_missing)
                break
            except (HydraException, OmegaConfBaseException, ValueError, RecursionError) as error:
                match = _UNLISTED.search(_reason(error)) if adds_unlisted else None
                if not match or (match["group"], match["package"]) in unlisted:
                    asked = " ".join(f"{pick.group}={pick.name}" for pick in overrides)
                    raise Origin("conf").error(f"cannot compose {asked}: {_reason(error)}") from None
                unlisted.append((match["group"], match["package"]))
        entries = [
            _Entry(str(default.config_path), tuple(default.package.split(".")) if default.package else ())
            for default in found.defaults
            if default.config_path != _PRIMARY
        ]
        return _Listing(entries, found.overrides.known_choices)

    def _ask_hydra(self, overrides: tuple[ConfPick, ...], *, skip_missing: bool) -> DefaultsList:
        changes = [
            Override(OverrideType.CHANGE, pick.folder, ValueType.ELEMENT, pick.name, package=pick.package)
            for pick in overrides
        ]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Hydra's advice on `_self_` is for the owner of a config.yaml
            return create_defaults_list(self, _PRIMARY, changes, prepend_hydra=False, skip_missing=skip_missing)

    def _load(self, name: str) -> _Loaded | None:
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
        try:
            result = ConfigResult("conf", str(path), _EMPTY, ConfigSource._get_header_dict(file.text))
            result.defaults_list = self._create_defaults_list(name, OmegaConf.create(defaults)) if defaults else []
        except (ValueError, OmegaConfBaseException) as error:
            raise file.origin("defaults").error(str(error)) from None
        return _Loaded(file, result)

    def _file(self, entry: _Entry) -> YamlFile:
        loaded = self._loaded(entry.name)
        assert loaded, "Hydra lists only files that it has loaded"
        return loaded.file

    def _build_tree(self, entry: _Entry) -> dict[str, Any]:
        file = self._file(entry)
        return nest(entry.package, build(file.data, entry.package, LeafSource(file)))

    # What Hydra's defaults-list code asks of a repository.

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path == _PRIMARY:
            return ConfigResult("sweep", "", _EMPTY, {"package": None}, self.primary)
        loaded = self._loaded(config_path)
        return loaded.for_hydra if loaded else None

    def config_exists(self, config_path: str) -> bool:
        return self.load_config(config_path) is not None

    def group_exists(self, config_path: str) -> bool:
        return self.is_group(config_path)

    def get_group_options(self, group_name: str, results_filter: ObjectType | None = None) -> list[str]:
        return self.options(group_name)


def _key_of(group: str) -> Key:
    """Return the key of what Hydra calls `folder/subfolder` or, under a package of its own, `folder@package`."""
    _, _, package = group.rpartition("@")
    return split_key(package)


def split_key(name: str) -> Key:
    """Split a name at its dots and slashes."""
    return tuple(name.replace("/", ".").split("."))


def _reason(error: Exception) -> str:
    """Put Hydra's message on one line, without its search path, which is not ours."""
    if isinstance(error, RecursionError):
        return "its defaults lists include each other without end"
    message, _, _ = str(error).partition("Config search path")
    return " ".join(message.split())
