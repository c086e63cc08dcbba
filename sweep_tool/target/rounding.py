"""From a recipe to settings that a trainer can take, such as a batch size that is a power of two.

After each value is rounded, the rest are chosen again. So the settings are the best recipe that has those round values.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.wording import readable
from sweep_tool.laws.model.edge import MOST_RISK
from sweep_tool.laws.model.inputs import Input, Labelled
from sweep_tool.laws.model.kinds.shape import Shape, shape_of
from sweep_tool.laws.model.kinds.variable import Variable
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.spec.axes import parse_key
from sweep_tool.spec.language.values import is_number, rounded
from sweep_tool.target.forecasts import recipe_of
from sweep_tool.target.goals import WrittenGoal
from sweep_tool.target.pool import Goal, rows_of
from sweep_tool.target.rules import broken_rules

_FAR = 1.5  # a size that differs from the best by this factor deserves a warning
_NEARBY = 8  # values of an axis
_TRIES = np.geomspace(1e-2, 1e5, 281)  # multiples of an axis's largest value, in the search for a size


@dataclass(frozen=True)
class Settled:
    values: dict[str, Any]  # for the sweep's keys, beyond those that the goal's entry sets
    goal: Goal  # with nothing left open
    before_rounding: dict[str, Any]  # the recipe, with its ranges
    warnings: list[str]

    @property
    def row(self) -> pd.DataFrame:
        return pd.DataFrame([self.goal.given])


def settle(entry: WrittenGoal, goal: Goal, fitted: FittedLaw) -> Settled:
    """Raise SweepError if the sweep has no key by which to set something that the recipe chooses."""
    settler = _Settler(entry, goal, fitted)
    variables = sorted(fitted.law.other_inputs, key=_turn_of)
    for variable in variables:
        if variable.lacks(settler.goal.given) and _turn_of(variable) == 0:
            settler.set_variable(variable)
    for role in fitted.law.sizes:
        is_unset = role not in settler.goal.given or entry.pool.columns.get(role) in entry.open_axes
        if is_unset and role != "C" and not settler.follows_from_shape(role):
            settler.set_size(role)
    for variable in variables:
        if variable.lacks(settler.goal.given):
            settler.set_variable(variable)
    return Settled(
        settler.values,
        Goal(settler.last_run(), Limits(setup=goal.limits.setup), goal.name),
        recipe_of(goal, fitted),
        settler.warnings,
    )


def _turn_of(variable: Input) -> int:
    return variable.turn if isinstance(variable, Variable) else 0


class _Settler:
    def __init__(self, entry: WrittenGoal, goal: Goal, fitted: FittedLaw) -> None:
        self.entry, self.goal, self.fitted = entry, goal, fitted
        self.pool, self.table, self.plan = entry.pool, entry.candidates.table, entry.plan
        self.values: dict[str, Any] = {}
        self.warnings: list[str] = []

    def best(self) -> dict[str, Any]:
        (run,) = rows_of([self.goal], self.fitted).to_dict("records")
        return {str(key): value for key, value in run.items() if key != "loss"}  # our own name

    def last_run(self) -> dict[str, Any]:
        """Return the best run. A size that is only assumed is left for the law to work out again."""
        assumed = set(self.fitted.law.sizes) - set(self.fitted.known_sizes)
        return {key: value for key, value in self.best().items() if not (assumed and key in ("N", "C"))}

    def follows_from_shape(self, role: str) -> bool:
        return shape_of(self.fitted.law) is not None and (role == "N" or self.goal.is_on_ladder)

    def _fix(self, given: dict[str, Any]) -> None:
        self.goal = self.goal.with_values(given)

    def set_variable(self, variable: Input) -> None:
        run = self.best()
        if isinstance(variable, Labelled):
            names = self.entry.grouping if variable is self.fitted.law.arms else [variable.name]
            ranked = dict.fromkeys(str(option.run[variable.key]) for option in self.goal.options(self.fitted))
            by_level = {level: self.entry.candidates.values_at(variable.key, level, names) for level in ranked}
            level = next((each for each in ranked if not self.rules_broken_by(by_level[each])), run[variable.key])
            self._set(by_level[level])
            self._fix({variable.key: level})
            return
        numbers = {name: values.item() for name, values in variable.numbers(pd.DataFrame([run])).items()}
        best = {name: numbers[name] for name in variable.lacks(self.goal.given)}
        if isinstance(variable, Shape):
            options = self._shapes(variable, run)
        else:
            options = variable.rounded(best, self.table) if isinstance(variable, Variable) else [best]
        self._set(options[0])  # which refuses a key that the sweep cannot set

        def goal_with(values: dict[str, float]) -> Goal:
            given = {variable.keys[name]: float(value) for name, value in values.items()}
            return self._with_shape(values, given) if isinstance(variable, Shape) else self.goal.with_values(given)

        allowed = (each for each in options if self._is_allowed(goal_with(each), variable))
        first = next(allowed, options[0]) if len(options) > 1 else options[0]
        values = next((each for each in chain([first], allowed) if not self.rules_broken_by(each)), first)
        self._set(values)
        self.goal = goal_with(values)

    def _is_allowed(self, goal: Goal, variable: Input) -> bool:
        """Say whether a goal keeps to its limits, and whether the rate that it has just been given is safe."""
        edge = self.fitted.law.edge
        if self._loss_of(goal) == math.inf:
            return False
        return not (edge and variable.key == edge.rate and edge.risk(rows_of([goal], self.fitted)).item() > MOST_RISK)

    def rules_broken_by(self, values: dict[str, Any]) -> list[str]:
        """List the rules that read one of these values, and nothing that is still open."""
        if not self.plan.sweep.rules:
            return []
        chosen = self.entry.settable | self.values | values
        still_open = set(self.plan.varied) - chosen.keys()
        broken = broken_rules(self.plan, self.entry.point(chosen).cell)
        return [text for text, names in broken if values.keys() & names and not still_open.intersection(names)]

    def _shapes(self, shape: Shape, run: dict[str, Any]) -> list[dict[str, Any]]:
        """List the recipe's shape, and then those around it, the nearest first."""
        names = shape.lacks(self.goal.given)
        steps = np.array([step for name, step in zip(shape.keys, shape.steps, strict=True) if name in names])
        sides = [run[shape.keys[name]] for name in names] + steps * np.array(
            list(product(range(-8, 9), repeat=len(names)))
        )
        shapes = pd.DataFrame(sides[(sides > 0).all(axis=1)].round().astype(int), columns=names)
        moves = np.log(shapes / [run[shape.keys[name]] for name in names]).abs().sum(axis=1)
        sizes = shape.size(run | {shape.keys[name]: shapes[name] for name in names})
        order = (moves + 2 * np.abs(np.log(sizes / shape.size(run)))).argsort(kind="stable")
        return [{str(name): side for name, side in each.items()} for each in shapes.iloc[order].to_dict("records")]

    def _with_shape(self, values: dict[str, Any], sides: dict[str, float]) -> Goal:
        """The size is now the one that the sweep works out for this shape, or else the one that the law does."""
        follow = {"N", *(["D", "C"] if self.goal.is_on_ladder else ["C"] if "D" in self.goal.given else [])}
        given = {key: value for key, value in self.goal.given.items() if key not in follow} | sides
        if not self.pool.has_reported_sizes:
            given |= {role: self._size_with(role, values) for role in self.pool.law.sizes if role in follow}
        limits = (
            replace(self.goal.limits, gpu_hours=None, loss=None) if {"N", "D"} <= given.keys() else self.goal.limits
        )
        return replace(self.goal, given=given, limits=limits)

    def _set(self, values: dict[str, Any]) -> None:
        for name in values:
            if name not in self.plan.varied:
                raise SweepError(f"the recipe chooses {name}, which follows from other keys; give one of those a value")
        self.values |= values

    def _loss_of(self, goal: Goal) -> float:
        """Return the lowest loss that a goal allows, or infinity if it breaks a limit."""
        try:
            return float(goal.options(self.fitted)[0].run["loss"])
        except SweepError:
            return math.inf

    def set_size(self, role: str) -> None:
        """Find the value of the one axis that sets N or D. It is the best that the limits and the budget allow."""
        key, wanted = self._axis_of(role), self.best()[role]
        sizes = dict(self._sizes_along(key, role, wanted))
        below = [value for value, size in sizes.items() if size <= wanted * (1 + 1e-9)]
        above = [value for value in sizes if value not in below]
        near = self._first_obedient(key, sorted(below, key=sizes.__getitem__, reverse=True))
        near += self._first_obedient(key, sorted(above, key=sizes.__getitem__)) if role == "N" or not below else []
        losses = {value: self._loss_of(self._with_size(role, sizes[value])) for value in near}
        if min(losses.values(), default=math.inf) == math.inf:
            raise SweepError(f"no {key} gives {readable(wanted)} {ARGUMENT_OF_ROLE[role]} or fewer; give it a value")
        value = min(losses, key=losses.__getitem__)
        if not 1 / _FAR < sizes[value] / wanted < _FAR:
            self.warnings.append(
                f"the best {ARGUMENT_OF_ROLE[role]} is {readable(wanted)}, but the nearest {key} is {value}, with "
                f"{readable(sizes[value])}; the rest of the recipe suits that one"
            )
        self.values[key] = value
        self.goal = self._with_size(role, sizes[value])

    def _first_obedient(self, key: str, values: list[Any]) -> list[Any]:
        """Return the first value, or one just after it if only that obeys the rules."""
        return [*(value for value in values[:_NEARBY] if not self.rules_broken_by({key: value})), *values][:1]

    def _with_size(self, role: str, size: float) -> Goal:
        given = self.goal.given | {role: size}
        if set(self.fitted.law.cost.sizes_read) <= given.keys():  # which leaves the budget nothing to decide
            given.pop("C", None)
            return Goal(given, replace(self.goal.limits, serve_tokens=None, gpu_hours=None, loss=None))
        return replace(self.goal, given=given)

    def _size_with(self, role: str, values: dict[str, Any]) -> float:
        params = self.entry.point(self.entry.settable | self.values | values).params
        name = self.pool.columns[role]
        return float(params[name] if name in params else self.pool.inputs_of(pd.DataFrame([params]))[role].item())

    def _axis_of(self, role: str) -> str:
        keys = []
        for key in self.entry.open_axes:
            if key not in self.values and key in self.table:
                one, other = self.table[key].drop_duplicates().head(2).tolist()
                if self._size_with(role, {key: one}) != self._size_with(role, {key: other}):
                    keys.append(key)
        if len(keys) != 1:
            names = f"{' and '.join(keys)} together set" if keys else "no axis sets"
            raise SweepError(
                f"{names} {ARGUMENT_OF_ROLE[role]}, so sweep cannot tell how to make it "
                f"{readable(self.best()[role])}; fix the run's size with the sweep's own keys, as in --given model=7B"
            )
        return keys[0]

    def _sizes_along(self, key: str, role: str, wanted: float) -> Iterator[tuple[Any, float]]:
        """Yield values that the axis might take, each with the size that it gives."""
        conf, tried = self.plan.sweep.conf, self.table[key].drop_duplicates().tolist()
        values: list[Any] = tried
        if key == self.pool.columns[role]:
            unit = 10 ** (math.floor(math.log10(wanted)) - 2)
            values = [rounded(math.floor(wanted / unit + 1e-6) * unit, 3)]
        elif conf.is_group(folder := "/".join(parse_key(key))) and not all(map(is_number, tried)):
            values = conf.options(folder)
        elif all(isinstance(each, int) for each in tried):
            step = math.gcd(*tried)
            values = sorted({step * max(1, round(max(tried) * factor / step)) for factor in _TRIES})
        elif all(map(is_number, tried)):
            values = [rounded(max(tried) * factor, 3) for factor in _TRIES]
        for value in values:
            try:
                yield value, self._size_with(role, {key: value})
            except SweepError:  # such as a file of conf/ that lacks what the sweep needs
                continue
