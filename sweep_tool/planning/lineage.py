"""Planning a sweep with `from`: its parent's points become its first axis."""

from collections.abc import Iterator
from dataclasses import replace

from sweep_tool.errors import Problems
from sweep_tool.planning.parent import RUN_ID, Parent, parent_in
from sweep_tool.planning.points import Planner, Point
from sweep_tool.planning.run import STORE
from sweep_tool.roles import Role
from sweep_tool.spec.axes import SECTIONS, parse_key, settings_of
from sweep_tool.spec.language.expressions import select
from sweep_tool.spec.language.values import Key, mark, marked_json
from sweep_tool.spec.strategy_sections import PARENT
from sweep_tool.spec.sweep import Sweep
from sweep_tool.spec.tree import LeafSource, find, overlaps

OF_RESULTS = ("run_id", "state", "best")  # columns that `from.where` may read, beside parameters and the metric


def with_parents(sweep: Sweep, planner: Planner, points: list[Point]) -> Sweep:
    """Add an axis of the parent's points that may meet `from.where`. `planner` and `points` are the parent's."""
    section, metric = sweep.spec.parent, planner.sweep.spec.metric
    assert section
    unsettled = _unsettled_names(planner, points[0])
    later = {name for point in points for name in point.params if name.partition(".")[0] in unsettled}
    later |= {*OF_RESULTS, metric.name} if metric else set(OF_RESULTS)
    origin = sweep.file.origin("from", "where")
    may_hold = select([point.params for point in points], section.where, origin, undecided=later)
    kept = [point for point, keep in zip(points, may_hold, strict=True) if keep]
    if not kept:
        raise origin.error(f"none of the {len(points):,} points of {section.sweep} meets this; loosen it")
    if sweep.repeats_its_parent:  # whose seeds would all give the same children
        by_setting = {_without_seed(point, sweep): point for point in reversed(kept)}
        firsts = {point.run.id for point in by_setting.values()}
        kept = [point for point in kept if point.run.id in firsts]
    axis = [(as_parent(sweep, planner, point, unsettled),) for point in kept]
    return replace(sweep, axes=[list(axis), *sweep.axes])


def _without_seed(point: Point, sweep: Sweep) -> str:
    return repr([(setting.key, setting.value) for setting in point.cell if setting.key not in sweep.seed_keys])


def as_parent(sweep: Sweep, planner: Planner, point: Point, unsettled: frozenset[str] = frozenset()) -> Parent:
    """Describe a point of the parent, whose planner this is, for the children in `sweep`."""
    scope = planner.scope(point.cell)
    values = {name: value for name, value in scope.all_values().items() if name not in (*SECTIONS, PARENT)}
    # An inherited `checkpoint: ${parent.dir}` would be the grandparent's, in a row that names the parent.
    folders = {name: value for name, value in values.items() if mark(STORE) in marked_json(value, ensure_ascii=False)}
    return Parent(
        key=parse_key(RUN_ID),
        value=point.run.id,
        source=LeafSource(sweep.file, ("from",)),
        section="from",
        group=None,
        added=False,
        cell=planner.sweep.without_free_keys(point.cell),
        params={name: value for name, value in point.params.items() if name.partition(".")[0] not in SECTIONS},
        values={name: value for name, value in values.items() if name not in folders},
        on_request=point.run.trainer.defaults | folders,
        choices={key: name for key, name in scope.choices.items() if key[0] not in SECTIONS},
        unsettled=unsettled,
        line=(point.run.id, *(above.line if (above := parent_in(point.cell)) else ())),
    )


def _unsettled_names(planner: Planner, point: Point) -> frozenset[str]:
    """Return the top-level names whose values depend on what a strategy will choose."""
    free = planner.unsettled_keys(point.cell)
    found = set()
    for name in planner.scope(point.cell).tree if free else ():
        scope = planner.scope(point.cell)  # a new one, since a value that is known already is not read again
        scope.reads = set()
        if name not in ("paths", "executor"):
            scope.lookup((name,))
        if any(overlaps(key, read) for key in free for read in scope.reads):
            found.add(name)
    return frozenset(found - set(SECTIONS))


def check_inheritance(planner: Planner, points: list[Point], problems: Problems) -> list[str]:
    """Report keys that would give a child's row a label that nothing has made true. Return warnings."""
    parent = parent_in(points[0].cell)
    if parent is None:
        return []
    sweep = planner.sweep
    own = {setting.key: setting for setting in (*sweep.fixed, *settings_of(sweep.axes))}
    for key, setting in own.items():
        is_inherited = not find(parent.values, key).rest
        if (
            is_inherited
            and setting.section != "derive"
            and key not in sweep.labels
            and not (planner.passes_all or _is_read(key, planner))
        ):
            message = "reaches no argument of the trainer, so would only relabel the parent's value"
            problems.add(setting.source.origin.error(f"{message}; to choose among the parents, use from.where"))
    return list(_stale_steps(planner, parent, set(own)))


def _is_read(key: Key, planner: Planner) -> bool:
    return any(overlaps(key, read) for read in planner.reads)


def _stale_steps(planner: Planner, parent: Parent, own: set[Key]) -> Iterator[str]:
    tokens, steps = (planner.roles.name(role) if planner.roles else None for role in (Role.TOKENS, Role.STEPS))
    if not (tokens and steps) or parse_key(tokens) not in own or parse_key(steps) in own:
        return
    if steps in parent.params and _is_read(parse_key(steps), planner):
        file = planner.sweep.file.name
        yield f"{file}: {tokens} is set here, but {steps} is still the parent's; derive {steps} here too"
