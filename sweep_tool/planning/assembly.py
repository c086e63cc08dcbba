"""A point's settings, merged over the files that they pick from conf/."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sweep_tool.errors import Origin, Problems, closest, suggest
from sweep_tool.names import flatten
from sweep_tool.planning.files import Files
from sweep_tool.planning.parent import Parent, parent_in
from sweep_tool.planning.scope import Scope
from sweep_tool.spec.axes import SECTIONS, Cell, Setting, pick_with_package, picked
from sweep_tool.spec.conf import Composed
from sweep_tool.spec.conf_files import ConfPick
from sweep_tool.spec.language.values import Key, is_plain
from sweep_tool.spec.strategy_sections import PARENT
from sweep_tool.spec.sweep import Sweep
from sweep_tool.spec.tree import LAZY, LeafSource, Missing, find, merge, nest


@dataclass(frozen=True, slots=True)
class Assembly:
    """A point that is ready to be evaluated, with what it was made from."""

    scope: Scope
    composed: Composed
    settings: list[Setting]  # lowest precedence first
    file_name: str  # of the sweep
    inherited: frozenset[str] = frozenset()  # the top-level names that only its parent sets

    def origin(self, *key: Any) -> Origin:
        """Return where the value under a key was written, or else the nearest mapping that should hold it."""
        layers = [(package, file.data, LeafSource(file)) for package, file in self.composed.files]
        layers += [(setting.key, setting.value, setting.source) for setting in self.settings]
        best = LeafSource(Origin(self.file_name, key=".".join(map(str, key))))
        best_depth = 0
        for start, value, source in layers:
            if key[: len(start)] != start:
                continue
            below = key[len(start) :]
            depth = len(key) - len(find(value, below).rest)  # how much of the key this layer has
            could_hold_it = isinstance(value, dict) or depth == len(key)
            if depth >= max(best_depth, 1) and (could_hold_it or best_depth == 0):
                best = LeafSource(source.file, (*source.location, *below))
                best_depth = depth
        return best.origin


class _Parts(NamedTuple):
    picks: tuple[ConfPick, ...]
    layers: list[Setting]  # the settings that pick no file, lowest precedence first


class Assembler:
    def __init__(self, sweep: Sweep, files: Files, reads: set[Key]) -> None:
        self.sweep = sweep
        self.files = files
        self.reads = reads
        self.from_conf: set[str] = set()  # the top-level keys that conf/ defines
        self._checked: set[tuple[object, ...]] = set()  # so that a setting is not checked again at every point

    def assemble(self, cell: Cell) -> Assembly:
        parent = parent_in(cell)
        settings = self._with_computed_picks(self.sweep.settings(cell[1:] if parent else cell), parent)
        return self._merge(settings, parent, check=True)

    def _with_computed_picks(self, settings: list[Setting], parent: Parent | None) -> list[Setting]:
        """Evaluate the references and expressions that may pick a file. They are evaluated without that file."""
        may_pick = (setting for setting in settings if setting.group or setting.group_with_package)
        computed = [setting for setting in may_pick if isinstance(setting.value, LAZY)]
        if not computed:
            return settings
        draft = self._merge(settings, parent, check=False).scope
        values = {setting: draft.value(setting.value) for setting in computed}
        return [
            replace(setting, value=values[setting]) if isinstance(values.get(setting), str) else setting
            for setting in settings
        ]

    def _separate_picks(self, settings: list[Setting]) -> _Parts:
        picks: dict[str, ConfPick] = {}
        layers: list[Setting] = []
        for setting in settings:
            if setting.group and not isinstance(setting.value, dict):  # it replaces an earlier pick or plain value
                picks.pop(setting.group, None)
                layers = [layer for layer in layers if layer.key != setting.key or isinstance(layer.value, dict)]
                if name := picked(setting, setting.value, self.sweep.conf):
                    picks[setting.group] = ConfPick(setting.group, name)
                    continue
            layers.append(setting)
        for setting in [layer for layer in layers if layer.group_with_package]:
            if pick := pick_with_package(setting, picks.values(), self.sweep.conf):
                picks[pick.group] = pick
                layers.remove(setting)
                self.reads.add(setting.key)
        return _Parts(tuple(picks.values()), layers)

    def _merge(self, settings: list[Setting], parent: Parent | None, *, check: bool) -> Assembly:
        """Merge settings over the files that they pick. With `check`, refuse keys that look mistaken."""
        conf = self.sweep.conf
        picks, layers = self._separate_picks(settings)
        composed = conf.compose(picks)
        self.from_conf.update(composed.tree)
        tree = with_params = _on_top_of(parent, composed.tree)
        problems = Problems()
        plain = {setting.key for setting in layers if is_plain(setting.value)}
        for setting in layers:
            is_new = setting.added or (self.sweep.leaves_keys_to_the_app and setting.key[0] not in SECTIONS)
            key = _beside(setting.key, plain) if is_new else setting.key
            if check and len(key) > 1:
                with problems.collect():
                    _check_parent(setting, key, tree)
            if check and not is_new and _is_open_to_typos(setting):
                known = composed.tree if setting.section == "params" else with_params
                with problems.collect():
                    self._check_spelling(setting, known, composed)
            tree = merge(tree, nest(key, setting.value))
            if setting.section == "params":
                with_params = tree
        problems.check()
        choices, inherited = composed.choices, frozenset[str]()
        if parent:
            inherited = frozenset(parent.values.keys() - composed.tree.keys() - {layer.key[0] for layer in layers})
            replaced = {*composed.tree, *(key[0] for key in plain if len(key) == 1)}
            choices = {key: name for key, name in parent.choices.items() if key[0] not in replaced} | choices
        scope = Scope(tree, choices, self.files, self.reads, conf.options)
        return Assembly(scope, composed, settings, self.sweep.file.name, inherited)

    def _check_spelling(self, setting: Setting, known: dict[str, Any], composed: Composed) -> None:
        """Refuse a key that its mapping in `known` lacks, if it is like a key there or the mapping is from conf/."""
        identity = (setting.source.location, setting.key, id(composed))
        if identity in self._checked:
            return
        for name in flatten({setting.name: setting.value}):
            key = tuple(name.split("."))
            parent, rest = find(known, key)
            above = ".".join(key[: len(key) - len(rest)])
            if not rest or not above or not isinstance(parent, dict):
                continue
            head, missing = key[0], rest[0]
            must_exist = head in composed.tree and head != "trainer" and setting.section != "derive"
            if must_exist or closest(missing, parent):
                hint = suggest(f"{above}.{missing}", [f"{above}.{sibling}" for sibling in parent])
                raise setting.source.origin.error(f"{above} has no '{missing}'{hint} (+{name} adds a new key)")
        self._checked.add(identity)


def _on_top_of(parent: Parent | None, tree: dict[str, Any]) -> dict[str, Any]:
    """Add what a point inherits to the files that it picks. A file replaces the whole of the parent's value."""
    return tree if parent is None else {**parent.values, PARENT: parent.as_reference, **tree}


def _is_open_to_typos(setting: Setting) -> bool:
    """Whether a setting reaches into a mapping, and has no schema to check its keys."""
    reaches_in = len(setting.key) > 1 or isinstance(setting.value, dict)
    if not reaches_in:
        return False
    if setting.key[0] in SECTIONS:
        return setting.key[:2] == ("trainer", "args") and setting.section != "params"
    return True


def _beside(key: Key, plain: set[Key]) -> Key:
    """Keep a key dotted from the first plain value on, so that `+model.width` stands beside `model: small`."""
    for depth in range(1, len(key)):
        if key[:depth] in plain:
            return (*key[: depth - 1], ".".join(key[depth - 1 :]))
    return key


def _check_parent(setting: Setting, key: Key, tree: dict[str, Any]) -> None:
    """Refuse a key that lies under a plain value, since merging would drop that value."""
    parent, rest = find(tree, key)
    if rest and is_plain(parent) and not isinstance(parent, Missing):
        hint = "" if setting.added or key[0] in SECTIONS else f"; +{setting.name} adds a separate key"
        above = ".".join(key[: -len(rest)])
        raise setting.source.origin.error(f"cannot be set, since {above} is not written as a mapping{hint}")
