"""From what the user named to a view of it. Each command takes the cheapest that gives it what it needs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any

from sweep_tool.choose.decide import Question
from sweep_tool.choose.history import TRUNK
from sweep_tool.choose.registry import make_plan, plan_of
from sweep_tool.choose.rows import Row
from sweep_tool.errors import Origin, Problems, suggest
from sweep_tool.planning.plan import Plan
from sweep_tool.spec.project import store_path
from sweep_tool.spec.sweep import load_sweep
from sweep_tool.status.index import Index
from sweep_tool.status.last_look import LastLook, is_possible
from sweep_tool.status.looking import decided, from_index, from_plan, read_as_own
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.cache import IndexedStore, UntouchedIndexedStore
from sweep_tool.store.records import State

_PICK_LEFT_OUT = (
    "`target` has picked a point that --where leaves out, and waits for it; "
    "to let it pick among only some points, narrow the grid with an override instead"
)

OtherRuns = dict[str, dict[str, Any]]  # the parameters of each run


class Others(Enum):
    """Which runs to add, of those that were launched under the sweep's name but that its file does not expand to."""

    NONE = auto()
    UNDER_WAY = auto()
    ALL = auto()


@dataclass(frozen=True)
class Query:
    """A sweep as the user names it, on the command line or in Python."""

    file: Path
    overrides: tuple[str, ...] = ()
    where: str | None = None
    others: Others = Others.NONE
    limit: int | None = None  # on the runs that a launch starts


def open_results(query: Query) -> View:
    """Open a sweep for reading. A large one comes from the index, which spares planning it."""
    problems = Problems()
    sweep = load_sweep(query.file, query.overrides, problems)
    index = Index(sweep)
    points = None if problems.found else index.points()
    get_plan = cache(lambda: plan_of(sweep, problems))
    points = points or index.keep_points(get_plan())
    if points is None:
        return _planned(get_plan(), query, index.store, looks_ahead=False)
    view = from_index(sweep, index.store, points, get_plan)
    return _completed(view, query, index.others(points, lambda: _other_runs(view)))


def open_status(query: Query) -> View:
    """Open a sweep to show its state. What a large sweep with a target predicts is kept until a run changes state."""
    problems = Problems()
    sweep = load_sweep(query.file, query.overrides, problems)
    if problems.found or not is_possible(sweep):
        return open_results(query)
    index = Index(sweep)
    kept = LastLook(sweep, index)
    planned = cache(lambda: _planned(plan_of(sweep, problems), query, index.store, looks_ahead=False))
    if view := kept.view(sweep, planned):
        return _completed(view, query, index.others(kept.points, lambda: _other_runs(view)))
    if not query.where:
        kept.keep(planned())
    return planned()


def open_planned(query: Query) -> View:
    """Open a sweep with each row's run, to act on the runs that it has."""
    plan = make_plan(query.file, query.overrides)
    return _planned(plan, query, IndexedStore(store_path(plan.sweep.root), plan.sweep.name), looks_ahead=False)


def view_ahead(plan: Plan, query: Query, *, may_write: bool, as_if_new: Collection[str] = ()) -> View:
    """Return a planned sweep as a launch sees it: with the runs that its strategy would propose next."""
    kind = IndexedStore if may_write else UntouchedIndexedStore
    return _planned(plan, query, kind(store_path(plan.sweep.root), plan.sweep.name, as_if_new), looks_ahead=True)


def _planned(plan: Plan, query: Query, store: IndexedStore, *, looks_ahead: bool) -> View:
    question = Question(looks_ahead=looks_ahead, is_narrowed=bool(query.where or query.limit))
    view = from_plan(plan, store, question)
    view = _completed(view, query, _other_runs(view))
    if not query.where:
        return view
    view = replace(view, groups=sorted({row.member.group for row in view.planned}))
    if not (view.traits.shares_training or view.ancestors):
        return view
    # Which other runs are needed depends on which points are.
    kept = {row.id for row in view.rows}
    earlier = [row for row in view.rows if not isinstance(row, PlannedRow)]
    view = decided(view, replace(question, groups=view.groups))
    return replace(view, rows=[row for row in view.rows if row.is_trunk or row.id in kept] + earlier)


def _completed(view: View, query: Query, others: OtherRuns) -> View:
    """Add the other runs that the query asks for to a view's current rows, and keep those that meet its `where`."""
    added, left_out = [], 0
    for id, status in view.survey.statuses(others).items():
        if query.others is Others.ALL or (query.others is Others.UNDER_WAY and status.wanted):
            is_trunk = view.traits.shares_training and TRUNK in others[id]
            added.append(
                Row(id=id, params=others[id], status=status, is_trunk=is_trunk, is_current=False, roles=view.roles)
            )
        elif status.record.attempts or status.wanted:
            left_out += 1
    view = replace(view, rows=[*view.rows, *read_as_own(view, added)], left_out=left_out)
    view.store.save()
    view = view.with_notes(*_notes_on_metric(view))
    if not query.where:
        return view
    kept = view.points_meeting([query.where], Origin("--where"))
    if not kept:
        view = view.with_notes(f"none of the {len(view.points)} points meets --where")
    view = view.with_rows(kept)
    if view.sweep.spec.target and any(row.status.state == State.NEW for row in view.unselected):
        return view.with_notes(_PICK_LEFT_OUT)
    return view


def _notes_on_metric(view: View) -> list[str]:
    """Warn if no finished run reported the sweep's metric, which usually means that its name is misspelt."""
    done = [row for row in view.rows if row.status.state == State.DONE and not row.is_trunk]
    if not (view.metric and done) or any(view.metric.name in view.metrics(row) for row in done):
        return []
    return [f"no done run has reported {view.metric.name}{suggest(view.metric.name, view.metrics(done[0]))}"]


def _other_runs(view: View) -> OtherRuns:
    current = {row.id for row in view.rows}
    others = {
        entry.id: entry.params
        for launches, name in ((view.owner.descendant_launches(), view.name), (view.owner.launches(), None))
        for launch in launches
        for entry in launch.entries(skip=current)
        if entry.ancestor == name
    }
    if set_aside := view.store.runs_set_aside():
        params = others | {row.id: row.params for row in view.rows}
        others |= {id: params[trained_as] for id, trained_as in set_aside.items() if trained_as in params}
    return others
