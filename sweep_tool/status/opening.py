"""From what the user named to a view of it. Each command takes the cheapest that gives it what it needs."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any

from sweep_tool.choose.decide import Question
from sweep_tool.choose.history import TRUNK
from sweep_tool.choose.prediction import Forecast, Prediction
from sweep_tool.choose.registry import make_plan, plan_of
from sweep_tool.choose.strategy import Traits
from sweep_tool.errors import Origin, Problems, suggest
from sweep_tool.planning.plan import Plan
from sweep_tool.spec.project import store_path
from sweep_tool.spec.sweep import Sweep, load_sweep
from sweep_tool.status.index import Index, Points, reads_other_files, stamps_of_code
from sweep_tool.status.looking import decided, from_index, from_plan, read_as_own
from sweep_tool.status.rows import PlannedRow, Row
from sweep_tool.status.view import View
from sweep_tool.store.cache import MANY, Cache, IndexedStore, UntouchedIndexedStore
from sweep_tool.store.files import short_hash
from sweep_tool.store.records import State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import state_of

# What `status` last found of a large sweep with a target. It spares the next call planning and fitting.

_CHOOSING_CODE = ("choose/**/*.py", "target/*.py", "laws/**/*.py")
_PLAIN_FIELDS = ("points", "candidates", "flops", "grid_flops", "variables")


@dataclass
class _Saved:
    """This holds only until one of the sweep's runs changes state."""

    key: str
    points: dict[str, Any]  # the fields of `Points`, for its rows
    states: dict[str, str]  # of the runs that it rests on
    traits: dict[str, Any]
    notes: list[str]
    prediction: dict[str, Any]


def is_possible(sweep: Sweep) -> bool:
    """Say whether a sweep has a target, and rests on no other sweep or table."""
    return bool(sweep.spec.target and not sweep.spec.target.known and not sweep.parent)


def _state(record: RunRecord) -> str:
    return f"{state_of(record).state} {record.attempts}"


class LastLook:
    """Create it before looking at the runs, so that what is saved is never older than its key."""

    def __init__(self, sweep: Sweep, index: Index) -> None:
        self.index, self.store = index, index.store
        runs, code = sorted(self.store.run_ids()), stamps_of_code(_CHOOSING_CODE)
        self.key = short_hash(index.points_key, sweep.file.text, self.store.key, runs, code, length=32)
        self.cache = Cache(self.store, f"{index.name}.chosen", _Saved)
        self.saved = self.cache.load(self.key)

    @property
    def points(self) -> Points:
        assert self.saved
        return Points(**self.saved.points)

    def view(self, sweep: Sweep, planned: Callable[[], View]) -> View | None:
        """Return the view that was kept, or None if anything has changed."""
        saved = self.saved
        if saved is None or not self.points.suit_the_environment():
            return None
        if any(_state(self.store.read_or_explain(id)) != state for id, state in saved.states.items()):
            return None

        def anew() -> Prediction:
            prediction = planned().prediction
            assert prediction
            return prediction

        prediction = Prediction(
            **{name: saved.prediction[name] for name in _PLAIN_FIELDS},
            forecasts=lambda: [Forecast(**fields) for fields in saved.prediction["forecasts"]],
            best_bits=lambda: saved.prediction["best_bits"],
            warnings=lambda: anew().warnings(),
            known=lambda: anew().known(),
            budget_forecast=lambda: anew().budget_forecast(),
            stages=lambda: anew().stages(),
        )
        return replace(
            from_index(sweep, self.store, self.points, lambda: planned().plan),
            traits=replace(Traits(**saved.traits), columns=tuple(saved.traits["columns"]), shapes=()),
            strategy_notes=saved.notes,
            prediction=prediction,
        )

    def keep(self, view: View) -> None:
        plan, rows, prediction = view.plan, view.planned, view.prediction
        is_small = max(len(plan.points), len(rows)) < MANY
        if is_small or prediction is None or reads_other_files(plan) or view.traits.shares_training:
            return
        said = {name: getattr(prediction, name) for name in _PLAIN_FIELDS}
        said |= {"forecasts": list(map(asdict, prediction.forecasts())), "best_bits": prediction.best_bits()}
        points = self.index.as_points(plan, [row.run for row in rows], [row.params for row in rows])
        points.key = self.key
        states = {id: _state(each.record) for id, each in view.ledger.statuses.items() if each.record.attempts}
        self.cache.save(_Saved(self.key, vars(points), states, asdict(view.traits), list(view.strategy_notes), said))


# From what the user named to a view of it. Each command takes the cheapest that gives it what it needs.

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
    return _planned(plan, query, _store_of(plan, IndexedStore), looks_ahead=False)


def view_ahead(plan: Plan, query: Query, *, may_write: bool) -> View:
    """Return a planned sweep as a launch sees it: with the runs that its strategy would propose next."""
    store = _store_of(plan, IndexedStore if may_write else UntouchedIndexedStore)
    return _planned(plan, query, store, looks_ahead=True)


def _store_of(plan: Plan, kind: type[IndexedStore]) -> IndexedStore:
    return kind(store_path(plan.sweep.root), plan.sweep.name)


def _planned(plan: Plan, query: Query, store: IndexedStore, *, looks_ahead: bool) -> View:
    question = Question(looks_ahead=looks_ahead, is_narrowed=bool(query.where))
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
    return view.with_rows(kept)


def _notes_on_metric(view: View) -> list[str]:
    """Warn if no finished run reported the sweep's metric, which usually means that its name is misspelt."""
    done = [row for row in view.rows if row.status.state == State.DONE and not row.is_trunk]
    if not (view.metric and done) or any(view.metric.name in view.metrics(row) for row in done):
        return []
    return [f"no done run has reported {view.metric.name}{suggest(view.metric.name, view.metrics(done[0]))}"]


def _other_runs(view: View) -> OtherRuns:
    current = {row.id for row in view.rows}
    entries = (entry for launch in view.owner.launches() for entry in launch.entries(skip=current))
    return {entry.id: entry.params for entry in entries if not entry.ancestor}
