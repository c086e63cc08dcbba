"""Asking Hydra which files of conf/ some picks bring in. Importing it takes a third of a launch's start-up."""

import re
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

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

from sweep_tool.errors import Origin
from sweep_tool.spec.conf_files import ConfFiles, ConfPick, ListedFile, Listing

_PRIMARY = "_sweep_"  # stands for the config.yaml whose defaults list would name the picked groups
_EMPTY = OmegaConf.create()
_UNLISTED = re.compile(r"Could not override '(?P<group>[^'@]+)(@(?P<package>[^']*))?'\. No match in the defaults list")


class Repository(ConfigRepository):
    """Shows Hydra each file's header and defaults list, without its values."""

    def __init__(self, files: ConfFiles) -> None:
        if version.getbase() is version._UNSPECIFIED_:  # a caller that uses Hydra itself keeps its own setting
            version.setbase("1.3")
        self.sources = []
        self.files = files
        self.primary: list[Any] = []  # the defaults list of _PRIMARY, while Hydra works on it
        self._converted = cache(self._convert)

    def listing(
        self,
        listed: Sequence[ConfPick],
        overrides: Sequence[ConfPick] = (),
        *,
        skip_missing: bool = False,
        adds_unlisted: bool = False,
    ) -> Listing:
        """Say what a config.yaml with these defaults, and a command line with these overrides, would read.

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
            ListedFile(str(default.config_path), tuple(default.package.split(".")) if default.package else ())
            for default in found.defaults
            if default.config_path != _PRIMARY
        ]
        return Listing(entries, found.overrides.known_choices)

    def _ask_hydra(self, overrides: Sequence[ConfPick], *, skip_missing: bool) -> DefaultsList:
        changes = [
            Override(OverrideType.CHANGE, pick.folder, ValueType.ELEMENT, pick.name, package=pick.package)
            for pick in overrides
        ]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Hydra's advice on `_self_` is for the owner of a config.yaml
            return create_defaults_list(self, _PRIMARY, changes, prepend_hydra=False, skip_missing=skip_missing)

    def _convert(self, name: str) -> ConfigResult | None:
        loaded = self.files.load(name)
        if loaded is None:
            return None
        file, defaults = loaded
        try:
            result = ConfigResult("conf", file.name, _EMPTY, ConfigSource._get_header_dict(file.text))
            result.defaults_list = self._create_defaults_list(name, OmegaConf.create(defaults)) if defaults else []
        except (ValueError, OmegaConfBaseException) as error:
            raise file.origin("defaults").error(str(error)) from None
        return result

    # What Hydra's defaults-list code asks of a repository.

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path == _PRIMARY:
            return ConfigResult("sweep", "", _EMPTY, {"package": None}, self.primary)
        return self._converted(config_path)

    def config_exists(self, config_path: str) -> bool:
        return self.load_config(config_path) is not None

    def group_exists(self, config_path: str) -> bool:
        return self.files.is_group(config_path)

    def get_group_options(self, group_name: str, results_filter: ObjectType | None = None) -> list[str]:
        return self.files.options(group_name)


def _reason(error: Exception) -> str:
    """Put Hydra's message on one line, without its search path, which is not ours."""
    if isinstance(error, RecursionError):
        return "its defaults lists include each other without end"
    message, _, _ = str(error).partition("Config search path")
    return " ".join(message.split())
