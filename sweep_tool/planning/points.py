"""One point: its values evaluated, validated and turned into a run."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from sweep_tool.errors import Origin, Problems, SweepError, suggest
from sweep_tool.names import flatten
from sweep_tool.planning.assembly import Assembler, Assembly
from sweep_tool.planning.config_file import check_keys, split_args, values_in
from sweep_tool.planning.files import MAX_READ, Files
from sweep_tool.planning.key_roles import roles_of_points
from sweep_tool.planning.parent import parent_in, without_inherited_cost
from sweep_tool.planning.run import Run, run_id
from sweep_tool.planning.scope import Scope
from sweep_tool.roles import Role, Roles, role_named
from sweep_tool.spec.axes import SECTIONS, Cell, parse_key
from sweep_tool.spec.conf import THEIR_TRAINER
from sweep_tool.spec.language.values import Key, fill, map_text, merge_values, to_display, to_template
from sweep_tool.spec.project import may_use_hydra
from sweep_tool.spec.schema.executor import EXECUTOR_SETTINGS, ExecutorSettings, Local, Resources
from sweep_tool.spec.schema.fields import validate
from sweep_tool.spec.schema.trainer import Trainer
from sweep_tool.spec.secrets import SECRET_NAME
from sweep_tool.spec.strategy_sections import PARENT, FreeKey
from sweep_tool.spec.sweep import COMMAND_LINE, Sweep
from sweep_tool.spec.tree import find, merge, overlaps
from sweep_tool.suffixes import parse_count
from sweep_tool.text import read_text


@dataclass(frozen=True, slots=True)
class Point:
    params: dict[str, Any]  # dotted keys; a key that picks from conf/ holds the file's name
    run: Run
    cell: Cell  # the settings that set it apart from the other points


# Gives a value at which a free key can be checked before its strategy has chosen any. The cell has the outer free keys.
FirstValue = Callable[["Planner", FreeKey, Cell], Any]


class Planner:
    """Turns the cells of a sweep into points, and gathers what the checks of the whole sweep need."""

    def __init__(self, sweep: Sweep, first_value: FirstValue, files: Files) -> None:
        self.sweep = sweep
        self.first_value = first_value
        self.files = files
        self.reads: set[Key] = set()  # the keys that any reference or expression has asked for
        self.excluded: Counter[str] = Counter()  # points, by the rule that they broke
        self.passes_all = False  # whether some trainer receives every parameter
        # These two are the same at every point, and are read at the first.
        self.executor: ExecutorSettings = Local()
        self.locations: dict[str, str] = {}
        self.assembler = Assembler(sweep, self.files, self.reads)
        self.roles: Roles | None = None  # of the first point's keys, until the plan has those of all
        self._may_use_hydra = cache(lambda words: may_use_hydra([fill(w, self.locations) for w in words], sweep.root))
        self._config_values = cache(lambda name: values_in(name, read_text(files.root / name, MAX_READ, name)))
        self._resources: dict[str, Resources] = {}  # validated, by the repr of what was written

    def point(self, cell: Cell) -> Point | None:
        """Return a cell's point, or None if a `where` rule excludes it."""
        assembly = self.assembler.assemble(cell)
        for rule in self.sweep.rules:
            if not rule.evaluate(assembly.scope):
                self.excluded[rule.text] += 1
                return None
        return self._evaluate(cell, assembly)

    def probe(self, cell: Cell) -> Point:
        """Return the point with each free key that it lacks at its first value, whatever the rules say."""
        for key in self.sweep.free:
            if all(setting.key != parse_key(key.name) for setting in cell):
                cell += self.sweep.chosen(key.section, {key.name: self.first_value(self, key, cell)})
        return self._evaluate(cell, self.assembler.assemble(cell))

    def first_trial(self, cell: Cell) -> Point | None:
        """Return the probe of a cell, or None if a rule that reads no free key excludes it."""
        point = self.probe(cell)
        free = self.unsettled_keys(cell)
        for rule in self.sweep.rules:
            scope = self.scope(point.cell)
            scope.reads = set()  # to see what this rule alone reads
            holds = rule.evaluate(scope)
            self.reads |= scope.reads
            if not holds and not any(overlaps(key, read) for key in free for read in scope.reads):
                self.excluded[rule.text] += 1
                return None
        return point

    def unsettled_keys(self, cell: Cell) -> list[Key]:
        """Return the keys whose values a strategy chooses, be it this sweep's or an ancestor's."""
        keys = [parse_key(key.name) for key in self.sweep.free]
        if (parent := parent_in(cell)) and parent.unsettled:
            keys += [(PARENT,), *((name,) for name in parent.unsettled)]
        return keys

    def identity(self, cell: Cell) -> str:
        """Return the id that a cell's run would have at seed 0. It names the walk or study of all its seeds."""
        seeds = {each.key: each for each in self.sweep.settings(cell) if each.key in self.sweep.seed_keys}
        for seed in seeds.values():
            cell = (*cell, replace(seed, value=0, section=COMMAND_LINE))  # the section that overrides all others
        return self.probe(cell).run.id

    def scope(self, cell: Cell) -> Scope:
        """Return the values of a cell, to evaluate expressions in."""
        return self.assembler.assemble(cell).scope

    def _evaluate(self, cell: Cell, assembly: Assembly) -> Point:
        values = assembly.scope.all_values()
        sections = {name: values.pop(name, None) for name in SECTIONS}
        own = values
        if parent := parent_in(cell):
            del values[PARENT]
            if not self.sweep.repeats_its_parent:
                own = {name: value for name, value in values.items() if name not in assembly.inherited}
        params = _params(values, sections, assembly.scope.choices, cell)
        roles = self.roles = self.roles or roles_of_points(self.sweep, [params], _roles_of_trainer(sections["trainer"]))
        counts = _counts_in(params, roles)
        params |= counts
        spent = params if own is values else without_inherited_cost(params, assembly.inherited, roles)

        problems = Problems()
        if not self.locations:
            with problems.collect():
                locations = assembly.scope.locations()
                self.executor = _read_executor(sections["executor"] or {}, assembly)
                self.locations = locations
        with problems.collect():
            resources = self._read_resources(sections["resources"] or {}, assembly)
        with problems.collect():
            trainer = self._read_trainer(sections["trainer"], own, roles.amount(Role.STEPS, spent), assembly)
            digests = self._digest_inputs(trainer, assembly)
        problems.check()
        metric = self.sweep.spec.metric
        flops = self._flops(spent, roles)
        if parent:
            params |= parent.columns(assembly.inherited)
        run = Run.model_construct(  # its parts are validated already
            id=run_id(trainer, resources, digests),
            trainer=trainer,
            resources=resources,
            digests=digests,
            metric=metric.name if metric else None,
            flops=flops,
            needs=parent.folders_read_by(trainer) if parent else [],
            picked=_picked(params, assembly.scope.choices, trainer, self.sweep.labels),
            counts={name: count for name, count in counts.items() if name in flatten(trainer.args or {})},
        )
        return Point(params, run, cell)

    def _flops(self, params: dict[str, Any], roles: Roles) -> float | None:
        """Count by `fit.cost` if the sweep has one, so that its budget and its recipes agree."""
        fit = self.sweep.spec.fit
        if fit and fit.cost and roles.name(Role.FLOPS) not in params:
            from sweep_tool.laws.model.cost import flops_of_parameters

            return flops_of_parameters(fit.cost, params, roles) or roles.flops(params)
        return roles.flops(params)

    def _read_resources(self, written: Any, assembly: Assembly) -> Resources:
        text = repr(written)
        if text not in self._resources:
            self._resources[text] = validate(Resources, _without_nulls(written), partial(assembly.origin, "resources"))
        return self._resources[text]

    def _read_trainer(self, written: Any, params: dict[str, Any], steps: float | None, assembly: Assembly) -> Trainer:
        """Validate the trainer. Its args and its steps, if left out, come from the point's parameters."""
        origin = partial(assembly.origin, "trainer")
        if not isinstance(written, dict):
            known = ", ".join(self.sweep.conf.options("trainer"))
            raise origin().error(f"is required: {{command: [python, train.py]}}, or one of {known}")
        fields = _without_nulls(written)
        if "args" not in fields:
            fields["args"] = _without(params, self.sweep.labels)
            self.passes_all = True
            if assembly.composed.has_own_trainer:
                fields["args"] = {
                    "trainer" if name == THEIR_TRAINER else name: each for name, each in fields["args"].items()
                }
        if steps:
            fields.setdefault("steps", steps)
        if not self.sweep.is_from_wandb:  # whose agent keeps them as they are
            fields["args"] = merge_values({}, fields["args"])  # nests their dotted keys
        if (metric := self.sweep.spec.metric) and metric.summary and isinstance(fields.get("metrics", {}), dict):
            fields["metrics"] = merge(fields.get("metrics", {}), {"summary": {metric.name: metric.summary}})
        trainer = validate(Trainer, map_text(to_template, fields), origin)
        for name in trainer.env:
            if SECRET_NAME.search(name):
                raise origin("env", name).error("a secret would be stored; export it, and trainers inherit it")
            if not name or "=" in name:
                raise origin("env", name).error("is not the name of a variable")
        if trainer.config:
            return self._with_config(trainer, trainer.config, origin("config"))
        return self._with_quoting(trainer)

    def _with_config(self, trainer: Trainer, config: str, origin: Origin) -> Trainer:
        """Check the args against the trainer's settings file, which is one of its inputs."""
        if "${run.config}" not in repr([trainer.command, trainer.args, trainer.env]):
            raise origin.error("the trainer would never get the copy; put ${run.config} in its command")
        changes, _ = split_args(trainer.args or {})
        try:
            check_keys(config, self._config_values(fill(config, self.locations)), changes)
        except SweepError as error:
            raise origin.error(str(error)) from None
        return trainer.model_copy(update={"inputs": list(dict.fromkeys([*trainer.inputs, config]))})

    def _with_quoting(self, trainer: Trainer) -> Trainer:
        """Decide whether `key=value` is read by Hydra. Other programs take that style too, and keep the quotes."""
        flags = trainer.flags
        if flags.quote is not None or flags.like_wandb or flags.style.lstrip("+") != "key=value":
            return trainer
        quote = flags.style.startswith("+") or self._may_use_hydra(tuple(trainer.command))
        return trainer.model_copy(update={"flags": flags.model_copy(update={"quote": quote})})

    def _digest_inputs(self, trainer: Trainer, assembly: Assembly) -> list[str]:
        try:
            return [self.files.digest(path, self.locations) for path in trainer.inputs]
        except OSError as error:
            origin = assembly.origin("trainer", "inputs")
            raise origin.error(f"cannot read {error.filename}: {error.strerror}") from None


def _roles_of_trainer(written: Any) -> dict[str, Role]:
    """A fault in them is reported when the whole trainer is validated."""
    with suppress(AttributeError, ValueError):
        return {name: role_named(role) for name, role in flatten(written.get("roles") or {}).items()}
    return {}


def _counts_in(params: dict[str, Any], roles: Roles) -> dict[str, float]:
    """Read `250M` under a key that counts tokens, steps or FLOPs. Under a size, such text may well name a model."""
    texts = ((name, params.get(name)) for name in roles.counted)
    return {name: count for name, text in texts if isinstance(text, str) and (count := parse_count(text))}


def _picked(params: dict[str, Any], choices: dict[Key, str], trainer: Trainer, labels: set[Key]) -> dict[str, Any]:
    """A trainer that is given a file's name may read the file for itself, so the run's id does not cover its values."""
    picks = {".".join(key): name for key, name in choices.items() if key[0] not in SECTIONS and key not in labels}
    given = repr([trainer.command, trainer.args, trainer.env]) if picks else ""
    return {
        key: value
        for group, name in picks.items()
        if name in given and re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", given)
        for key, value in params.items()
        if key.startswith(f"{group}.")
    }


def _read_executor(written: Any, assembly: Assembly) -> ExecutorSettings:
    origin = partial(assembly.origin, "executor")
    executor = map_text(to_template, written)
    kind = executor.get("kind", "local") if isinstance(executor, dict) else executor
    if not isinstance(kind, str) or kind not in EXECUTOR_SETTINGS:
        raise origin("kind").error(f"unknown kind {kind!r}{suggest(str(kind), EXECUTOR_SETTINGS)}")
    checked: Any = validate(EXECUTOR_SETTINGS[kind], _without_nulls(executor), origin)
    return checked


def _without(values: dict[str, Any], keys: set[Key]) -> dict[str, Any]:
    """Leave out some keys of nested mappings."""
    if not keys:
        return values
    kept = {name: value for name, value in values.items() if (name,) not in keys}
    for name, value in kept.items():
        if isinstance(value, dict):
            kept[name] = _without(value, {key[1:] for key in keys if key[0] == name})
    return kept


def _without_nulls(written: Any) -> Any:
    """Leave out the null keys of a mapping. Anything else is left for validation to refuse."""
    if not isinstance(written, dict):
        return written
    return {name: value for name, value in written.items() if value is not None}


def _params(values: dict[str, Any], sections: dict[str, Any], choices: dict[Key, str], cell: Cell) -> dict[str, Any]:
    """Return a point's columns: its picks from conf/, its values, and the keys of its sections that vary."""
    varied = {setting.key for setting in cell if setting.key[0] in SECTIONS}
    params: dict[str, Any] = {
        ".".join(key): name for key, name in choices.items() if key[0] not in SECTIONS or key in varied
    }
    params.update(flatten(values))
    for key in varied - set(choices):
        params.update(flatten({".".join(key): find(sections, key).value}))
    return {name: map_text(to_display, value) for name, value in params.items() if value is not None}
