"""A script's `if` or `case` that tests one of the sweep's axes, as in `case $SIZE in small) WIDTH=256`."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from sweep_tool.adopt.draft import REFERENCE, Draft, typed

Variables = dict[str, str | list[str]]
Point = dict[str, Any]

_ONE_WORD = re.compile(r"[\w./:+-]+")


def varying_in(texts: Iterable[str], draft: Draft) -> set[str]:
    """Return the names in these texts whose values differ from point to point."""

    def varies(name: str) -> bool:
        is_listed = name in draft.grid or name in draft.zip or name in draft.tables
        return is_listed or any(map(varies, re.findall(r"[a-z_]\w*", draft.derive.get(name, ""))))

    return {name for text in texts for name in REFERENCE.findall(text) if varies(name)}


def points_along(names: Collection[str], draft: Draft) -> list[Point]:
    """Return the points of the one axis that gives all these names their values, or none if there is no such axis."""
    axes = [dict(draft.zip)]
    for axis, values in draft.grid.items():
        own = {name: table.values for name, table in draft.tables.items() if table.axis == axis}
        axes.append({axis: values, **own})
    columns = next((each for each in axes if each.keys() >= set(names)), {})
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


@contextmanager
def at(point: Point, variables: Variables, draft: Draft) -> Iterator[None]:
    """Follow some of the script as it would go at one point, and leave no trace of that."""
    variables_before, draft_before = dict(variables), deepcopy(vars(draft))
    draft.examples |= {name: str(value) for name, value in point.items()}
    yield
    variables.clear()
    variables.update(variables_before)
    vars(draft).update(draft_before)


def assign_at_each(
    points: list[Point], follow: Callable[[], None], variables: Variables, draft: Draft, why: str
) -> None:
    """Give each variable that `follow` assigns a value for each point. Ask the user for one that is no single word."""
    before, outcomes = dict(variables), []
    changed: Variables = {}
    for point in points:
        with at(point, variables, draft):
            follow()
            changed |= {name: value for name, value in variables.items() if value != before.get(name)}
            outcomes.append({name: _word_at(point, value, draft) for name, value in variables.items()})
    for name, example in changed.items():
        words = [outcome.get(name) for outcome in outcomes]
        if None in words:
            unknown = draft.unknown(name, why)
            variables[name] = [unknown] if isinstance(example, list) else unknown
        else:
            variables[name] = draft.along(next(iter(points[0])), name, words)


def _word_at(point: Point, value: str | list[str], draft: Draft) -> Any:
    if isinstance(value, list):
        return None
    text = REFERENCE.sub(lambda found: str(point.get(found[1], found[0])), draft.settled(value))
    return typed(text) if _ONE_WORD.fullmatch(text) else None
