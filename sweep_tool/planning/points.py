"""One point: its settings merged over conf/, evaluated, and turned into a run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sweep_tool.errors import Origin, Problems, closest, suggest
from sweep_tool.language.secrets import SECRET_NAME
from sweep_tool.language.values import (
    Key,
    flatten,
    is_number,
    is_plain,
    map_text,
    merge_values,
    to_display,
    to_template,
)
from sweep_tool.planning.files import Files
from sweep_tool.planning.run import Run, run_id
from sweep_tool.planning.scope import Scope
from sweep_tool.sweepfile.axes import SECTIONS, Cell, Setting, parse_key, picked
from sweep_tool.sweepfile.conf import Composed, Pick
from sweep_tool.sweepfile.schema import EXECUTOR_SETTINGS, Executor, Local, Resources, Trainer
from sweep_tool.sweepfile.strategy_sections import FreeKey
from sweep_tool.sweepfile.sweep import COMMAND_LINE, Sweep, origin_of
from sweep_tool.sweepfile.tree import LAZY, Missing, find, merge, nest, overlaps
from sweep_tool.sweepfile.validation import validate


@dataclass(frozen=True, slots=True)
class Point:
    params: dict[str, Any]  # dotted keys; a key that picks from conf/ holds the file's name
    run: Run
    cell: Cell


def flops(params: dict[str, Any]) -> float | None:
    """The cost of training a point: its `flops`, or else 6 N D."""
    if is_number(params.get("flops")):
        return float(params["flops"])
    size = params.get("n_params", params.get("model.n_params"))
    return 6.0 * size * params["tokens"] if is_number(size) and is_number(params.get("tokens")) else None


# Gives a value at which a free key can be checked before its strategy has chosen any. The cell has the outer free keys.
FirstValue = Callable[["Planner", FreeKey, Cell], Any]


class Planner:
    def __init__(self, sweep: Sweep, first_value: FirstValue, locations: dict[str, str] | None = None) -> None:
        self.sweep = sweep
        self.first_value = first_value
        self.files = Files(sweep.root, locations)
        self.reads: set[Key] = set()
        self.excluded: Counter[str] = Counter()  # points, by the rule that they broke
        self.passes_all = False  # whether some trainer receives every parameter
        self.executor: Executor = Local()
        self.locations: dict[str, str] = {}
        self.from_conf: set[str] = set()  # the top-level keys that conf/ defines
        self._checked: set[tuple[Any, ...]] = set()
        self._resources: dict[str, Resources] = {}

    def point(self, cell: Cell) -> Point | None:
        """None if a `where` rule excludes it."""
        scope, composed, settings = self._prepare(cell)
        for rule in self.sweep.rules:
            if not rule.evaluate(scope):
                self.excluded[rule.text] += 1
                return None
        return self._evaluate(cell, scope, composed, settings)

    def probe(self, cell: Cell) -> Point:
        """Return the point with each free key that it lacks at its first value, whatever the rules say."""
        for key in self.sweep.free:
            if all(setting.key != parse_key(key.name) for setting in cell):
                cell += self.sweep.chosen({key.name: self.first_value(self, key, cell)})
        return self._evaluate(cell, *self._prepare(cell))

    def first_trial(self, cell: Cell) -> Point | None:
        """Return the probe of a cell, or None if a rule that reads no free key excludes it."""
        point = self.probe(cell)
        free = [parse_key(key.name) for key in self.sweep.free]
        for rule in self.sweep.rules:
            scope = self.scope(point.cell)
            scope.reads = set()
            holds = rule.evaluate(scope)
            self.reads |= scope.reads
            if not holds and not any(overlaps(key, read) for key in free for read in scope.reads):
                self.excluded[rule.text] += 1
                return None
        return point

    def identity(self, cell: Cell) -> str:
        """Names a walk or a study: the id of this cell's run, with the seed left aside."""
        seeds = [setting for setting in self.sweep.settings(cell) if setting.key == ("seed",)]
        return self.probe((*cell, *(replace(seed, value=0, section=COMMAND_LINE) for seed in seeds[-1:]))).run.id

    def _evaluate(self, cell: Cell, scope: Scope, composed: Composed, settings: list[Setting]) -> Point:
        values = scope.all_values()
        sections = {name: values.pop(name, None) for name in SECTIONS}

        def origin(*key: Any) -> Origin:
            return origin_of(self.sweep, settings, composed.files, key)

        problems = Problems()
        if not self.locations:
            with problems.collect():
                self._read_shared(scope, sections, origin)
        with problems.collect():
            resources = self._read_resources(sections["resources"] or {}, origin)
        with problems.collect():
            trainer = self._read_trainer(sections["trainer"], values, origin)
            digests = self._digest_inputs(trainer, origin)
        problems.check()
        metric, params = self.sweep.spec.metric, _params(values, sections, scope.choices, cell)
        run = Run.model_construct(
            id=run_id(trainer, resources, digests),
            trainer=trainer,
            resources=resources,
            digests=digests,
            metric=metric and metric.name,
            flops=flops(params),
        )
        return Point(params, run, cell)

    def scope(self, cell: Cell) -> Scope:
        """Return the values of a cell, to evaluate expressions in."""
        scope, _, _ = self._prepare(cell)
        return scope

    def _prepare(self, cell: Cell) -> tuple[Scope, Composed, list[Setting]]:
        settings = self.sweep.settings(cell)
        computed = [setting for setting in settings if setting.group and isinstance(setting.value, LAZY)]
        if computed:  # a computed value may pick a file, so evaluate it first, without that file
            draft, _ = self._assemble(settings, check=False)
            picks = {setting: draft.value(setting.value) for setting in computed}
            settings = [
                replace(setting, value=picks[setting]) if isinstance(picks.get(setting), str) else setting
                for setting in settings
            ]
        return *self._assemble(settings, check=True), settings

    def _assemble(self, settings: list[Setting], check: bool) -> tuple[Scope, Composed]:
        conf = self.sweep.conf
        picks: dict[str, str] = {}
        layers: list[Setting] = []
        for setting in settings:
            if setting.group and not isinstance(setting.value, dict):  # it replaces an earlier pick or plain value
                picks.pop(setting.group, None)
                layers = [layer for layer in layers if layer.key != setting.key or isinstance(layer.value, dict)]
                if name := picked(setting, setting.value, conf):
                    picks[setting.group] = name
                    continue
            layers.append(setting)
        composed = conf.compose(tuple(Pick(group, name) for group, name in picks.items()))
        self.from_conf.update(composed.tree)
        tree = base = composed.tree
        problems = Problems()
        plain = {setting.key for setting in layers if is_plain(setting.value)}
        for setting in layers:
            key = _beside(setting.key, plain) if setting.added else setting.key
            if check and len(key) > 1:
                with problems.collect():
                    _check_parent(setting, key, tree)
            if check and (len(setting.key) > 1 or isinstance(setting.value, dict)):
                with problems.collect():
                    self._check_key(setting, base if setting.section != "params" else composed.tree, composed)
            tree = merge(tree, nest(key, setting.value))
            if setting.section == "params":
                base = tree
        problems.check()
        return Scope(tree, composed.choices, self.files, self.reads, conf.options), composed

    def _check_key(self, setting: Setting, base: dict[str, Any], composed: Composed) -> None:
        """A key that reaches into a mapping must be one of its keys, or be marked as new."""
        in_schema = setting.key[0] in SECTIONS and (
            setting.key[:2] != ("trainer", "args") or setting.section == "params"
        )
        if setting.added or in_schema or (setting.source.location, setting.key, id(composed)) in self._checked:
            return
        for name in flatten({setting.name: setting.value}):
            key = tuple(name.split("."))
            parent, rest = find(base, key)
            above = ".".join(key[: len(key) - len(rest)])
            if not rest or not above or not isinstance(parent, dict):
                continue
            strict = key[0] in composed.tree and key[0] != "trainer" and setting.section != "derive"
            if closest(rest[0], parent) or strict:
                hint = suggest(f"{above}.{rest[0]}", [f"{above}.{sibling}" for sibling in parent])
                raise setting.source.origin.error(f"{above} has no '{rest[0]}'{hint} (+{name} adds a new key)")
        self._checked.add((setting.source.location, setting.key, id(composed)))

    def _read_shared(self, scope: Scope, sections: dict[str, Any], origin: Any) -> None:
        locations = scope.locations()
        executor = map_text(to_template, sections["executor"] or {})
        kind = executor.get("kind", "local") if isinstance(executor, dict) else executor
        if kind not in list(EXECUTOR_SETTINGS):  # a list, as `kind` may be unhashable
            raise origin("executor", "kind").error(f"unknown kind {kind!r}{suggest(str(kind), EXECUTOR_SETTINGS)}")
        checked: Any = validate(EXECUTOR_SETTINGS[kind], _given(executor), lambda *key: origin("executor", *key))
        self.executor = checked
        self.locations = locations

    def _read_resources(self, resources: Any, origin: Any) -> Resources:
        text = repr(resources)
        if text not in self._resources:
            self._resources[text] = validate(Resources, _given(resources), lambda *key: origin("resources", *key))
        return self._resources[text]

    def _read_trainer(self, trainer: Any, params: dict[str, Any], origin: Any) -> Trainer:
        if not isinstance(trainer, dict):
            known = ", ".join(self.sweep.conf.options("trainer"))
            raise origin("trainer").error(f"is required: {{command: [python, train.py]}}, or one of {known}")
        trainer = _given(trainer)
        if "args" not in trainer:
            trainer["args"], self.passes_all = params, True
        if is_number(params.get("steps")) and params["steps"] > 0:
            trainer.setdefault("steps", params["steps"])
        trainer["args"] = merge_values({}, trainer["args"])
        checked = validate(Trainer, map_text(to_template, trainer), lambda *key: origin("trainer", *key))
        for name in checked.env:
            if SECRET_NAME.search(name):
                raise origin("trainer", "env", name).error(
                    "a secret would be stored; export it, and trainers inherit it"
                )
            if not name or "=" in name:
                raise origin("trainer", "env", name).error("is not the name of a variable")
        return checked

    def _digest_inputs(self, trainer: Trainer, origin: Any) -> list[str]:
        try:
            return [self.files.digest(path, self.locations) for path in trainer.inputs]
        except OSError as error:
            raise origin("trainer", "inputs").error(f"cannot read {error.filename}: {error.strerror}") from None


def _beside(key: Key, plain: set[Key]) -> Key:
    """Where `model` is set to a plain value, `+model.width` is a key of its own beside it."""
    depth = next((depth for depth in range(1, len(key)) if key[:depth] in plain), len(key))
    return (*key[: depth - 1], ".".join(key[depth - 1 :]))


def _check_parent(setting: Setting, key: Key, tree: dict[str, Any]) -> None:
    """Merging would drop a plain value that the key lies under."""
    parent, rest = find(tree, key)
    if rest and is_plain(parent) and not isinstance(parent, Missing):
        hint = "" if setting.added or key[0] in SECTIONS else f"; +{setting.name} adds a separate key"
        above = ".".join(key[: -len(rest)])
        raise setting.source.origin.error(f"cannot be set, since {above} is not written as a mapping{hint}")


def _given(mapping: Any) -> Any:
    """Null stands for a key that is left out."""
    return (
        {name: value for name, value in mapping.items() if value is not None} if isinstance(mapping, dict) else mapping
    )


def _params(values: dict[str, Any], sections: dict[str, Any], choices: dict[Key, str], cell: Cell) -> dict[str, Any]:
    varied = {setting.key for setting in cell if setting.key[0] in SECTIONS}
    params: dict[str, Any] = {
        ".".join(key): name for key, name in choices.items() if key[0] not in SECTIONS or key in varied
    }
    params.update(flatten(values))
    for key in varied - set(choices):
        params.update(flatten({".".join(key): find(sections, key)[0]}))
    return {name: map_text(to_display, value) for name, value in params.items() if value is not None}
