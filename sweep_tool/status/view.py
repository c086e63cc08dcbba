"""A sweep as the commands see it: its rows, and notes about them. `opening.py` makes these."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from sweep_tool.errors import Origin
from sweep_tool.language.selection import select
from sweep_tool.planning.parent import RUN_ID
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run
from sweep_tool.status.caveats import Caveat, Examiner, notes_on, parent_as_read
from sweep_tool.status.rows import PlannedRow, Row
from sweep_tool.status.survey import Survey
from sweep_tool.store.finished import IndexedStore
from sweep_tool.store.kinship import Owner, Project
from sweep_tool.store.metrics import last_values
from sweep_tool.store.records import FINISHED, Ending, Reports, State
from sweep_tool.store.store import Store
from sweep_tool.strategies.history import StoredHistory
from sweep_tool.strategies.prediction import Prediction
from sweep_tool.strategies.registry import Design
from sweep_tool.strategies.strategy import Choice, Request, Traits
from sweep_tool.sweepfile.lineage import PARENT
from sweep_tool.sweepfile.schema import Metric
from sweep_tool.sweepfile.sweep import Sweep
from sweep_tool.worker.histories import Histories

_MAX_EARLIER = 3000  # runs to read for an estimate


def owner_of(sweep: Sweep, store: Store) -> Owner:
    return Owner(Project(sweep.root, store), sweep.name, sweep.relative_path)


@dataclass(kw_only=True)
class View:
    sweep: Sweep
    store: IndexedStore
    get_plan: Callable[[], Plan]  # which may have to plan the sweep first
    varied: list[str]  # the keys that the sweep's axes and strategies set
    traits: Traits = field(default_factory=Traits)
    rows: list[Row] = field(default_factory=list)
    ancestors: dict[str, PlannedRow] = field(default_factory=dict)  # by id: the runs of the sweeps that `from` leads to
    unselected: list[Row] = field(default_factory=list)  # the rows that `--where` left out
    strategy_notes: list[str] = field(default_factory=list)
    prediction: Prediction | None = None
    of_ancestors: dict[str, Prediction] = field(default_factory=dict)  # the predictions of earlier sweeps of its chain
    notes: list[str] = field(default_factory=list)
    left_out: int = 0  # other runs launched under its name, which are not among the rows

    def __post_init__(self) -> None:
        self.owner = owner_of(self.sweep, self.store)
        self._metric_name = self.metric.name if self.metric else None
        self.histories = Histories(self.sweep, self.owner, lambda: self.get_plan().planner.locations)
        self.readings = self.histories.readings
        self.look_again()

    def look_again(self) -> None:
        """Forget what was last seen of workers, schedulers and the project's files."""
        self.survey = Survey(self.store, self.name, self._metric_name)
        self._examiners: dict[str | None, Examiner] = {}  # by ancestor, and None for the sweep itself

    @property
    def name(self) -> str:
        return self.sweep.name

    @property
    def metric(self) -> Metric | None:
        return self.sweep.spec.metric

    @property
    def points(self) -> list[Row]:
        """The rows of the results."""
        return [row for row in self.rows if not row.is_trunk]

    @property
    def with_ancestors(self) -> list[Row]:
        """Every row that a launch of this sweep looks after."""
        return [*self.ancestors.values(), *self.rows]

    @property
    def concerns(self) -> list[str]:
        """The notes that call for the user's attention."""
        unsent = self.store.told(self.name).failures() if self.sweep.spec.notify else []
        about_messages = [f"a message was not sent: {reason}; a launch tries again" for reason in unsent]
        return [*self.survey.notes, *self.strategy_notes, *self.caveat_notes, *about_messages, *self.notes]

    @property
    def caveat_notes(self) -> list[str]:
        return notes_on((row.id, caveat) for row in self.rows for caveat in self.caveats(row))

    def caveats(self, row: Row) -> list[Caveat]:
        sweep = row.run.sweep if isinstance(row, PlannedRow) else None
        if sweep not in self._examiners:
            rows = [*self.rows, *self.unselected]
            if sweep:
                rows = [each for each in self.ancestors.values() if each.run.sweep == sweep]
            its = self.histories.of(sweep)
            self._examiners[sweep] = Examiner(its.owner, its.metric, rows, self._caveats_of_parent)
        return self._examiners[sweep].caveats(row)

    def _caveats_of_parent(self, row: Row) -> list[Caveat]:
        parent = self.ancestors.get(row.params.get(RUN_ID, "")) if self.ancestors else None
        return self.caveats(parent) if parent else []

    def parent_metrics(self, row: Row) -> dict[str, Any]:
        """Return the columns `parent.METRIC`."""
        if not (self.sweep.parent and RUN_ID in row.params):
            return {}
        parent, metric = self.ancestors.get(row.params[RUN_ID]), self.sweep.parent.spec.metric
        ending = (parent.status.record if parent else self.store.read_or_explain(row.params[RUN_ID])).ending
        values = {metric.name: None} if metric else {}
        metrics = ending.metrics if ending and ending.state in FINISHED else {}
        for as_read in parent_as_read(self.store, row)[-1:]:
            if not ending or ending.ended != as_read["ended"]:  # it has been deleted, or trained again
                metrics = as_read["metrics"]
        values |= {name: value for name, (value, _) in metrics.items()}
        columns = {f"{PARENT}.{name}": value for name, value in values.items()}
        return {name: value for name, value in columns.items() if name not in row.params}

    def caveat_text(self, row: Row) -> str:
        return "; ".join(caveat.clause for caveat in self.caveats(row))

    def read_as_own(self, rows: Iterable[Row]) -> None:
        """Give finished rows the metrics of this sweep's own patterns, and the receipts of their runs."""
        for row in rows:
            if row.status.state not in FINISHED:
                continue
            stored = row.status.record
            if label := row.label:
                record = self.readings.as_seen(row.id, stored, label.sources, partial(self._run_of, row))
            else:
                record = self.readings.completed(row.id, stored)
            if record is not stored:
                row.status = self.survey.status(row.id, record)

    def _run_of(self, row: Row) -> Run:
        return row.run if isinstance(row, PlannedRow) else self._runs[row.id]

    @cached_property
    def _runs(self) -> dict[str, Run]:
        return {point.run.id: point.run for point in self.get_plan().points}

    @property
    def all_notes(self) -> list[str]:
        if not self.left_out:
            return self.concerns
        runs = "run" if self.left_out == 1 else "runs"
        return [*self.concerns, f"{self.left_out} other {runs} once launched as {self.name}; --all includes them"]

    def metrics(self, row: Row) -> Reports:
        """Return each metric's last report so far."""
        record = row.status.record
        if record.ending and (record.ending.metrics or row.status.state in FINISHED):
            return record.ending.metrics
        if not record.attempts:
            return {}
        return last_values(self.store.last_attempt(row.id, record)).reports

    def result(self, row: Row) -> float | None:
        """Return the sweep's metric for a run that is done."""
        if not self.metric or row.status.state != State.DONE:
            return None
        value, _ = self.metrics(row).get(self.metric.name, (None, None))
        return value if isinstance(value, int | float) else None

    def points_meeting(self, rules: Sequence[str], origin: Origin) -> list[Row]:
        """Return the points that meet rules over their parameters, state and metrics."""
        points = self.points
        table = [self._values(row) for row in points]
        return [row for row, keep in zip(points, select(table, rules, origin), strict=True) if keep]

    def _values(self, row: Row) -> dict[str, Any]:
        values = {self.metric.name: None} if self.metric else {}  # a rule may name it before any run has reported it
        values |= {name: value for name, (value, _) in self.metrics(row).items()}
        return {
            **values,
            **self.parent_metrics(row),
            "caveat": self.caveat_text(row),
            **row.params,
            "run_id": row.id,
            "state": row.status.state.value,
        }

    def select(self, rows: list[Row]) -> None:
        """Keep only these rows."""
        kept = set(map(id, rows))
        self.unselected = self.unselected + [row for row in self.rows if id(row) not in kept]
        self.rows = rows

    def with_rows(self, rows: list[Row]) -> "View":
        narrowed = copy.copy(self)
        narrowed.select(rows)
        return narrowed

    def refresh(self, ids: set[str] | None = None) -> None:
        """Look again at these runs, or at all."""
        self.look_again()
        self._update({row.id for row in self.rows} if ids is None else ids)

    def _update(self, ids: set[str]) -> None:
        statuses = self.survey.statuses(ids)
        for row in self.rows:
            status = statuses.get(row.id, row.status)
            if not status.state == row.status.state == State.NEW:  # or it would lose the reason that it waits
                row.status = status
        self.read_as_own(row for row in self.rows if row.id in statuses)


@dataclass(kw_only=True)
class PlannedView(View):
    """A view that knows how each of its current rows would be run."""

    design: Design
    choices: list[Choice] = field(default_factory=list)  # that its rows rest on, and that are not recorded yet
    groups: list[str] | None = None  # the walks, studies or branches that `--where` left
    last_history: StoredHistory = field(init=False)  # on which its rows rest

    @property
    def plan(self) -> Plan:
        return self.design.plan

    @property
    def planned(self) -> list[PlannedRow]:
        return [row for row in self.rows if isinstance(row, PlannedRow)]

    @property
    def chain(self) -> list[PlannedRow]:
        """The planned rows, after those of the sweep's ancestors."""
        return [*self.ancestors.values(), *self.planned]

    def history(self) -> StoredHistory:
        return self.histories.look(self.store.read_or_explain)

    def expand(self, request: Request) -> None:
        """Set the rows to what the strategy wants now."""
        self.last_history = self.history()
        expansion = self.design.strategy.expand(request, self.last_history)
        statuses = self.survey.statuses(member.run.id for member in expansion.members)
        rows = [PlannedRow.from_member(member, statuses[member.run.id]) for member in expansion.members]
        self.rows = [row for row in rows if not row.run.sweep]
        self.read_as_own(self.rows)
        self.ancestors = {row.id: row for row in rows if row.run.sweep}
        for row in self.ancestors.values():
            record = self.histories.of(row.run.sweep).readings.of_run(row.run, row.status.record)
            if record is not row.status.record:
                row.status = self.survey.status(row.id, record)
        self.strategy_notes = expansion.notes
        self.prediction, self.choices = expansion.prediction, expansion.choices
        self.of_ancestors = expansion.of_ancestors

    def follow(self) -> None:
        """Look again at whatever can have changed. Under a strategy, that includes which rows there are."""
        earlier = self.survey
        self.look_again()
        self.survey.follow(earlier)
        if self.sweep.is_steered:
            self.expand(self.design.request(self.groups))
        else:
            self._update({row.id for row in self.rows if row.status.state not in FINISHED})

    @cached_property
    def earlier_runs(self) -> list[tuple[Run, Ending]]:
        """Finished runs that were launched under this name and are not among the rows, from the newest launches."""
        found: list[tuple[Run, Ending]] = []
        seen = {row.id for row in self.chain}
        enough = len(seen) + _MAX_EARLIER
        for launch in reversed(self.owner.launches()):
            for entry in launch.entries(skip=seen):
                if len(seen) >= enough:
                    return found
                if entry.run and (ending := self.store.read_or_explain(entry.id).ending):
                    seen.add(entry.id)
                    if ending.state in FINISHED:
                        with suppress(ValueError):
                            found.append((Run.model_validate(entry.run), ending))
        return found
