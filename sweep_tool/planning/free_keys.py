"""The keys that `tune` or `search` chooses for each point."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sweep_tool.errors import Problems
from sweep_tool.language.expressions import Expression
from sweep_tool.language.values import COUNT_KEYS, is_number, parse_counts, rounded
from sweep_tool.planning.scope import Scope
from sweep_tool.sweepfile.axes import Cell, Reader, parse_key
from sweep_tool.sweepfile.strategy_schema import Dimension, TunedAxis
from sweep_tool.sweepfile.sweep import Sweep
from sweep_tool.sweepfile.tree import Source, find

FIRST_RATE = 1e-3  # where a walk over `lr` begins, when nothing else says


def free_settings(sweep: Sweep, values: Mapping[str, Any]) -> Cell:
    section, source = (
        ("tune", Source(sweep.file) / "tune")
        if sweep.spec.tune
        else ("search", Source(sweep.file) / "search" / "space")
    )
    reader = Reader(sweep.conf, set(), Problems())
    return tuple(reader.setting(name, value, source / name, section) for name, value in values.items())


def first_value(dimension: Dimension) -> Any:
    """Some value in it, for checking the sweep before any is drawn."""
    if normal := dimension.normal or dimension.log_normal:
        return rounded(math.exp(normal[0]) if dimension.log_normal else normal[0], 4)
    value = (
        dimension.choice[0] if dimension.choice else (dimension.log or dimension.linear or dimension.whole or [])[-1]
    )
    return rounded(value, 12) if isinstance(value, float) and not dimension.choice else value


@dataclass(frozen=True)
class Ladder:
    """The values of a tuned key at one point, by index."""

    values: list[Any] | None
    anchor: float  # the value at index 0, when the values go by a factor
    factor: float
    first: int  # the index to start from, unless points already tuned suggest another

    def value(self, index: int) -> Any:
        """Raises IndexError past either end."""
        if self.values is not None:
            return self.values[index if index >= 0 else len(self.values)]
        if abs(index * math.log(self.factor)) > 100:
            raise IndexError
        return rounded(rounded(self.anchor * self.factor**index, 12), 3) if index else self.anchor


def ladder(sweep: Sweep, name: str, axis: TunedAxis, scope: Scope) -> Ladder:
    """`scope` is the point with its outer tuned keys set."""
    key, origin = parse_key(name), sweep.file.origin("tune", name, "start")
    counted = parse_counts if key[-1] in COUNT_KEYS else lambda value: value
    start, values = counted(axis.start), counted(axis.values)
    if isinstance(start, str) and start not in (values or ()):
        start = Expression(start, origin).evaluate(scope)
    if values is None:
        if start is None:
            written, rest = find(scope.tree, key)
            start = scope.value(written) if not rest else FIRST_RATE if key[-1] == "lr" else None
        if not (is_number(start) and start > 0):
            raise origin.error(
                "must be a number above 0; to learn it from other points, put a first guess under params"
            )
        return Ladder(None, start, axis.factor or 0, 0)
    if start is None or start in values:
        return Ladder(values, 0, 0, (len(values) - 1) // 2 if start is None else values.index(start))
    if not all(map(is_number, [start, *values])):
        raise origin.error(f"{start!r} is not one of the values")
    scale = math.log if min(start, *values) > 0 else float
    return Ladder(values, 0, 0, min(range(len(values)), key=lambda index: abs(scale(values[index]) - scale(start))))
