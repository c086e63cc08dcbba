"""All that `tune` knows of a point before any result: its ladders, its size and its name. It is worked out once."""

import math
from collections import defaultdict
from typing import Any

from sweep_tool.language.values import Key
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Point
from sweep_tool.roles import Role, Roles
from sweep_tool.store import upgrade
from sweep_tool.strategies.tune.guessing import Features
from sweep_tool.strategies.tune.ladder import Ladder, ladder
from sweep_tool.strategies.tune.walk import Position
from sweep_tool.sweepfile.axes import Cell, parse_key


def _logs(params: dict[str, Any], roles: Roles) -> tuple[float, ...]:
    return tuple(math.log(roles.amount(role, params) or 1) for role in (Role.SIZE, Role.TOKENS))


def telling_keys(plan: Plan) -> set[Key]:
    """Return the keys, such as `bits`, in which points of one size and one token budget differ."""
    values: dict[tuple[Key, tuple[float, ...]], set[str]] = defaultdict(set)
    for point in plan.points:
        for setting in plan.sweep.without_free_keys(point.cell):
            values[setting.key, _logs(point.params, plan.roles)].add(repr(setting.value))
    return {key for (key, _), found in values.items() if len(found) > 1} - set(
        map(parse_key, plan.roles.names(Role.SEED))
    )


class SearchSpace:
    def __init__(self, plan: Plan, cell: Cell, probe: Point, telling_keys: set[Key]) -> None:
        planner = plan.planner
        self.planner, self.roles, self.cell = planner, plan.roles, cell
        self.sweep = planner.sweep
        self.keys = list(self.sweep.spec.tune)
        self.name = planner.identity(probe.cell)
        self.cost = probe.run.flops or 0.0
        self._kind = tuple(f"{each.name}={each.value}" for each in cell if each.key in telling_keys)
        self._ladders: dict[Position, Ladder] = {}
        self._settings: dict[str, Cell] = {}
        self._features: dict[Position, Features] = {(): Features(_logs(probe.params, plan.roles), self._kind)}

    def ladder(self, outer: Position) -> Ladder:
        """Return the values of the axis after `outer`, which may depend on the outer values."""
        if outer not in self._ladders:
            scope = self.planner.scope(self.cell + self.settings(outer))
            self._ladders[outer] = ladder(self.sweep, self.keys[len(outer)], scope)
        return self._ladders[outer]

    def settings(self, position: Position, *, as_first_stored: bool = False) -> Cell:
        """Return the tuned keys' values at a position. Raise IndexError if one is past the end of its axis."""
        values = {}
        for level, index in enumerate(position):
            steps = self.ladder(position[:level])
            was_rounded = as_first_stored and steps.values is None and index != 0
            values[self.keys[level]] = upgrade.tuned_value(steps.value(index)) if was_rounded else steps.value(index)
        if (text := repr(values)) not in self._settings:
            self._settings[text] = self.sweep.chosen("tune", values)
        return self._settings[text]

    def features(self, outer: Position) -> Features:
        """Return what the best value of the axis after `outer` is predicted from."""
        if outer not in self._features:
            params = self.planner.probe(self.cell + self.settings(outer)).params
            self._features[outer] = Features(_logs(params, self.roles), self._kind)
        return self._features[outer]
