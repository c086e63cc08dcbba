"""From a recipe to settings that a trainer can take, such as a batch size that is a power of two.

After each value is rounded, the rest are chosen again. So the settings are the best recipe that has those round values.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.choose.prediction import Forecast
from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.wording import readable
from sweep_tool.laws.model.inputs import Input, Labelled
from sweep_tool.laws.model.kinds.variable import Variable
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.spec.axes import Cell, parse_key
from sweep_tool.spec.language.values import is_number, rounded
from sweep_tool.store.files import encode
from sweep_tool.target.forecasts import forecasts_of, recipe_of
from sweep_tool.target.goals import WrittenGoal
from sweep_tool.target.pool import Goal, rows_of

_FAR = 1.5  # a size that differs from the best by this factor deserves a warning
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
        if role not in goal.given and role != "C":
            settler.set_size(role)
    for variable in variables:
        if variable.lacks(settler.goal.given):
            settler.set_variable(variable)
    return Settled(settler.values, Goal(settler.best(), name=goal.name), recipe_of(goal, fitted), settler.warnings)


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

    def _fix(self, given: dict[str, Any]) -> None:
        self.goal = self.goal.with_values(given)

    def set_variable(self, variable: Input) -> None:
        run = self.best()
        if isinstance(variable, Labelled):
            names = self.entry.grouping if variable is self.fitted.law.arms else [variable.name]
            self._set(self.entry.candidates.values_at(variable.key, run[variable.key], names))
            self._fix({variable.key: run[variable.key]})
            return
        numbers = {name: values.item() for name, values in variable.numbers(pd.DataFrame([run])).items()}
        best = {name: numbers[name] for name in variable.lacks(self.goal.given)}
        options = variable.rounded(best, self.table) if isinstance(variable, Variable) else [best]

        def by_key(values: dict[str, float]) -> dict[str, float]:
            return {variable.keys[name]: float(value) for name, value in values.items()}

        allowed = (each for each in options if self._loss_of(self.goal.with_values(by_key(each))) < math.inf)
        values = next(allowed, options[0]) if len(options) > 1 else options[0]
        self._set(values)
        self._fix(by_key(values))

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
        near = [max(below, key=sizes.__getitem__)] if below else []
        near += [min(above, key=sizes.__getitem__)] if above and (role == "N" or not below) else []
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

    def _with_size(self, role: str, size: float) -> Goal:
        given = self.goal.given | {role: size}
        if set(self.fitted.law.cost.sizes_read) <= given.keys():  # which leaves the budget nothing to decide
            given.pop("C", None)
            return Goal(given, replace(self.goal.limits, serve_tokens=None))
        return replace(self.goal, given=given)

    def _size_with(self, role: str, values: dict[str, Any]) -> float:
        params = self.entry.point(self.entry.written | self.values | values).params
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


# `target.confirm`: the prediction is recorded, and then the target itself is trained.


class Confirmation:
    def __init__(self, entry: WrittenGoal, goal: Goal) -> None:
        self.entry, self.goal = entry, goal
        self.is_settled = not any(each.lacks(goal.given) for each in entry.pool.law.other_inputs)
        first = entry.point(entry.written | entry.lowest_values(goal))
        self.id = first.run.id  # names its record. What the recipe chooses is at its lowest value in it.
        self.flops = first.run.flops or 0.0
        self.resources = first.run.resources
        self._cells: dict[str, Cell] = {}

    def cell(self, recorded: Forecast | None) -> Cell | None:
        """Return the point to train, without its free keys. If the record is damaged, its settings may be unknown."""
        if recorded is None and not self.is_settled:
            return None
        settings: dict[str, Any] = recorded.settings if recorded else {}
        if (text := encode(settings)) not in self._cells:  # cells are compared by identity, so each is made once
            entry = self.entry
            self._cells[text] = entry.plan.sweep.without_free_keys(entry.point(entry.written | settings).cell)
        return self._cells[text]

    def forecast(self, fitted: FittedLaw) -> Forecast | SweepError:
        """Predict the very run that will be trained, with its recipe rounded, or say why it cannot be trained."""
        try:
            settled = settle(self.entry, self.goal, fitted)
            (forecast,) = forecasts_of([settled.goal], fitted)
        except SweepError as error:
            return error
        recipe = {name: settled.values.get(name, value) for name, value in settled.before_rounding.items()}
        return replace(forecast, recipe=recipe, settings=settled.values, is_confirmation=True)
