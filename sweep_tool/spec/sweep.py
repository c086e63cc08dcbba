"""A sweep file and its overrides, read and checked but not yet expanded."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sweep_tool.errors import Problems, SweepError, suggest
from sweep_tool.laws.catalogue import unknown_law
from sweep_tool.roles import COUNTS, Role, overriding
from sweep_tool.spec.axes import SECTIONS, Axis, Cell, Reader, Setting, parse_key, settings_of
from sweep_tool.spec.conf import Conf
from sweep_tool.spec.language.expressions import Expression
from sweep_tool.spec.language.values import Key, as_float
from sweep_tool.spec.overrides import Change, merged, option_changes, parse_override, validate_with
from sweep_tool.spec.project import AsLaunched, find_root
from sweep_tool.spec.schema.sections import SweepFile
from sweep_tool.spec.strategy_sections import (
    FreeKey,
    check_child,
    check_strategies,
    free_in_file,
    free_keys,
    parent_file,
    repeats_parent,
    sections_in,
    seed_keys,
    with_default_law,
    with_goal,
    without_keys,
)
from sweep_tool.spec.tree import LeafSource
from sweep_tool.spec.wandb import is_wandb_file, translate
from sweep_tool.spec.yaml_file import YamlFile, load_yaml

COMMAND_LINE = "command line"
_PRECEDENCE = {"params": 0, COMMAND_LINE: 2}  # the higher wins
_OTHER_PRECEDENCE = 1
_EXECUTOR: Key = ("executor",)


@dataclass(frozen=True)
class Sweep:
    path: Path
    root: Path
    name: str
    overrides: tuple[str, ...]
    file: YamlFile  # as written; a W&B file is already translated
    spec: SweepFile  # validated, with the overrides of its options applied
    conf: Conf
    fixed: Cell  # the settings of every point
    axes: list[Axis]
    rules: list[Expression]  # of `where`
    warnings: list[str]
    is_from_wandb: bool
    parent: "Sweep | None" = None  # that its `from` names
    repeats_its_parent: bool = False  # with other seeds, so its trainer gets what it inherits

    @property
    def relative_path(self) -> str:
        """Its file, from the project's root."""
        return os.path.relpath(self.path, self.root)

    @property
    def known_paths(self) -> list[Path]:
        """The tables and sweep files that `target.known` names."""
        names = self.spec.target.known if self.spec.target else []
        return [Path(os.path.normpath(self.path.parent / name)) for name in names]

    @property
    def leaves_keys_to_the_app(self) -> bool:
        """Whether only the trainer knows which keys exist, so that none needs a + to mark it as new."""
        return not self.spec.conf and not (isinstance(self.spec.trainer, dict) and "args" in self.spec.trainer)

    @cached_property
    def labels(self) -> set[Key]:
        """The parameters that only describe a point."""
        return set(map(parse_key, self.spec.labels))

    @cached_property
    def declared_roles(self) -> dict[str, Role]:
        """Those under `roles`, and those that the `fit` section names."""
        return replace(self.spec.fit.options(), roles=self.spec.roles).declared if self.spec.fit else self.spec.roles

    @cached_property
    def seed_keys(self) -> set[Key]:
        """Runs that differ only in these share a walk or a study."""
        return seed_keys(self.spec)

    @property
    def knows_its_goal(self) -> bool:
        """Whether its metric is known to be better lower, or higher. If not, what was stored is read as if lower."""
        return self.spec.metric is not None and "goal" in self.spec.metric.model_fields_set

    def reader(self) -> Reader:
        """Return a reader for settings that come later, such as those that a strategy chooses."""
        return Reader(self.conf, set(), Problems(), counts=_count_keys(self.spec))

    @property
    def ancestors(self) -> list["Sweep"]:
        """Its parent, that sweep's parent, and so on."""
        return [self.parent, *self.parent.ancestors] if self.parent else []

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
        """Whether its runs depend on results. Under a cap on GPU-hours, they depend on how long the first take."""
        return bool(self.strategies or self.parent or "gpu_hours" in self.spec.budget)

    @cached_property
    def _free_keys(self) -> set[Key]:
        return {parse_key(key.name) for key in self.free}

    def without_free_keys(self, cell: Cell) -> Cell:
        """Return what the sweep's own axes set in a cell."""
        if not self._free_keys:
            return cell
        return tuple(setting for setting in cell if setting.key not in self._free_keys)

    def chosen(self, section: str, values: Mapping[str, Any]) -> Cell:
        """Turn values that the strategy of a section has chosen into settings."""
        locations = {key.name: key.location for key in self.free}  # a recorded trial may have keys that are gone
        reader = self.reader()
        if section == "search" and self.spec.search and not self.is_from_wandb:
            floats = {name for name, dimension in self.spec.search.space.items() if dimension.has_fractions}
            values = {name: as_float(value) if name in floats else value for name, value in values.items()}
        return tuple(
            reader.setting(name, value, LeafSource(self.file, locations.get(name, (section,))), section)
            for name, value in values.items()
        )

    def settings(self, cell: Cell) -> list[Setting]:
        """Return all that a point sets, lowest precedence first, and a mapping before the keys under it."""
        return sorted((*self.fixed, *cell), key=_merge_order)


def _merge_order(setting: Setting) -> tuple[int, int]:
    return _PRECEDENCE.get(setting.section, _OTHER_PRECEDENCE), len(setting.key)


def _count_keys(spec: SweepFile) -> set[Key]:
    return {parse_key(name) for name, role in spec.roles.items() if role in COUNTS}


def load_sweep(
    path: Path,
    overrides: Sequence[str],
    problems: Problems,
    snapshot: AsLaunched | None = None,
    children: Sequence[Path] = (),
) -> Sweep:
    """Read a sweep file. Faults that leave the rest readable go to `problems`; others are raised.

    A worker passes its `snapshot`. `children` are the files whose `from` has led to this one.
    """
    text = snapshot.text_of(path) if snapshot else None
    file = _read_file(path) if text is None else load_yaml(path, text=text)
    root = snapshot.root if snapshot else find_root(path.absolute().parent)
    is_from_wandb = is_wandb_file(file)
    conf = Conf(root, only="executor" if is_from_wandb or file.data.get("conf") is False else None)
    changes, warnings = _parse_overrides(overrides, conf, problems)
    if is_from_wandb:
        file = load_yaml(path, like_hydra=True, text=file.text)  # W&B too reads YAML 1.1
        file = translate(_with_run_cap(file, changes.pop(("run_cap",), None)), list(changes.values()))

    options = option_changes(file, changes)
    spec = with_default_law(with_goal(without_keys(validate_with(file, options, problems), set(changes))))
    changes = {key: change for key, change in changes.items() if key not in options}
    parent, repeats = None, False
    if spec.parent:
        chain = [*children, path]
        parent_path = path.parent / spec.parent.sweep if snapshot else parent_file(spec.parent, file, chain, root)
        parent = _load_parent(parent_path, spec.parent.overrides, snapshot, chain)
        spec = spec.model_copy(update={"roles": overriding(spec.roles, parent.spec.roles)})
        repeats = repeats_parent(spec, parent.spec, [file.text, *overrides], set(changes))
        if repeats:
            lacking = [name for name in ("metric", "labels") if name not in file.data]
            spec = spec.model_copy(update={name: getattr(parent.spec, name) for name in lacking})
        if not file.data.get("executor"):
            spec = spec.model_copy(update={"executor": parent.spec.executor})
    if _restates_executor(changes.get(_EXECUTOR), spec):
        del changes[_EXECUTOR]

    reader = Reader(conf, set(changes), problems, keeps_types=is_from_wandb, counts=_count_keys(spec))
    fixed = _read_fixed(file, spec, reader)
    if parent and repeats:
        fixed += _inherited_sections(parent, spec, problems)
    axes = _read_axes(file, spec, reader)
    for axis in _read_changes(changes, reader):
        if len(axis) > 1:
            axes.append(axis)
        else:
            fixed += tuple(settings_of([axis]))
    _check_removals(changes, file, reader)
    rules = _read_rules(file, spec, problems)

    varied = settings_of(axes)
    _check_varied(varied, fixed, problems)
    check_strategies(spec, file, [*varied, *fixed], problems)
    _check_law(file, spec, problems)
    if spec.expect and not snapshot and not (path.parent / spec.expect).is_file():
        problems.add(
            file.origin("expect").error(f"there is no file {spec.expect} beside this one; correct or remove it")
        )
    sweep = Sweep(
        path=Path(os.path.normpath(path)) if snapshot else path.parent.resolve() / path.name,
        root=root,
        name=spec.name or path.stem,
        overrides=tuple(overrides),
        file=file,
        spec=spec,
        conf=conf,
        fixed=fixed,
        axes=axes,
        rules=rules,
        warnings=[*warnings, *reader.warnings],
        is_from_wandb=is_from_wandb,
        parent=parent,
        repeats_its_parent=repeats,
    )
    if parent:
        check_child(spec, file, [*varied, *fixed], problems)
    if any(ancestor.name == sweep.name for ancestor in sweep.ancestors):
        problems.add(file.origin("from").error(f"two sweeps of this chain are called {sweep.name}; set name in one"))
    return sweep


def _inherited_sections(parent: Sweep, spec: SweepFile, problems: Problems) -> Cell:
    """Return the trainer and the resources for a sweep that trains its parent's settings again."""
    for setting in settings_of(parent.axes):
        if setting.key[0] == "trainer":
            problems.add(setting.source.origin.error("is swept, so cannot be inherited; sweep a parameter instead"))
            break
    names = ("trainer",) if spec.resources else ("trainer", "resources")
    return tuple(setting for setting in parent.fixed if setting.key[0] in names)


def _load_parent(path: Path, overrides: Sequence[str], snapshot: AsLaunched | None, children: Sequence[Path]) -> Sweep:
    problems = Problems()
    parent = load_sweep(path, overrides, problems, snapshot, children)
    problems.check()
    return parent


def _read_file(path: Path) -> YamlFile:
    if not path.exists():
        others = [str(other) for other in (*path.parent.glob("*.y*ml"), *Path("sweeps").glob("*.y*ml"))]
        hint = suggest(str(path), others) or "; `sweep init` starts a project"
        raise SweepError(f"{path}: no such file{hint}")
    return load_yaml(path)


def _parse_overrides(overrides: Sequence[str], conf: Conf, problems: Problems) -> tuple[dict[Key, Change], list[str]]:
    """Parse the overrides, with warnings. Two mappings for one key are merged, and otherwise the later wins."""
    changes: dict[Key, Change] = {}
    warnings = []
    for text in overrides:
        with problems.collect():
            change = parse_override(text, conf.options)
            key = parse_key(change.name)
            earlier = changes.get(key)
            if earlier and (both := merged(earlier, change)):
                change = both
            elif earlier and len(earlier.values) > 1 and earlier.values != change.values:
                warnings.append(f"{earlier.origin}: is not swept, since {change.origin.key} replaces it; keep one")
            changes[key] = change
    return changes, warnings


def _with_run_cap(file: YamlFile, change: Change | None) -> YamlFile:
    """Put an override of `run_cap` in a W&B file, since it has no such key once it is translated."""
    if change is None or not change.values:
        return file
    return replace(file, data=file.data | {"run_cap": change.values[0]})


def _restates_executor(change: Change | None, spec: SweepFile) -> bool:
    """Whether `executor=KIND` names the kind that the file has settings for. Those settings are then kept."""
    return change is not None and isinstance(spec.executor, dict) and change.values == [_kind(spec.executor)]


def _kind(executor: dict[str, Any]) -> Any:
    return executor.get("kind", "local")


def _read_fixed(file: YamlFile, spec: SweepFile, reader: Reader) -> Cell:
    """Read what the file sets at every point. Its SECTIONS, such as `trainer`, have the precedence of `params`."""
    source = LeafSource(file)
    settings: list[Setting] = []
    if isinstance(spec.executor, dict) and _EXECUTOR not in reader.replaced:
        with reader.problems.collect():  # the mapping adds to the site's file for its kind, so pick that first
            settings.append(reader.setting("executor", _kind(spec.executor), source / "executor" / "kind", "params"))
    sections = {name: getattr(spec, name) for name in SECTIONS if getattr(spec, name)}
    settings += reader.fixed(sections, source, "params")
    settings += reader.fixed(spec.params, source / "params", "params")
    settings += reader.fixed(spec.derive, source / "derive", "derive")
    return tuple(settings)


def _read_axes(file: YamlFile, spec: SweepFile, reader: Reader) -> list[Axis]:
    """Read the axes in the order of the file, which is also the order of the points."""
    axes: list[Axis] = []
    for section in file.data:
        source = LeafSource(file) / section
        if section == "grid":
            axes += reader.grid(spec.grid, source)
        elif section == "zip":
            axes += reader.zip(spec.zip, source)
        elif section == "cases":
            axes += reader.cases(spec.cases, source)
        elif section == "mixture" and spec.mixture:
            axes += reader.mixture(spec.mixture.of, spec.mixture.n, spec.mixture.seed, source)
    return axes


def _read_changes(changes: dict[Key, Change], reader: Reader) -> list[Axis]:
    """Read each override that gives values as an axis, even if it gives only one."""
    axes = []
    for change in changes.values():
        if change.values:
            with reader.problems.collect():
                axes.append(reader.axis(change.name, change.values, LeafSource(change.origin), COMMAND_LINE))
    return axes


def _check_removals(changes: dict[Key, Change], file: YamlFile, reader: Reader) -> None:
    """Report each `~key` that had nothing to remove."""
    for key, change in changes.items():
        if change.values or key in reader.dropped or key in map(parse_key, free_in_file(file)):
            continue
        message = f"the sweep file has no such key; {change.name}=null leaves a value out"
        reader.problems.add(change.origin.error(message))


def _read_rules(file: YamlFile, spec: SweepFile, problems: Problems) -> list[Expression]:
    rules = []
    for index, rule in enumerate(spec.where):
        with problems.collect():
            rules.append(Expression(rule, file.origin("where", index)))
    return rules


def _check_varied(varied: list[Setting], fixed: Cell, problems: Problems) -> None:
    """Report keys that may not vary, and keys that two sections vary or derive."""
    derived = [setting for setting in fixed if setting.section == "derive"]
    first: dict[Key, Setting] = {}
    for setting in (*varied, *derived):
        other = first.setdefault(setting.key, setting)
        if setting is other and setting.key[0] in ("executor", "paths") and setting.section != "derive":
            problems.add(setting.source.origin.error(f"{setting.key[0]} is the same at every point and cannot vary"))
        if other.section != setting.section:
            line = other.source.origin.line
            problems.add(setting.source.origin.error(f"is also set by {other.section} (line {line}); keep one"))
            first[setting.key] = setting  # so that the rest of this axis is not reported too


def _check_law(file: YamlFile, spec: SweepFile, problems: Problems) -> None:
    if spec.fit and (message := unknown_law(spec.fit.law or "")):
        problems.add(file.origin("fit", "law").error(message))


def no_goal(sweep: Sweep) -> SweepError:
    assert sweep.spec.metric
    name = sweep.spec.metric.name
    return sweep.file.origin("metric").error(
        f"sweep cannot tell whether a lower {name} is better; write metric: {{name: {name}, goal: min}}, or max"
    )
