"""conf/, composed by Hydra's rules.

Hydra decides which files take part, in which order and under which package. Each file is read once and the
merging is done on plain values, because `hydra.compose` costs about 100 ms for every combination.
"""

import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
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
from sweep_tool.sweepfile.tree import Source, build, merge, nest
from sweep_tool.sweepfile.yaml_file import YamlFile, load_yaml

Picks = tuple[tuple[str, str], ...]  # (group, file name) pairs

_PRIMARY = "_sweep_"  # stands for the config.yaml whose defaults list would name the picked groups
_EMPTY = OmegaConf.create()


@dataclass(frozen=True)
class Composed:
    tree: dict[str, Any]
    choices: dict[Key, str]  # the file taken from each group
    files: list[tuple[Key, YamlFile]]  # each with its package, lowest precedence first


@dataclass(frozen=True)
class _Listing:
    files: list[tuple[str, Key]]  # each with its package
    choices: dict[str, Any]  # by Hydra's name for the group


class Conf(ConfigRepository):
    """The project's conf/, searched before the packaged one."""

    def __init__(self, root: Path, only: str | None = None) -> None:
        """With `only`, no other folder counts as a group."""
        if version.getbase() is version._UNSPECIFIED_:  # a caller that uses Hydra itself keeps its own setting
            version.setbase("1.3")
        self.sources = []
        self.only = only
        self.folders = [root / "conf", PACKAGED / "conf"]
        self.primary: list[Any] = []
        self.options = cache(self._options)
        self.is_group = cache(self._is_group)
        self.compose = cache(self._compose)
        self._file = cache(self._read)
        self._tree = cache(self._build)
        self._alone = cache(self._list_alone)

    def _is_group(self, group: str) -> bool:
        return self.only in (None, group.split("/")[0]) and any((folder / group).is_dir() for folder in self.folders)

    def _options(self, group: str) -> list[str]:
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def owns(self, group: str) -> bool:
        """Whether the project itself has this group."""
        return (self.folders[0] / group).is_dir()

    def _compose(self, picks: Picks) -> Composed:
        parts = list(map(self._alone, picks))
        whole = _Listing([file for part in parts if part for file in part.files], {})
        for part in filter(None, parts):
            whole.choices.update(part.choices)
        # Picks that have nothing to do with each other simply follow one another, which spares asking Hydra again.
        apart = len(set(whole.files)) == len(whole.files) and len(whole.choices) == sum(
            len(p.choices) for p in parts if p
        )
        if None in parts or not apart:
            brought = {group for pick in picks for group in self._brings(pick)}
            whole = self._defaults_list([pick for pick in picks if pick[0] not in brought], picks)
        tree: dict[str, Any] = {}
        for name, package in whole.files:
            tree = merge(tree, self._tree(name, package))
        choices = {
            tuple(group.rpartition("@")[2].replace("/", ".").split(".")): name
            for group, name in whole.choices.items()
            if isinstance(name, str)
        }
        return Composed(tree, choices, [(package, self._file(name)[0]) for name, package in whole.files])

    def _brings(self, pick: tuple[str, str]) -> set[str]:
        """The other groups that its defaults lists choose from, or leave to be chosen."""
        part = self._alone(pick) or self._alone(pick, skip_missing=True)
        return set(part.choices) - {pick[0]} if part else set()

    def _list_alone(self, pick: tuple[str, str], skip_missing: bool = False) -> _Listing | None:
        """None if it needs other picks beside it. A real fault is reported when they are composed together."""
        try:
            return self._defaults_list([pick], (), skip_missing)
        except SweepError:
            return None

    def _defaults_list(self, listed: list[tuple[str, str]], picks: Picks, skip_missing: bool = False) -> _Listing:
        self.primary = [GroupDefault(group=group, value=name) for group, name in listed]
        overrides = [Override(OverrideType.CHANGE, group, ValueType.ELEMENT, name) for group, name in picks]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Hydra's advice on `_self_` is for the owner of a config.yaml
                found = create_defaults_list(self, _PRIMARY, overrides, prepend_hydra=False, skip_missing=skip_missing)
        except (HydraException, OmegaConfBaseException, ValueError, RecursionError) as error:
            reason = " ".join(str(error).partition("Config search path")[0].split())
            if isinstance(error, RecursionError):
                reason = "its defaults lists include each other without end"
            raise Origin("conf").error(f"cannot compose {' '.join(map('='.join, picks))}: {reason}") from None
        defaults = (default for default in found.defaults if default.config_path != _PRIMARY)
        files = [(str(d.config_path), tuple(d.package.split(".")) if d.package else ()) for d in defaults]
        return _Listing(files, found.overrides.known_choices)

    def _read(self, name: str) -> Any:
        paths = (folder / f"{name.removesuffix('.yaml')}.yaml" for folder in self.folders)
        path = next((path for path in paths if path.is_file()), None)
        if path is None:
            return None
        file = load_yaml(path, like_hydra=True)
        # A trainer's `defaults` mapping shares its name with Hydra's defaults list.
        defaults = file.data.pop("defaults") if isinstance(file.data.get("defaults"), list) else []
        try:
            result = ConfigResult("conf", str(path), _EMPTY, ConfigSource._get_header_dict(file.text))
            result.defaults_list = self._create_defaults_list(name, OmegaConf.create(defaults)) if defaults else []
        except (ValueError, OmegaConfBaseException) as error:
            raise file.origin("defaults").error(str(error)) from None
        return file, result

    def _build(self, name: str, package: Key) -> dict[str, Any]:
        file = self._file(name)[0]
        return nest(package, build(file.data, package, Source(file)))

    # What Hydra's defaults-list code asks of a repository.

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path == _PRIMARY:
            return ConfigResult("sweep", "", _EMPTY, {"package": None}, self.primary)
        found = self._file(config_path)
        return found and found[1]

    def config_exists(self, config_path: str) -> bool:
        return self.load_config(config_path) is not None

    def group_exists(self, config_path: str) -> bool:
        return self.is_group(config_path)

    def get_group_options(self, group_name: str, results_filter: ObjectType | None = None) -> list[str]:
        return self.options(group_name)
