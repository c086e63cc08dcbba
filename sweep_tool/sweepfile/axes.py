"""The sections of a sweep file as settings and axes."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sweep_tool.errors import Origin, Problems, suggest
from sweep_tool.language.values import COUNT_KEYS, Key, is_number, parse_counts, parse_number, rounded
from sweep_tool.sweepfile.conf import Conf
from sweep_tool.sweepfile.tree import LAZY, Source, build

MAX_POINTS = 250_000
PLACEHOLDERS = ("run", "root", "python")
SECTIONS = ("trainer", "executor", "resources", "paths")  # beside the parameters, in every point's values


@dataclass(frozen=True, eq=False)
class Setting:
    """One key with one value."""

    key: Key
    value: Any  # may hold references and expressions
    source: Source
    section: str  # where it was written
    group: str | None  # the folder of conf/ that the key names
    added: bool  # written +key: known to be new

    @property
    def name(self) -> str:
        return ".".join(self.key)


Cell = tuple[Setting, ...]  # what one point sets for itself
Axis = list[Cell]


def parse_key(name: str) -> Key:
    return tuple(name.lstrip("+").replace("/", ".").split("."))


class Reader:
    """Reads sections. What is wrong goes to `problems`, so that the other keys are still checked."""

    def __init__(self, conf: Conf, replaced: set[Key], problems: Problems) -> None:
        self.conf = conf
        self.replaced = replaced  # keys whose definition the command line replaces
        self.dropped: set[Key] = set()  # those of them that had one
        self.problems = problems

    def setting(self, name: str, value: Any, source: Source, section: str) -> Setting:
        key = parse_key(name)
        if "" in key:
            raise source.origin.error("a key needs a name on both sides of each dot")
        if key[0] in PLACEHOLDERS:
            raise source.origin.error(f"'{key[0]}' is reserved for ${{{key[0]}}}; choose another name")
        if key == ("paths",) and not isinstance(value, dict):
            raise source.origin.error("must be a mapping of names to locations")
        group = "/".join(key) if self.conf.is_group("/".join(key)) else None
        value = build(value, key, source, derived=section == "derive")
        setting = Setting(key, value, source, section, group, name.startswith("+"))
        if not isinstance(value, LAZY):
            picked(setting, value, self.conf)
        return setting

    def kept(self, mapping: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        self.dropped |= self.replaced & set(map(parse_key, mapping))
        return ((name, value) for name, value in mapping.items() if parse_key(name) not in self.replaced)

    def fixed(self, mapping: dict[str, Any], source: Source, section: str) -> Cell:
        settings = []
        for name, value in self.kept(mapping):
            with self.problems.collect():
                settings.append(self.setting(name, value, source / name, section))
        return tuple(settings)

    def axis(self, name: str, values: Any, source: Source, section: str) -> Axis:
        axis: Axis = []
        seen = set()
        for index, value in enumerate(axis_values(parse_key(name), values, source.origin)):
            with self.problems.collect():
                place = source / index if isinstance(values, list) else source
                identity = repr(float(value) if is_number(value) and abs(value) < 2**53 else value)
                if identity in seen and section != "zip":
                    raise source.origin.error(f"{value!r} is listed twice; keep one")
                seen.add(identity)
                axis.append((self.setting(name, value, place, section),))
        texts = [each for (each,) in axis if each.group and isinstance(each.value, str)]
        picks = {bool(picked(each, each.value, self.conf)): each.value for each in texts}
        if len(picks) > 1:
            raise source.origin.error(
                f"'{picks[True]}' picks a file of the packaged conf/{texts[0].group}/, but '{picks[False]}' is none "
                "of them; correct it or, to pass both as text, give the key another name"
            )
        return axis

    def grid(self, mapping: dict[str, Any], source: Source, section: str = "grid") -> list[Axis]:
        axes = []
        for name, values in self.kept(mapping):
            with self.problems.collect():
                axes.append(self.axis(name, values, source / name, section))
        return axes

    def zip(self, mapping: dict[str, Any], source: Source) -> list[Axis]:
        known = len(self.problems.found)
        columns = self.grid(mapping, source, "zip")
        if not columns or len(self.problems.found) > known:
            return []
        if len({len(column) for column in columns}) > 1:
            lengths = ", ".join(f"{column[0][0].name} has {len(column)}" for column in columns)
            self.problems.add(source.origin.error(f"the lists move together, so need one length: {lengths}"))
            return []
        return [[sum(row, ()) for row in zip(*columns, strict=True)]]

    def cases(self, cases: list[dict[str, Any]], source: Source) -> list[Axis]:
        axis: Axis = []
        for index, case in enumerate(cases):
            with self.problems.collect():
                place = source / index
                grid = case.get("grid", {})
                if not isinstance(grid, dict):
                    raise (place / "grid").origin.error("must be a mapping of keys to lists")
                if both := sorted(set(grid) & set(case)):
                    raise (place / both[0]).origin.error("is also in this case's grid; keep one")
                fixed = self.fixed({name: value for name, value in case.items() if name != "grid"}, place, "cases")
                axis += product([[fixed], *self.grid(grid, place / "grid", "cases")], place.origin)
                check_size(len(axis), source.origin)
        return [axis] if cases else []


def picked(setting: Setting, value: Any, conf: Conf) -> str | None:
    """The file of conf/ that a value picks, if it picks one."""
    if setting.group is None or isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    options = conf.options(setting.group)
    if str(value) in options:
        return str(value)
    # The packaged model/ and data/ must not get in the way of a user's own `model: gpt2`.
    if isinstance(value, str) and options and (conf.owns(setting.group) or setting.key[0] in SECTIONS):
        raise setting.source.origin.error(f"there is no conf/{setting.group}/{value}.yaml{suggest(value, options)}")
    return None


def axis_values(key: Key, values: Any, origin: Origin) -> list[Any]:
    convert = parse_counts if key[-1] in COUNT_KEYS else lambda value: value
    if isinstance(values, list):
        if not values:
            raise origin.error("the list is empty; give at least one value")
        numeric = key[-1] in (*COUNT_KEYS, "lr") or any(map(is_number, values))
        for text in filter(
            lambda value: numeric and isinstance(value, str) and len(value.split()) > 1, convert(values)
        ):
            if all(is_number(parse_counts(word)) or parse_number(word) is not None for word in text.split()):
                raise origin.error(f"'{text}' is not one number; is a comma missing?")
        return convert(values)
    if not isinstance(values, dict) or set(values) not in ({"log", "n"}, {"linear", "n"}):
        raise origin.error("must be a list, {log: [low, high], n: 5} or {linear: [low, high], n: 5}")
    scale = "log" if "log" in values else "linear"
    low, high = bounds(convert(values[scale]), scale, origin)
    count = values["n"]
    if type(count) is not int or count < 2:
        raise origin.error(f"n must be a whole number of 2 or more, not {count!r}")
    check_size(count, origin)
    points = []
    for share in (index / (count - 1) for index in range(count)):
        exact = low * (high / low) ** share if scale == "log" else low + (high - low) * share
        # Rounding twice keeps a value that falls on a tie from depending on the range it came from.
        points.append(
            0 if scale == "linear" and abs(exact) < 1e-12 * abs(high - low) else rounded(rounded(exact, 12), 3)
        )
        if len(points) > 1 and points[-1] == points[-2]:
            raise origin.error(f"{count} values in this range repeat when rounded to 3 digits; lower n, or list them")
    return points


def bounds(pair: Any, scale: str, origin: Origin) -> tuple[float, float]:
    if not (isinstance(pair, list) and len(pair) == 2 and all(is_number(end) and abs(end) < 1e300 for end in pair)):
        raise origin.error(f"{scale} takes two numbers, [low, high], not {pair!r}")
    if scale == "log" and min(pair) <= 0:
        raise origin.error("a log range needs ends above 0")
    return pair[0], pair[1]


def check_size(count: int, origin: Origin) -> None:
    if count > MAX_POINTS:
        raise origin.error(f"expands to {count:,} points, past the limit of {MAX_POINTS:,}; split the sweep")


def product(axes: list[Axis], origin: Origin) -> Iterator[Cell]:
    check_size(math.prod(map(len, axes)), origin)
    return (sum(cells, ()) for cells in itertools.product(*axes))
