"""Twins: runs that have different ids, but differ only in settings that cannot matter to them.

An example is the 16-bit baseline under each quantizer. Their ids are released, so they cannot be made one run.
"""

from collections import defaultdict
from collections.abc import Iterator

from sweep_tool.names import flatten
from sweep_tool.planning.run import hashed_args, recipe
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.trainers.protocol import Strict


def twins(view: View, checked: list[tuple[PlannedRow, Strict]]) -> list[str]:
    """Return a warning if there are twins among these rows, each of which comes with its trainer's settings."""
    alike: dict[str, dict[str, PlannedRow]] = defaultdict(dict)
    for row, settings in checked:
        if idle := settings.without_effect():
            parts = recipe(row.run.trainer, row.run.resources, row.run.digests)
            parts["args"] = sorted(item for item in parts.get("args", {}).items() if item[0] not in idle)
            alike[repr(parts)][row.id] = row
    groups = [list(rows.values()) for rows in alike.values() if len(rows) > 1]
    if not groups:
        return []
    first, spare = groups[0], sum(len(group) - 1 for group in groups)
    keys = list(dict.fromkeys(key for group in groups for key in _differing(group)))
    remedy = _remedy(view, [row for group in groups for row in group], keys)
    return [
        f"{first[0].id[:8]} and {first[1].id[:8]} are twins: {' and '.join(keys)} cannot matter to them, so they "
        f"give the same result. To save {spare:,} of the runs, {remedy}"
    ]


def _remedy(view: View, rows: list[PlannedRow], keys: list[str]) -> str:
    """Write the `cases` in which the twins' keys vary only where they matter."""
    for name in view.varied:
        baseline = _values(rows, name)
        if name in keys or len(baseline) > 1:
            continue
        others = [row for row in view.chain if row.run.sweep == rows[0].run.sweep and _values([row], name) != baseline]
        if others:
            grid = ", ".join(f"{key}: [{', '.join(_values(others, key))}]" for key in (name, *keys))
            cases = f"cases: [{{{name}: {baseline[0]}}}, {{grid: {{{grid}}}}}]"
            return f"take {' and '.join((name, *keys))} out of the grid and write {cases}"
    return f"use cases to vary {' and '.join(keys)} only where it matters"


def _differing(rows: list[PlannedRow]) -> Iterator[str]:
    args = [flatten(row.run.trainer.args or {}) for row in rows]
    hashed = {name for row in rows for name in hashed_args(row.run.trainer)}
    return (name for name in sorted(hashed) if len({repr(each.get(name)) for each in args}) > 1)


def _values(rows: list[PlannedRow], name: str) -> list[str]:
    """List the distinct values of a parameter, as YAML."""
    return list(dict.fromkeys(str(row.params.get(name, "null")) for row in rows))
