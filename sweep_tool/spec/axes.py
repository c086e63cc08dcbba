"""The sections of a sweep file as settings and axes."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from sweep_tool.errors import Origin, Problems, suggest
from sweep_tool.spec.axis_values import axis_values, check_size, mixtures, rounding_hint, with_one_type
from sweep_tool.spec.conf import Conf, split_key
from sweep_tool.spec.conf_files import ConfPick
from sweep_tool.spec.language.values import MAX_EXACT_INTEGER, Key, as_float, is_number, map_text, parse_counts
from sweep_tool.spec.tree import LAZY, LeafSource, build

PLACEHOLDERS = ("run", "root", "python")  # reserved for ${run.NAME}, ${root} and ${python}
SECTIONS = ("trainer", "executor", "resources", "paths")  # beside the parameters, in every point's values


@dataclass(frozen=True, eq=False)
class Setting:
    """One key with one value."""

    key: Key
    value: Any  # may hold references and expressions
    source: LeafSource
    section: str  # where it was written
    group: str | None  # the folder of conf/ that the key names
    added: bool  # written +key: known to be new
    # `folder@package`, if the key is written so and conf/ has that folder
    group_with_package: str | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return ".".join(self.key)


Cell = tuple[Setting, ...]  # what one point sets for itself
Axis = list[Cell]  # alternatives, of which each point takes one


def parse_key(name: str) -> Key:
    """Split a name at its dots and slashes, dropping the + that marks a new key."""
    return split_key(name.lstrip("+"))


class Reader:
    """Reads sections. What is wrong goes to `problems`, so that the other keys are still checked."""

    def __init__(
        self,
        conf: Conf,
        replaced: set[Key],
        problems: Problems,
        *,
        keeps_types: bool = False,
        counts: Collection[Key] = (),
    ) -> None:
        self.counts = counts  # further keys under which 3B is a number
        self.conf = conf
        self.keeps_types = keeps_types  # so an axis may mix integers and floats
        self.warnings: list[str] = []
        self.replaced = replaced  # keys whose definition the command line replaces
        self.dropped: set[Key] = set()  # the replaced keys that the file did define
        self.problems = problems

    def setting(self, name: str, value: Any, source: LeafSource, section: str) -> Setting:
        """Check a key, and parse the references or expressions in its value."""
        key = parse_key(name)
        if "" in key:
            raise source.origin.error("a key needs a name on both sides of each dot")
        if key[0] in PLACEHOLDERS:
            raise source.origin.error(f"'{key[0]}' is reserved for ${{{key[0]}}}; choose another name")
        if key == ("paths",) and not isinstance(value, dict):
            raise source.origin.error("must be a mapping of names to locations")
        folder = "/".join(key)
        group = folder if self.conf.is_group(folder) else None
        value = build(parse_counts(value) if key in self.counts else value, key, source, derived=section == "derive")
        with_package = self._group_with_package(name)
        setting = Setting(
            key, value, source, section, group, added=name.startswith("+"), group_with_package=with_package
        )
        if not isinstance(value, LAZY):
            picked(setting, value, self.conf)  # raises now if it misspells a file of conf/
        return setting

    def _group_with_package(self, name: str) -> str | None:
        written, _, package = name.partition("@")
        if not package:
            return None
        folder = "/".join(parse_key(written))
        return f"{folder}@{package}" if folder and self.conf.is_group(folder) else None

    def _not_replaced(self, mapping: dict[str, Any]) -> dict[str, Any]:
        """Leave out the keys that the command line replaces, and note them in `dropped`."""
        self.dropped |= self.replaced & set(map(parse_key, mapping))
        return {name: value for name, value in mapping.items() if parse_key(name) not in self.replaced}

    def fixed(self, mapping: dict[str, Any], source: LeafSource, section: str) -> Cell:
        """Read a mapping in which each key has one value."""
        settings = []
        for name, value in self._not_replaced(mapping).items():
            with self.problems.collect():
                settings.append(self.setting(name, value, source / name, section))
        return tuple(settings)

    def axis(self, name: str, values: Any, source: LeafSource, section: str) -> Axis:
        """Read the list or range of one key."""
        settings = []
        seen = set()
        if parse_key(name) in self.counts:
            values = map_text(parse_counts, values)
        listed = axis_values(parse_key(name), values, source.origin)
        if hint := rounding_hint(parse_key(name), values, listed):
            self.warnings.append(f"{source.origin}: {hint}")
        for index, value in enumerate(listed if self.keeps_types else with_one_type(listed, values)):
            with self.problems.collect():
                place = source / index if isinstance(values, list) else source
                identity = _identity(value)
                if identity in seen and section != "zip":
                    raise source.origin.error(f"{value!r} is listed twice; keep one")
                seen.add(identity)
                settings.append(self.setting(name, value, place, section))
        self._check_all_or_none_pick(settings, source.origin)
        return [(setting,) for setting in settings]

    def _check_all_or_none_pick(self, settings: list[Setting], origin: Origin) -> None:
        """Refuse an axis on which only some of the texts pick files of conf/, since the others may be misspelt."""
        picking = plain = None
        for setting in settings:
            if setting.group and isinstance(setting.value, str):
                if picked(setting, setting.value, self.conf):
                    picking = setting
                else:
                    plain = setting
        if picking and plain:
            raise origin.error(
                f"'{picking.value}' picks a file of the packaged conf/{picking.group}/, but '{plain.value}' is none "
                "of them; correct it or, to pass both as text, give the key another name"
            )

    def grid(self, mapping: dict[str, Any], source: LeafSource, section: str = "grid") -> list[Axis]:
        """Read each key as an axis of its own."""
        axes = []
        for name, values in self._not_replaced(mapping).items():
            with self.problems.collect():
                axes.append(self.axis(name, values, source / name, section))
        return axes

    def zip(self, mapping: dict[str, Any], source: LeafSource) -> list[Axis]:
        """Read lists that move together as one axis. Return no axis if there are none, or if one has a fault."""
        problems_before = len(self.problems.found)
        columns = self.grid(mapping, source, "zip")
        if not columns or len(self.problems.found) > problems_before:
            return []
        if len({len(column) for column in columns}) > 1:
            lengths = ", ".join(f"{settings_of([column])[0].name} has {len(column)}" for column in columns)
            self.problems.add(source.origin.error(f"the lists move together, so need one length: {lengths}"))
            return []
        return [[_joined(row) for row in zip(*columns, strict=True)]]

    def mixture(self, names: list[str], count: int, seed: int, source: LeafSource) -> list[Axis]:
        """Read the shares of a mixture as one axis. Return no axis if the command line sets them all."""
        if len(set(map(parse_key, names))) < len(names):
            self.problems.add((source / "of").origin.error("names a key twice; keep one"))
            return []
        kept = self._not_replaced(dict.fromkeys(names))
        if kept and len(kept) < len(names):
            self.problems.add(source.origin.error(f"its shares sum to one, so set all of {', '.join(names)} or none"))
        if len(kept) < len(names):
            return []
        axis = []
        with self.problems.collect():
            for shares in dict.fromkeys(map(tuple, mixtures(len(names), count, seed))):
                named = zip(names, shares, strict=True)
                axis.append(tuple(self.setting(name, as_float(share), source, "mixture") for name, share in named))
        return [axis] if axis else []

    def cases(self, cases: list[dict[str, Any]], source: LeafSource) -> list[Axis]:
        """Read the cases as one axis. Return no axis if there are none."""
        if not cases:
            return []
        axis: Axis = []
        for index, case in enumerate(cases):
            with self.problems.collect():
                axis += self._case(case, source / index)
                check_size(len(axis), source.origin)
        return [axis]

    def _case(self, case: dict[str, Any], source: LeafSource) -> Iterator[Cell]:
        grid = case.get("grid", {})
        if not isinstance(grid, dict):
            raise (source / "grid").origin.error("must be a mapping of keys to lists")
        if in_both := set(grid) & set(case):
            raise (source / min(in_both)).origin.error("is also in this case's grid; keep one")
        fixed = self.fixed({name: value for name, value in case.items() if name != "grid"}, source, "cases")
        return product([[fixed], *self.grid(grid, source / "grid", "cases")], source.origin)


def _identity(value: Any) -> str:
    """Return text that is equal for values that are the same, as 1 and 1.0 are, but 1 and true are not."""
    if is_number(value) and abs(value) < MAX_EXACT_INTEGER:
        return repr(float(value))
    return repr(value)


def picked(setting: Setting, value: Any, conf: Conf) -> str | None:
    """Return the name of the file of conf/ that a value picks, or None if it is an ordinary value."""
    if setting.group is None or isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    options = conf.options(setting.group)
    if str(value) in options:
        return str(value)
    if options and isinstance(value, str) and conf.has_file(setting.group, value):
        return value.removesuffix(".yaml")
    # The packaged model/ and data/ must not get in the way of a user's own `model: gpt2`.
    must_pick = conf.owns(setting.group) or setting.key[0] in SECTIONS
    if isinstance(value, str) and options and must_pick:
        raise setting.source.origin.error(f"there is no conf/{setting.group}/{value}.yaml{suggest(value, options)}")
    return None


def pick_with_package(setting: Setting, others: Iterable[ConfPick], conf: Conf) -> ConfPick | None:
    """Return what `folder@package: name` picks, or None if it is an ordinary value.

    As in Hydra, it picks only if it has a +, or if another pick's defaults list has that entry. Otherwise the entry may
    be in the config.yaml of a trainer that composes for itself, and the trainer must get the key as it is.
    """
    group = setting.group_with_package
    if group is None or not (setting.added or any(group in conf.brings(other) for other in others)):
        return None
    folder, _, _ = group.partition("@")
    name = picked(replace(setting, group=folder), setting.value, conf)
    return ConfPick(group, name) if name else None


def settings_of(axes: list[Axis]) -> list[Setting]:
    """Return every setting of every cell, in the order in which they were written."""
    return [setting for axis in axes for cell in axis for setting in cell]


def product(axes: list[Axis], origin: Origin) -> Iterator[Cell]:
    """Return every combination of one cell from each axis."""
    check_size(math.prod(map(len, axes)), origin)
    return map(_joined, itertools.product(*axes))


def _joined(cells: tuple[Cell, ...]) -> Cell:
    return sum(cells, ())
