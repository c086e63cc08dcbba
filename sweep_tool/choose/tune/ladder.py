"""The values that `tune` may try at one point, and all else that it knows of the point before any result."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sweep_tool.choose.tune.guessing import Features
from sweep_tool.choose.tune.walk import Position
from sweep_tool.errors import Origin
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.points import Point
from sweep_tool.planning.scope import Scope
from sweep_tool.roles import COUNT_KEYS, COUNTS, Role, Roles
from sweep_tool.roles.guessing import guess
from sweep_tool.spec.axes import Cell, parse_key
from sweep_tool.spec.language.expressions import Expression
from sweep_tool.spec.language.values import Key, as_float, has_fraction, is_number, parse_counts, rounded
from sweep_tool.spec.sweep import Sweep
from sweep_tool.spec.tree import find
from sweep_tool.store import upgrade

# The values that `tune` may try for one key at one point.

FIRST_RATE = 1e-3  # where a walk over a learning rate begins, when nothing else says
_MAX_LOG = 100  # of the ratio between a value and the anchor


@dataclass(frozen=True, kw_only=True)
class Ladder:
    """Values by index: either a list, or an anchor times the powers of a factor."""

    values: list[Any] | None = None
    anchor: float = 0  # the value at index 0
    factor: float = 0
    first: int = 0  # the index to start from, unless points already tuned suggest another

    def value(self, index: int) -> Any:
        """Return the value at an index. Raise IndexError past either end.

        A whole multiple of a whole anchor is exact, and any other value is rounded to three digits.
        """
        if self.values is not None:
            if index < 0:
                raise IndexError
            return as_float(self.values[index]) if has_fraction(self.values) else self.values[index]
        if abs(index * math.log(self.factor)) > _MAX_LOG:
            raise IndexError
        if index == 0:
            return self.anchor
        exact = rounded(self.anchor * self.factor**index, 12)
        is_whole = isinstance(self.anchor, int) and isinstance(exact, int)
        value = exact if is_whole else rounded(exact, 3)
        return as_float(value) if isinstance(self.anchor, float) else value

    @property
    def log_step(self) -> float | None:
        """The log of the usual ratio between neighbouring values, if they are amounts."""
        if self.values is None:
            return math.log(self.factor)
        if not all(is_number(value) and value > 0 for value in self.values):
            return None
        return abs(math.log(self.values[-1] / self.values[0])) / (len(self.values) - 1) or None

    def nearest_index(self, index: int) -> int:
        if self.values is None:
            return index
        return min(len(self.values) - 1, max(0, index))


def ladder(sweep: Sweep, name: str, scope: Scope) -> Ladder:
    """Build the ladder of a tuned key. `scope` is the point, with its outer tuned keys set."""
    axis, key, origin = sweep.spec.tune[name], parse_key(name), sweep.file.origin("tune", name, "start")
    start, values = axis.start, axis.values
    if key[-1] in COUNT_KEYS or sweep.spec.roles.get(name) in COUNTS:
        start, values = parse_counts(start), parse_counts(values)
    if isinstance(start, str) and start not in (values or ()):
        start = Expression(start, origin).evaluate(scope)
    if values is not None:
        return Ladder(values=values, first=_index_of(start, values, origin))
    if start is None:
        start = _first_guess(key, scope, sweep.spec.roles.get(name) or guess(name.lstrip("+")))
    if not (is_number(start) and start > 0):
        raise origin.error("must be a number above 0; to learn it from other points, put a first guess under params")
    return Ladder(anchor=start, factor=axis.factor or 0)


def _first_guess(key: Key, scope: Scope, role: Role | None) -> Any:
    written, not_found = find(scope.tree, key)
    if not not_found:
        return scope.value(written)
    return FIRST_RATE if role is Role.LR else None


def _index_of(start: Any, values: list[Any], origin: Origin) -> int:
    """Return the index of the value nearest to `start`, or the middle if there is no start."""
    if start is None:
        return (len(values) - 1) // 2
    if start in values:
        return values.index(start)
    if not all(map(is_number, [start, *values])):
        raise origin.error(f"{start!r} is not one of the values")
    scale = math.log if min(start, *values) > 0 else float
    return min(range(len(values)), key=lambda index: abs(scale(values[index]) - scale(start)))


# All that `tune` knows of a point before any result: its ladders, its size and its name. It is worked out once.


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
