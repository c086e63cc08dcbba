"""Looking at the store to give a view its rows, and looking again."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run
from sweep_tool.roles import Roles
from sweep_tool.status.index import Points
from sweep_tool.status.labels import Label
from sweep_tool.status.rows import PlannedRow, R, Row
from sweep_tool.status.survey import Survey
from sweep_tool.status.view import PlannedView, View
from sweep_tool.store.finished import IndexedStore
from sweep_tool.store.ownership import Owner, Project
from sweep_tool.store.records import FINISHED, State
from sweep_tool.strategies.registry import Design
from sweep_tool.strategies.strategy import Request
from sweep_tool.sweepfile.sweep import Sweep
from sweep_tool.worker.histories import Histories

V = TypeVar("V", bound=View)


def _readers(sweep: Sweep, store: IndexedStore, get_plan: Callable[[], Plan]) -> dict[str, Any]:
    """Return the fields through which every view reads its sweep and the store."""
    owner = Owner(Project(sweep.root, store), sweep.name, sweep.relative_path)
    histories = Histories(sweep, owner, lambda: get_plan().planner.locations)
    survey = Survey(store, sweep.name, histories.metric)
    return {"sweep": sweep, "store": store, "get_plan": get_plan, "histories": histories, "survey": survey}


def from_index(sweep: Sweep, store: IndexedStore, points: Points, get_plan: Callable[[], Plan]) -> View:
    view = View(**_readers(sweep, store, get_plan), varied=points.varied, roles=Roles.restored(points.roles))
    statuses = view.survey.statuses(points.ids)
    labels = [Label(**fields) for fields in points.labels]
    rows = (
        Row(id=id, params=params, status=statuses[id], known_label=labels[number], roles=view.roles)
        for id, params, number in zip(points.ids, points.params, points.label_numbers, strict=True)
    )
    return replace(view, rows=read_as_own(view, rows))


def from_design(design: Design, store: IndexedStore, request: Request) -> PlannedView:
    plan = design.plan
    readers = _readers(plan.sweep, store, lambda: plan)
    history = readers["histories"].look(store.read_or_explain)
    view = PlannedView(
        **readers, varied=plan.varied, roles=plan.roles, traits=design.strategy.traits, design=design, history=history
    )
    return expanded(view, request)


def expanded(view: PlannedView, request: Request) -> PlannedView:
    """Return the view with the rows that the strategy wants now."""
    history = view.histories.look(view.store.read_or_explain)
    expansion = view.design.strategy.expand(request, history)
    statuses = view.survey.statuses(member.run.id for member in expansion.members)
    rows = [PlannedRow.from_member(member, statuses[member.run.id]) for member in expansion.members]
    return replace(
        view,
        history=history,
        rows=read_as_own(view, (row for row in rows if not row.run.sweep)),
        ancestors={row.id: _as_ancestor(view, row) for row in rows if row.run.sweep},
        strategy_notes=expansion.notes,
        prediction=expansion.prediction,
        choices=expansion.choices,
        of_ancestors=expansion.of_ancestors,
    )


def _as_ancestor(view: View, row: PlannedRow) -> PlannedRow:
    record = view.histories.of(row.run.sweep).readings.of_run(row.run, row.status.record)
    return row if record is row.status.record else replace(row, status=view.survey.status(row.id, record))


def read_as_own(view: View, rows: Iterable[R]) -> list[R]:
    """Give finished rows the metrics of this sweep's own patterns, and the receipts of their runs."""
    runs = cache(lambda: {point.run.id: point.run for point in view.get_plan().points})
    readings = view.readings

    def run_of(row: Row) -> Run:
        return row.run if isinstance(row, PlannedRow) else runs()[row.id]

    def read(row: R) -> R:
        stored = row.status.record
        record = readings.as_seen(row.id, stored, row.label.sources, partial(run_of, row)) if row.label else stored
        return row if record is stored else replace(row, status=view.survey.status(row.id, record))

    return [read(row) if row.status.state in FINISHED else row for row in rows]


def refreshed(view: V, ids: Collection[str] | None = None, *, trusts_recent_answers: bool = False) -> V:
    """Look again at these runs, or at all. A scheduler is asked again, unless its recent answers are trusted."""
    survey = Survey(view.store, view.name, view.histories.metric, view.survey if trusts_recent_answers else None)
    view = replace(view, survey=survey)
    statuses = survey.statuses({row.id for row in view.rows} if ids is None else ids)
    changed = {  # by place. A row that is still new keeps the reason that it waits.
        place: replace(row, status=statuses[row.id])
        for place, row in enumerate(view.rows)
        if row.id in statuses and not statuses[row.id].state == row.status.state == State.NEW
    }
    changed = dict(zip(changed, read_as_own(view, changed.values()), strict=True))
    return replace(view, rows=[changed.get(place, row) for place, row in enumerate(view.rows)])


def followed(view: PlannedView) -> PlannedView:
    """Look again at whatever can have changed. Under a strategy, that includes which rows there are."""
    if view.sweep.is_steered:
        return expanded(refreshed(view, ids=(), trusts_recent_answers=True), view.design.request(view.groups))
    unfinished = {row.id for row in view.rows if row.status.state not in FINISHED}
    return refreshed(view, unfinished, trusts_recent_answers=True)
