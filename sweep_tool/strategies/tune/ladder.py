"""The values that `tune` may try for one key at one point."""

import math
from dataclasses import dataclass
from typing import Any

from sweep_tool.errors import Origin
from sweep_tool.language.expressions import Expression
from sweep_tool.language.floats import as_float, has_fraction
from sweep_tool.language.values import Key, is_number, parse_counts, rounded
from sweep_tool.planning.scope import Scope
from sweep_tool.roles import COUNT_KEYS, COUNTS, Role, guess
from sweep_tool.sweepfile.axes import parse_key
from sweep_tool.sweepfile.sweep import Sweep
from sweep_tool.sweepfile.tree import find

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
