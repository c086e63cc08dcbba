"""`target.at`: the big runs to predict, from what the user wrote to what the law reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.answers import recipes
from sweep_tool.laws.answers.answers import Limits, hours_of, limits_of, tabulate
from sweep_tool.laws.answers.wording import in_bytes, readable
from sweep_tool.laws.model.kinds.shape import shape_of
from sweep_tool.laws.model.timing import GPU_KIND
from sweep_tool.laws.options import ARMS, split_names
from sweep_tool.laws.speed import GPUS
from sweep_tool.laws.table import compute
from sweep_tool.laws.table.groups import joint_label
from sweep_tool.planning.points import Point
from sweep_tool.roles import COUNT_KEYS, COUNTS, HYPERPARAMETERS, Role
from sweep_tool.spec.axes import SECTIONS, Cell, parse_key
from sweep_tool.spec.language.values import is_number, parse_counts
from sweep_tool.spec.sweep import COMMAND_LINE
from sweep_tool.spec.tree import LeafSource
from sweep_tool.target.candidates import Candidates
from sweep_tool.target.pool import Goal

_ROLES = {argument: role for role, argument in compute.ARGUMENT_OF_ROLE.items()}
_LARGEST = {"N": 1e15, "D": 1e18, "C": 1e35}
_SUIT_THE_SIZE = (*HYPERPARAMETERS, Role.STEPS)  # so a larger run is meant to have other values of these
_LIMITS = ("memory", "serve_tokens", "gpu_hours", "days", "loss", GPUS, GPU_KIND)


def read_goals(candidates: Candidates) -> list["WrittenGoal"]:
    """Return the entries of `at`. Raise SweepError if the law cannot place one, or `confirm` cannot train it."""
    sweep = candidates.sweep
    assert sweep.spec.target
    return [
        WrittenGoal(
            candidates, values, LeafSource(sweep.file, ("target", "at", index)), is_trained=sweep.spec.target.confirm
        )
        for index, values in enumerate(sweep.spec.target.at)
    ]


class WrittenGoal:
    """It may give the law's own inputs, limits, and any of the sweep's keys. Those are planned, to learn the size."""

    def __init__(
        self, candidates: Candidates, written: dict[str, Any], source: LeafSource, *, is_trained: bool = False
    ) -> None:
        self.candidates, self.plan, self.pool, self.source = candidates, candidates.plan, candidates.pool, source
        parameters = {*self.plan.varied, *self.plan.points[0].params}
        limits = {key: value for key, value in written.items() if key in _LIMITS and key not in parameters}
        with self._blamed():
            self.limits = _read_limits(limits, gpus=written.get(GPUS))
        self.written = {key: value for key, value in written.items() if key not in limits}
        counts = {
            *COUNT_KEYS,
            *self.plan.roles.counted,
            *self.plan.sweep.spec.roles.keys() & self.plan.roles.names(*COUNTS),
        }
        self.values = {key: parse_counts(value) if key in counts else value for key, value in self.written.items()}
        self.name = " ".join(f"{key}={self._shown(key, value)}" for key, value in written.items())
        self.grouping = split_names(self.pool.columns.get(ARMS))
        self._sizes = {column: role for role, column in self.pool.columns.items() if role in compute.SIZES} | _ROLES
        known = {*_ROLES, *_LIMITS, *parameters, *self.pool.variable_names}
        for key, value in self.values.items():
            origin = (source / key).origin
            if key not in known and not any(name.startswith(f"{key}.") for name in known):
                raise origin.error(f"is no parameter of this sweep{suggest(key, known)}")
            if key in _ROLES and not (is_number(value) and 0 < value <= _LARGEST[_ROLES[key]]):
                raise origin.error(f"must be one number above 0 and up to {readable(_LARGEST[_ROLES[key]])}, as in 7B")
            if isinstance(value, list | dict) and key in self.plan.varied:
                raise origin.error("takes one value; to predict several runs, list them under at")
        if is_trained:
            self._check_trainable()
        self.goals = self._goals()

    def _shown(self, key: str, value: Any) -> str:
        if key == "memory" and self.limits.memory and is_number(value):
            return in_bytes(self.limits.memory)
        if is_number(value) and float(f"{value:.3g}") == float(value):
            return readable(float(value))
        return str(value)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except SweepError as error:
            raise self.source.origin.error(str(error)) from None

    def _is_read(self, key: str) -> bool:
        return key in (*self._sizes, *self.grouping, *self.pool.variable_names)

    def _is_any_candidates(self, key: str) -> bool:
        return key in self.candidates.table and self.values[key] in set(self.candidates.table[key].map(_hashable))

    def _unread(self) -> Iterator[str]:
        """Yield the keys that it sets, that may change the loss, and that the law does not read."""
        for key in self.values:
            is_harmless = parse_key(key)[0] in SECTIONS or self.plan.roles.of(key) in (Role.SEED, Role.IGNORE)
            if not (is_harmless or self._is_read(key) or parse_key(key) in self.plan.sweep.labels):
                yield key

    def _is_ignored(self, key: str) -> bool:
        return not (isinstance(self.values[key], list | dict) or self._is_any_candidates(key) or self._moves_it(key))

    def faults(self) -> Iterator[str]:
        """Name each value that no candidate has. The law would pass off the candidates' loss as that value's."""
        for key in self._unread():
            if self._is_ignored(key) and self.plan.roles.of(key) not in _SUIT_THE_SIZE:
                yield (
                    f"{(self.source / key).origin}: the law would ignore it; give the grid several values of {key}, "
                    f"and fit a law that reads them, or if it cannot change the loss, write roles: {{{key}: ignore}}"
                )

    def warnings(self) -> Iterator[str]:
        """Name the hyperparameters that the entry sets, although the prediction cannot allow for them."""
        at_best = [*self.candidates.pooled_axes(self.pool), *(key.name for key in self.plan.sweep.free)]
        for key in self._unread():
            value = self.values[key]
            if key in at_best:
                yield f"the target sets {key}={value}, but is predicted at the best {key}; name it under fit.variables"
            elif self._is_ignored(key) and self.plan.roles.of(key) in _SUIT_THE_SIZE:
                yield (
                    f"the target sets {key}={value}, which no candidate has and the law ignores, so the prediction "
                    f"does not allow for it; to learn its effect, vary {key} in the grid"
                )

    def _moves_it(self, key: str) -> bool:
        """Say whether a key changes any of the law's inputs, as `model` changes the size."""
        without = {name: value for name, value in self.written.items() if name != key}
        params = [self.point(self.written).params, self.point(without).params]
        return len(self.pool.inputs_of(pd.DataFrame(params)).drop_duplicates()) > 1

    def _goals(self) -> list[Goal]:
        """Return one goal, or one for each precision or arm if that is neither given nor chosen."""
        law = self.pool.law
        with self._blamed():
            given = self._as_written()
        has_both_sizes = {"N", "D"} <= given.keys()
        shape = shape_of(law)
        has_shape = shape and not shape.lacks(given)
        if has_shape or self._lacking(given) or not (has_both_sizes or all(map(self._is_read, self.values))):
            given = self._planned() | given
        if law.cost.flops is None and not self.limits.serve_tokens:
            given |= compute.third_size(given)
        if lacking := self._lacking(given):
            axes = ", ".join(self.open_axes) or " and ".join(lacking)
            raise self.source.origin.error(
                f"does not say how large the run is; give n_params and tokens, or flops, or also set {axes}"
            )
        goal = Goal(given, self.limits, self.name, self._is_on_ladder)
        goals = [goal]
        if law.arms in law.held(has_memory=bool(self.limits.memory)) and law.arms and law.arms.key not in given:
            key, levels, column = law.arms.key, law.arms.levels, self.pool.columns[ARMS]
            names = [f"{self.name} {column}={level}" for level in levels] if len(levels) > 1 else [self.name]
            goals = [
                replace(goal, given=given | {key: level}, name=name) for level, name in zip(levels, names, strict=True)
            ]
        with self._blamed():
            for goal in goals:
                self._check(goal)
        return goals

    def _check(self, goal: Goal) -> None:
        self.pool.check_placeable(goal)
        for role, largest in _LARGEST.items():
            if goal.given.get(role, 0) > largest:
                raise SweepError(
                    f"its {compute.ARGUMENT_OF_ROLE[role]} would be above the limit of {readable(largest)}"
                )
        law = self.pool.law
        if goal.is_open(law) and not (self.pool.has_reported_sizes or (self._is_on_ladder and "D" not in law.sizes)):
            question = goal.question_for(law)
            if goal.limits.sets_the_budget and ("C" in question or {"N", "D"} <= question.keys()):
                raise SweepError("the run's FLOPs are fixed already, so leave out its hours or its loss")
            budget = {"C": 1.0} if goal.limits.sets_the_budget else {}
            recipes.check(law, question | law.implied(question) | budget, goal.limits)

    @property
    def _is_on_ladder(self) -> bool:
        """Whether the sweep has no key that sets the tokens apart from the shape."""
        shape = shape_of(self.pool.law)
        if shape is None or self.pool.columns.get("D") in self.plan.varied:
            return False
        return "D" not in self.pool.law.sizes or shape.tokens is not None

    @property
    def settable(self) -> dict[str, Any]:
        """What it gives, without the sizes that the shape of its recipe will set."""
        if shape_of(self.pool.law) is None:
            return self.written
        follow = {"N", *(["D", "C"] if self._is_on_ladder else [])}
        return {
            key: value
            for key, value in self.written.items()
            if key in self.plan.varied or self._sizes.get(key) not in follow
        }

    def _as_written(self) -> dict[str, Any]:
        names = self.pool.variable_names
        asked = {key: value for key, value in self.values.items() if key in names}
        asked |= {
            compute.ARGUMENT_OF_ROLE[self._sizes[key]]: self.values[key] for key in self.values if key in self._sizes
        }
        given = self.pool.by_key(asked)
        if self.pool.law.arms and self.values.keys() >= set(self.grouping):
            given[self.pool.law.arms.key] = joint_label(self.values[name] for name in self.grouping)
        return given

    def _lacking(self, given: dict[str, Any]) -> list[str]:
        """List the inputs that are neither given nor for the law to choose."""
        law = self.pool.law
        sizes = {
            *given,
            *law.implied(given),
            *(["D"] if self._is_on_ladder else []),
            *law.cost.sizes_that_follow(given),
            *(["N"] if self.limits.memory else []),
        }
        has_budget = "C" in given or self.limits.sets_the_budget
        lacking = [] if has_budget else [compute.ARGUMENT_OF_ROLE[role] for role in law.sizes if role not in sizes]
        if not law.has_choices:
            lacking += [name for each in law.other_inputs if each is not law.arms for name in each.lacks(given)]
        return lacking

    def own_settings(self, values: dict[str, Any]) -> dict[str, Any]:
        """Leave out what only the law reads, such as `flops`."""
        parameters = {*self.plan.varied, *self.plan.points[0].params}
        return {key: value for key, value in values.items() if key in parameters or not self._is_read(key)}

    @property
    def unchosen_axes(self) -> list[str]:
        """The axes that it leaves open, and the keys that a strategy chooses for each point."""
        return [*self.open_axes, *(key.name.lstrip("+") for key in self.plan.sweep.free)]

    def point(self, values: dict[str, Any], rest: Cell | None = None) -> Point:
        """Plan a point with these values. Its other axes are as in `rest`, or else as in the first candidate."""
        own = self.own_settings(values)
        reader = self.plan.sweep.reader()
        settings = tuple(reader.setting(key, value, self.source / key, COMMAND_LINE) for key, value in own.items())
        named = {setting.key for setting in settings}
        rest = self.candidates.all[0].cells[0] if rest is None else rest
        return self.plan.planner.probe(tuple(each for each in rest if each.key not in named) + settings)

    @cached_property
    def _other_cells(self) -> dict[str, Cell]:
        """For each axis that the entry leaves out, the first candidate in which it differs from the very first."""
        first = {setting.name: setting.value for setting in self.candidates.all[0].cells[0]}
        named = set(map(parse_key, self.values))
        free = {key.name.lstrip("+") for key in self.plan.sweep.free}
        wanted = {name for name in self.plan.varied if parse_key(name) not in named} - {
            *self.plan.roles.names(Role.SEED),
            *free,
        }
        found: dict[str, Cell] = {}
        for cell in (cell for candidate in self.candidates.all for cell in candidate.cells):
            for setting in cell:
                if setting.name in wanted and (setting.name not in first or first[setting.name] != setting.value):
                    wanted.remove(setting.name)
                    found[setting.name] = cell
            if not wanted:
                break
        return {name: found[name] for name in self.plan.varied if name in found}

    @property
    def open_axes(self) -> list[str]:
        """The axes that it leaves out, and that no recipe chooses."""
        chosen = list(self.pool.variable_names) if self.pool.law.has_choices else []
        if self.pool.law.arms not in self.pool.law.held(has_memory=bool(self.limits.memory)):
            chosen += self.grouping
        return [name for name in self._other_cells if name not in chosen]

    def _planned(self) -> dict[str, Any]:
        """Return the law's inputs that the entry settles, however its other axes are set."""
        points = [self.point(self.written, rest) for rest in (None, *self._other_cells.values())]
        with self._blamed():
            rows = self.pool.inputs_of(pd.DataFrame([point.params for point in points]))
        settled = {str(key): values.iloc[0] for key, values in rows.items() if values.nunique() == 1}
        if self.pool.has_reported_sizes:
            settled.pop("N", None)
        return {key: value for key, value in settled.items() if self.pool.name_of(key) not in self._other_cells}

    def lowest_values(self, goal: Goal) -> dict[str, Any]:
        """Return a value for each axis that the goal leaves to its recipe, whatever the order of the file's lists."""
        names = [self.pool.name_of(key) for key in self.pool.keys if key not in (*goal.given, *compute.SIZES)]
        table = self.candidates.table
        names = [name for name in names if name in self.plan.varied and name not in self.values]
        first = table.sort_values(names, kind="stable").index[0] if names else 0
        return {name: self.candidates.points[first].params[name] for name in names}

    def _check_trainable(self) -> None:
        if self.open_axes:
            raise self.source.origin.error(
                f"confirm trains this run, so it must also set {', '.join(self.open_axes)}; to train a recipe whose "
                "size is chosen, write its sweep file with `sweep fit -o big.yaml`"
            )
        derived = {setting.key for setting in self.plan.sweep.fixed if setting.section == "derive"}
        for key in self.settable:
            if parse_key(key) in derived:
                raise (self.source / key).origin.error(
                    "is derived, so setting it would mislabel the run that confirm trains; set what it follows from"
                )


def _read_limits(written: dict[str, Any], gpus: Any) -> Limits:
    if len(written.keys() & {"gpu_hours", "days", "loss"}) > 1:
        raise SweepError("give only one of gpu_hours, days and loss")
    amounts = (
        tabulate({"days": written.get("days"), GPUS: gpus}).to_dict("records")[0] if gpus or "days" in written else {}
    )
    hours = hours_of(amounts["days"], amounts.get(GPUS)) if "days" in amounts else written.get("gpu_hours")
    limits = limits_of(written.get("memory"), written.get("serve_tokens"), gpu_hours=hours, loss=written.get("loss"))
    return replace(limits, setup={name: written[name] for name in (GPUS, GPU_KIND) if name in written})


def _hashable(value: Any) -> Any:
    return repr(value) if isinstance(value, list | dict) else value
