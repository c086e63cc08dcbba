"""A sweep file and its overrides, read and checked but not yet expanded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sweep_tool.errors import Origin, Problems, SweepError, suggest
from sweep_tool.language.expressions import Expression
from sweep_tool.language.values import Key
from sweep_tool.laws.design import unknown_law
from sweep_tool.sweepfile.axes import SECTIONS, Axis, Cell, Reader, Setting, parse_key
from sweep_tool.sweepfile.conf import Conf
from sweep_tool.sweepfile.overrides import Change, parse_override
from sweep_tool.sweepfile.project import find_root
from sweep_tool.sweepfile.schema import SweepFile
from sweep_tool.sweepfile.strategy_sections import (
    STRATEGY_SECTIONS,
    FreeKey,
    check_strategies,
    free_in_file,
    free_keys,
    sections_in,
    without_keys,
)
from sweep_tool.sweepfile.tree import Source, find, merge, nest
from sweep_tool.sweepfile.validation import validate
from sweep_tool.sweepfile.wandb_file import is_wandb_file, translate
from sweep_tool.sweepfile.yaml_file import YamlFile, load_yaml

COMMAND_LINE = "command line"
_PRECEDENCE = {"params": 0, COMMAND_LINE: 2}  # every other section lies between
# An override of one of these changes the file's own option, not a parameter.
_OPTIONS = ("name", "metric", "where", "fit", "budget", "wandb", *STRATEGY_SECTIONS)
_SHORTHANDS = {"metric": "name", "fit": "law", "wandb": "project"}


@dataclass(frozen=True)
class Sweep:
    path: Path
    root: Path
    name: str
    overrides: tuple[str, ...]
    file: YamlFile
    spec: SweepFile
    conf: Conf
    fixed: Cell  # the settings of every point
    axes: list[Axis]
    rules: list[Expression]

    @cached_property
    def free(self) -> list[FreeKey]:
        """The keys whose values a strategy chooses."""
        return free_keys(self.spec)

    @cached_property
    def strategies(self) -> list[str]:
        """The sections of its strategies, innermost first."""
        return sections_in(self.spec)

    @property
    def is_steered(self) -> bool:
        """Whether its runs depend on results."""
        return bool(self.strategies)

    def chosen(self, values: Mapping[str, Any]) -> Cell:
        """Turn values that a strategy has chosen for free keys into settings."""
        keys = {key.name: key for key in self.free}
        reader = Reader(self.conf, set(), Problems())
        return tuple(
            reader.setting(name, value, Source(self.file, keys[name].location), keys[name].section)
            for name, value in values.items()
        )

    def settings(self, cell: Cell) -> list[Setting]:
        """All that a point sets, lowest precedence first, and a mapping before the keys under it."""
        return sorted((*self.fixed, *cell), key=lambda setting: (_PRECEDENCE.get(setting.section, 1), len(setting.key)))


def load_sweep(path: Path, overrides: Sequence[str], problems: Problems, root: Path | None = None) -> Sweep:
    """Read a sweep file. Faults that leave the rest readable go to `problems`; others are raised."""
    if not path.exists():
        others = [str(other) for other in (*path.parent.glob("*.y*ml"), *Path("sweeps").glob("*.y*ml"))]
        raise SweepError(f"{path}: no such file{suggest(str(path), others) or '; `sweep init` starts a project'}")
    file = load_yaml(path)
    root = root or find_root(path.absolute().parent)
    conf = Conf(root, only="executor" if is_wandb_file(file) else None)  # W&B passes values as they are written
    changes: dict[Key, Change] = {}
    for text in overrides:
        with problems.collect():
            change = parse_override(text, conf)
            changes[parse_key(change.name)] = change
    if is_wandb_file(file):
        cap = changes.pop(("run_cap",), None)
        file = translate(replace(file, data=file.data | ({"run_cap": cap.values[0]} if cap and cap.values else {})))
    overridden = set(changes)  # taken first, since validating removes the options from `changes`
    spec = without_keys(_validate(file, changes, problems), overridden)
    reader, source = Reader(conf, set(changes), problems), Source(file)

    fixed = _sections(spec, reader, source, changes)
    fixed += reader.fixed(spec.params, source / "params", "params")
    fixed += reader.fixed(spec.derive, source / "derive", "derive")
    readers = {"grid": reader.grid, "zip": reader.zip, "cases": reader.cases}
    axes: list[Axis] = []
    for name in filter(readers.__contains__, file.data):
        axes += readers[name](getattr(spec, name), source / name)  # type: ignore[operator]
    for change in changes.values():
        with problems.collect():
            axis = change.values and reader.axis(change.name, change.values, Source(change.origin), COMMAND_LINE)
            if len(axis) > 1:
                axes.append(axis)
            elif axis:
                fixed += axis[0]
    for key, change in changes.items():
        if not (change.values or key in reader.dropped or key in map(parse_key, free_in_file(file))):
            problems.add(change.origin.error(f"the sweep file has no such key; {change.name}=null leaves a value out"))
    rules = []
    for index, rule in enumerate(spec.where):
        with problems.collect():
            rules.append(Expression(rule, file.origin("where", index)))
    _check_sections(fixed, axes, problems)
    name, place = spec.name or path.stem, path.parent.resolve() / path.name
    sweep = Sweep(place, root, name, tuple(overrides), file, spec, conf, fixed, axes, rules)
    varied = [setting for axis in axes for cell in axis for setting in cell]
    check_strategies(spec, file, [*varied, *fixed], problems)
    if spec.fit and (message := unknown_law(spec.fit.law or "")):
        problems.add(file.origin("fit", "law").error(message))
    return sweep


def _validate(file: YamlFile, changes: dict[Key, Change], problems: Problems) -> SweepFile:
    """Apply, and take out of `changes`, the overrides of the file's own options."""
    data = {name: value for name, value in file.data.items() if value is not None}  # a section with nothing under it
    sections = [data.get(name) for name in ("params", "grid", "zip", "derive")]
    parameters = {parse_key(name)[0] for section in sections if isinstance(section, dict) for name in section}
    changed: dict[Key, Origin] = {}
    for key, change in list(changes.items()):
        if key[0] in _OPTIONS and key[0] not in parameters and not change.name.startswith("+"):
            del changes[key]
            if len(change.values) > 1:
                problems.add(change.origin.error("takes one value"))
            changed[key] = change.origin
            if key[1:] and key[0] in _SHORTHANDS and isinstance(data.get(key[0]), str):
                data[key[0]] = {_SHORTHANDS[key[0]]: data[key[0]]}
            if key[0] == "search" and key[2:] and isinstance(pruner := find(data, key[:2])[0], str):
                data = merge(data, nest(key[:2], {"kind": pruner}))
            data = merge(data, nest(key, change.values[0] if change.values else None))

    def origin(*location: Any) -> Origin:
        return next((at for key, at in changed.items() if location[: len(key)] == key), file.origin(*location))

    data = {name: value for name, value in data.items() if value is not None}
    try:
        return validate(SweepFile, data, origin)
    except SweepError as error:
        raise SweepError(*problems.found, *error.problems) from None


def _sections(spec: SweepFile, reader: Reader, source: Source, changes: dict[Key, Change]) -> Cell:
    """trainer, executor, resources and paths, which have the precedence of params."""
    settings: Cell = ()
    if isinstance(spec.executor, dict):  # it adds to the site's file for its kind
        kind = spec.executor.get("kind", "local")
        if ("executor",) in changes and changes["executor",].values == [kind]:
            del changes["executor",]
            reader.replaced.remove(("executor",))
        if ("executor",) not in changes:
            with reader.problems.collect():
                settings += (reader.setting("executor", kind, source / "executor" / "kind", "params"),)
    written = {name: getattr(spec, name) for name in SECTIONS}
    return settings + reader.fixed({name: value for name, value in written.items() if value}, source, "params")


def _check_sections(fixed: Cell, axes: list[Axis], problems: Problems) -> None:
    first: dict[Key, Setting] = {}
    varied = [setting for axis in axes for cell in axis for setting in cell]
    for setting in (*varied, *(setting for setting in fixed if setting.section == "derive")):
        other = first.setdefault(setting.key, setting)
        if setting is other and setting.key[0] in ("executor", "paths") and setting.section != "derive":
            problems.add(setting.source.origin.error(f"{setting.key[0]} is the same at every point and cannot vary"))
        if other.section != setting.section:
            line = other.source.origin.line
            problems.add(setting.source.origin.error(f"is also set by {other.section} (line {line}); keep one"))
            first[setting.key] = setting


def origin_of(sweep: Sweep, settings: Sequence[Setting], files: Sequence[tuple[Key, YamlFile]], key: Any) -> Origin:
    """Where the value under a key was written, or else the nearest mapping that should hold it."""
    candidates: list[tuple[Key, Any, Source]] = [(package, file.data, Source(file)) for package, file in files]
    candidates += [(setting.key, setting.value, setting.source) for setting in settings]
    best, deepest = Source(Origin(sweep.file.name, key=".".join(map(str, key)))), 0
    for start, value, source in candidates:
        if key[: len(start)] == start:
            depth = len(key) - len(find(value, key[len(start) :])[1])
            if depth >= max(deepest, 1) and (isinstance(value, dict) or depth == len(key) or not deepest):
                best, deepest = Source(source.file, (*source.location, *key[len(start) :])), depth
    return best.origin
