"""From what the user named to a view of it. Each command takes the cheapest of these that gives it what it needs."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any

from sweep_tool.errors import Origin, Problems, suggest
from sweep_tool.status import last_look
from sweep_tool.status.index import Index, Points
from sweep_tool.status.labels import Label
from sweep_tool.status.rows import PlannedRow, Row
from sweep_tool.status.view import PlannedView, View
from sweep_tool.store.finished import IndexedStore, UntouchedIndexedStore
from sweep_tool.store.records import State
from sweep_tool.strategies.history import TRUNK
from sweep_tool.strategies.registry import Design, design_of
from sweep_tool.sweepfile.project import store_path
from sweep_tool.sweepfile.sweep import Sweep, load_sweep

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


def open_results(query: Query) -> View:
    """Open a sweep for reading. A large one comes from the index, which spares planning it."""
    problems = Problems()
    sweep = load_sweep(query.file, query.overrides, problems)
    store = IndexedStore(store_path(sweep.root), sweep.name)
    index = Index(sweep, store)
    points = None if problems.found else index.points()
    if points is None:
        design = design_of(sweep, problems)
        points = index.keep_points(design.plan)
        if points is None:
            return _planned(query, design, store, looks_ahead=False)
    get_plan = cache(lambda: design_of(sweep, Problems()).plan)
    view = View(sweep=sweep, store=store, get_plan=get_plan, varied=points.varied)
    _fill_from_index(view, points)
    _complete(view, query, index.others(points, lambda: _other_runs(view)))
    return view


def open_status(query: Query) -> View:
    """Open a sweep to show its state. What a large sweep with a target predicts is kept until a run changes state."""
    sweep, problems = _load(query)
    if problems.found or not last_look.is_possible(sweep):
        return open_results(query)
    store = IndexedStore(store_path(sweep.root), sweep.name)
    index = Index(sweep, store)
    kept = last_look.LastLook(index)
    planned = cache(lambda: _planned(query, design_of(sweep, problems), store, looks_ahead=False))
    view = kept.view(sweep, planned)
    if view is None:
        if not query.where:
            kept.keep(planned())
        return planned()
    _fill_from_index(view, kept.points)
    _complete(view, query, index.others(kept.points, lambda: _other_runs(view)))
    return view


def open_planned(query: Query) -> PlannedView:
    """Open a sweep with each row's run, to act on the runs that it has."""
    sweep, problems = _load(query)
    return _planned(
        query, design_of(sweep, problems), IndexedStore(store_path(sweep.root), sweep.name), looks_ahead=False
    )


def open_for_launch(query: Query) -> tuple[PlannedView, Index]:
    """Open a sweep with the runs that its strategy would propose next, and the index in which to keep its plan."""
    sweep, problems = _load(query)
    store = IndexedStore(store_path(sweep.root), sweep.name)
    index = Index(sweep, store)
    return _planned(query, design_of(sweep, problems), store, looks_ahead=True), index


def open_for_preview(query: Query) -> PlannedView:
    """Open a sweep as a launch would see it, but write nothing at all."""
    sweep, problems = _load(query)
    return _planned(
        query, design_of(sweep, problems), UntouchedIndexedStore(store_path(sweep.root), sweep.name), looks_ahead=True
    )


def _load(query: Query) -> tuple[Sweep, Problems]:
    problems = Problems()
    return load_sweep(query.file, query.overrides, problems), problems


def _planned(query: Query, design: Design, store: IndexedStore, *, looks_ahead: bool) -> PlannedView:
    plan = design.plan
    view = PlannedView(
        sweep=plan.sweep,
        store=store,
        get_plan=lambda: plan,
        varied=plan.varied,
        traits=design.strategy.traits,
        design=design,
    )
    view.expand(design.request(looks_ahead=looks_ahead))
    _complete(view, query, _other_runs(view))
    if query.where:
        view.groups = sorted({row.group for row in view.planned})
        if view.traits.shares_training or view.ancestors:  # which other runs are needed depends on which points are
            kept = {row.id for row in view.rows}
            earlier = [row for row in view.rows if not isinstance(row, PlannedRow)]
            view.expand(design.request(view.groups, looks_ahead=looks_ahead))
            view.rows = [row for row in view.rows if row.is_trunk or row.id in kept] + earlier
    return view


def _complete(view: View, query: Query, others: OtherRuns) -> None:
    """Add the other runs that the query asks for to a view's current rows, and keep those that meet its `where`."""
    for id, status in view.survey.statuses(others).items():
        if query.others is Others.ALL or (query.others is Others.UNDER_WAY and status.wanted):
            is_trunk = view.traits.shares_training and TRUNK in others[id]
            view.rows.append(Row(id=id, params=others[id], status=status, is_trunk=is_trunk, is_current=False))
        elif status.record.attempts or status.wanted:
            view.left_out += 1
    view.read_as_own(row for row in view.rows if not row.is_current)
    _keep_endings(view)
    _check_metric(view)
    if query.where:
        kept = view.points_meeting([query.where], Origin("--where"))
        if not kept:
            view.notes.append(f"none of the {len(view.points)} points meets --where")
        view.select(kept)


def _check_metric(view: View) -> None:
    """Warn if no finished run reported the sweep's metric, which usually means that its name is misspelt."""
    done = [row for row in view.rows if row.status.state == State.DONE and not row.is_trunk]
    if view.metric and done:
        name = view.metric.name
        if not any(name in view.metrics(row) for row in done):
            view.notes.append(f"no done run has reported {name}{suggest(name, view.metrics(done[0]))}")


def _other_runs(view: View) -> OtherRuns:
    current = {row.id for row in view.rows}
    entries = (entry for launch in view.owner.launches() for entry in launch.entries(skip=current))
    return {entry.id: entry.params for entry in entries if not entry.ancestor}


def _fill_from_index(view: View, points: Points) -> None:
    statuses = view.survey.statuses(points.ids)
    labels = [Label(**fields) for fields in points.labels]
    view.rows = [
        Row(id=id, params=params, status=statuses[id], known_label=labels[number])
        for id, params, number in zip(points.ids, points.params, points.label_numbers, strict=True)
    ]
    view.read_as_own(view.rows)


def _keep_endings(view: View) -> None:
    """Save what the next command need not read again."""
    endings = {id: view.readings.provenance.completed(id, ending) for id, ending in view.store.unsaved().items()}
    view.store.save(endings)
