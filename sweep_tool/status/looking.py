"""Looking at the store to give a view its rows, and looking again."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache, partial

from sweep_tool.choose.decide import Question, status_of
from sweep_tool.choose.registry import strategy_of
from sweep_tool.choose.rows import Label, R, Row
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run
from sweep_tool.roles import Roles
from sweep_tool.run.reader import LedgerReader
from sweep_tool.spec.sweep import Sweep
from sweep_tool.status.index import Points
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.survey import Survey
from sweep_tool.status.view import View
from sweep_tool.store.cache import IndexedStore
from sweep_tool.store.launches import Launch
from sweep_tool.store.ledger import OpenLaunch
from sweep_tool.store.ownership import Owner, Project
from sweep_tool.store.records import FINISHED, State


def _empty_view(
    sweep: Sweep, store: IndexedStore, get_plan: Callable[[], Plan], varied: list[str], roles: Roles
) -> View:
    reader = LedgerReader(sweep, Owner(Project(sweep.root, store), sweep.name, sweep.relative_path), get_plan)
    survey = Survey(store, sweep.name, reader.metric)
    return View(sweep=sweep, store=store, reader=reader, survey=survey, varied=varied, roles=roles)


def from_index(sweep: Sweep, store: IndexedStore, points: Points, get_plan: Callable[[], Plan]) -> View:
    view = _empty_view(sweep, store, get_plan, points.varied, Roles.restored(points.roles))
    statuses = view.survey.statuses(points.ids)
    labels = [Label(**fields) for fields in points.labels]
    rows = (
        Row(id=id, params=params, status=statuses[id], known_label=labels[number], roles=view.roles)
        for id, params, number in zip(points.ids, points.params, points.label_numbers, strict=True)
    )
    return replace(view, rows=read_as_own(view, rows))


def from_plan(plan: Plan, store: IndexedStore, question: Question) -> View:
    view = _empty_view(plan.sweep, store, lambda: plan, plan.varied, plan.roles)
    return decided(replace(view, traits=strategy_of(plan).traits, unpassed=plan.unpassed), question)


def decided(view: View, question: Question) -> View:
    """Return the view with the rows that the sweep has now."""
    launches = _open_launches(view) if question.looks_ahead and view.store.may_write else []
    ledger, decision = view.reader.decide(question, view.survey.status, wanted=view.survey.wanted, launches=launches)
    rows = [PlannedRow.from_member(each, status_of(view.plan, ledger, each.run)) for each in decision.members]
    return replace(
        view,
        ledger=ledger,
        rows=[row for row in rows if not row.run.sweep],
        ancestors={row.id: row for row in rows if row.run.sweep},
        strategy_notes=decision.notes,
        prediction=decision.prediction,
        choices=decision.choices,
        amendments=decision.amendments,
        of_ancestors=decision.of_ancestors,
    )


def _open_launches(view: View) -> list[OpenLaunch]:
    own = [launch for launch in view.survey.launches if view.owner.owns(launch)]
    return [
        OpenLaunch(
            id=launch.id,
            file=launch.manifest.file,
            overrides=launch.manifest.overrides,
            texts=launch.sweep_files(),
            stop_rules=launch.stop_rules(),
            is_steered=launch.manifest.steered,
            is_superseded=launch.is_superseded(),
            is_a_descendants=launch not in own,
        )
        for launch in (*filter(Launch.is_open, view.owner.descendant_launches()), *own)
    ]


def read_as_own(view: View, rows: Iterable[R]) -> list[R]:
    """Give finished rows the metrics of this sweep's own patterns."""
    runs = cache(lambda: {point.run.id: point.run for point in view.plan.points})
    readings = view.readings

    def run_of(row: Row) -> Run:
        return row.run if isinstance(row, PlannedRow) else runs()[row.id]

    def read(row: R) -> R:
        stored = row.status.record
        record = readings.as_seen(row.id, stored, row.label.sources, partial(run_of, row)) if row.label else stored
        return row if record is stored else replace(row, status=view.survey.status(row.id, record))

    return [read(row) if row.status.state in FINISHED else row for row in rows]


def refreshed(view: View, ids: Collection[str] | None = None, *, trusts_recent_answers: bool = False) -> View:
    """Look again at these runs, or at all. A scheduler is asked again, unless its recent answers are trusted."""
    survey = Survey(view.store, view.name, view.reader.metric, view.survey if trusts_recent_answers else None)
    view = replace(view, survey=survey)
    statuses = survey.statuses({row.id for row in view.rows} if ids is None else ids)
    changed = {  # by place. A row that is still new keeps the reason that it waits.
        place: replace(row, status=statuses[row.id])
        for place, row in enumerate(view.rows)
        if row.id in statuses and not statuses[row.id].state == row.status.state == State.NEW
    }
    changed = dict(zip(changed, read_as_own(view, changed.values()), strict=True))
    return replace(view, rows=[changed.get(place, row) for place, row in enumerate(view.rows)])


def followed(view: View) -> View:
    """Look again at whatever can have changed. Under a strategy, that includes which rows there are."""
    if view.sweep.is_steered:
        return decided(refreshed(view, ids=(), trusts_recent_answers=True), Question(groups=view.groups))
    unfinished = {row.id for row in view.rows if row.status.state not in FINISHED}
    return refreshed(view, unfinished, trusts_recent_answers=True)
