"""A script's `if` or `case` that tests one of the sweep's axes, as in `case $SIZE in small) WIDTH=256`."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from sweep_tool.adopt.arithmetic import evaluate
from sweep_tool.adopt.draft import REFERENCE, Draft, typed

Variables = dict[str, str | list[str]]
Point = dict[str, Any]

_ONE_WORD = re.compile(r"[\w./:+-]+")


def varying_in(texts: Iterable[str], draft: Draft) -> set[str]:
    """Return the swept names that these texts depend on, directly or through arithmetic."""

    def behind(name: str) -> set[str]:
        if name in draft.arithmetic:
            return {each for operand in re.findall(r"[a-z_]\w*", draft.derive[name]) for each in behind(operand)}
        return {name} & {*draft.grid, *draft.zip, *draft.tables}

    return {each for text in texts for name in REFERENCE.findall(text) for each in behind(name)}


def points_along(names: Collection[str], draft: Draft) -> list[Point]:
    """Return the points of the one axis that gives all these names their values, or none if there is no such axis."""
    axes = [dict(draft.zip)]
    for axis, values in draft.grid.items():
        own = {name: table.values for name, table in draft.tables.items() if table.axis == axis}
        axes.append({axis: values, **own})
    columns = next((each for each in axes if each.keys() >= set(names)), {})
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def take_as_example(point: Point, draft: Draft) -> None:
    draft.examples |= {name: str(value) for name, value in point.items()}
    draft.examples |= {name: str(evaluate(name, draft, point)) for name in draft.arithmetic}


@contextmanager
def at(point: Point, variables: Variables, draft: Draft) -> Iterator[None]:
    """Follow some of the script as it would go at one point, and leave no trace of that."""
    variables_before, draft_before = dict(variables), deepcopy(vars(draft))
    take_as_example(point, draft)
    yield
    variables.clear()
    variables.update(variables_before)
    vars(draft).update(draft_before)


def assign_at_each(
    points: list[Point], follow: Callable[[], None], variables: Variables, draft: Draft, why: str
) -> list[str]:
    """Give each variable that `follow` assigns a value for each point. Ask the user for one that is no single word.

    One that is only added to, such as a list of flags, stays as it was. Return the names of those.
    """
    before, outcomes, extended = dict(variables), [], []
    changes: dict[str, list[str | list[str]]] = defaultdict(list)
    for point in points:
        with at(point, variables, draft):
            follow()
            outcomes.append({name: _as_word(value, point, draft) for name, value in variables.items()})
            for name in (name for name, value in variables.items() if value != before.get(name)):
                changes[name].append(variables[name])
    for name, values in changes.items():
        words, start = [outcome.get(name) for outcome in outcomes], before.get(name)
        if None not in words:
            variables[name] = draft.along(next(iter(points[0])), name, words)
        elif start and all(value[: len(start)] == start for value in values):
            extended.append(name)
        else:
            unknown = draft.unknown(name, why)
            variables[name] = [unknown] if isinstance(values[0], list) else unknown
    return extended


def _as_word(value: str | list[str], point: Point, draft: Draft) -> Any:
    """Return a value as it is at the point, unless it is more than a word or depends on another axis too."""
    if isinstance(value, list) or varying_in([value], draft) - point.keys():
        return None
    text = str(draft.example(value))
    return typed(text) if _ONE_WORD.fullmatch(text) and "oc.env" not in value else None


def keep_only(points: list[Point], draft: Draft) -> str | None:
    """Leave only these points on their axis. Return the axis's name, if that removes any."""
    everything = points_along(points[0], draft) if points and points[0] else []
    places = [place for place, each in enumerate(everything) if any(point.items() <= each.items() for point in points)]
    if len(places) == len(everything):
        return None
    axis = next(iter(everything[0]))
    section = draft.zip if axis in draft.zip else draft.grid
    for name in everything[0].keys() & section.keys():
        section[name] = [section[name][place] for place in places]
    return axis
