"""A decision as the commands show it: a row for each run, and notes. `looking.py` makes and renews these."""

import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from sweep_tool.choose.caveats import Caveat, Examiner, Kind, notes_on, parent_as_read
from sweep_tool.choose.decide import Question, admit
from sweep_tool.choose.prediction import Prediction
from sweep_tool.choose.rows import Row
from sweep_tool.choose.strategy import Choice, Traits
from sweep_tool.choose.superseding import Amendment
from sweep_tool.choose.versions import Versions
from sweep_tool.errors import Origin, SweepError
from sweep_tool.planning.parent import RUN_ID
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run, Unpassed
from sweep_tool.roles import Roles
from sweep_tool.run.evidence import read_evidence, with_images
from sweep_tool.run.metrics.output import notes_on_unreadable
from sweep_tool.run.reader import LedgerReader
from sweep_tool.run.readings import Readings
from sweep_tool.run.worker import signature
from sweep_tool.spec.language.expressions import select
from sweep_tool.spec.schema.sections import Metric
from sweep_tool.spec.strategy_sections import PARENT
from sweep_tool.spec.sweep import Sweep
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.survey import Survey
from sweep_tool.store.cache import IndexedStore
from sweep_tool.store.launches import REACHED
from sweep_tool.store.ledger import Ledger
from sweep_tool.store.metrics import last_values
from sweep_tool.store.ownership import Owner
from sweep_tool.store.records import FINISHED, Ending, Reports, State

_MAX_EARLIER = 3000  # runs to read for an estimate


@dataclass(frozen=True, kw_only=True)
class View:
    sweep: Sweep
    store: IndexedStore
    reader: LedgerReader
    survey: Survey
    varied: list[str]  # the keys that the sweep's axes and strategies set
    roles: Roles
    unpassed: Sequence[Unpassed] = ()
    traits: Traits = field(default_factory=Traits)
    rows: Sequence[Row] = ()
    ancestors: dict[str, PlannedRow] = field(default_factory=dict)  # by id: the runs of the sweeps that `from` leads to
    unselected: Sequence[Row] = ()  # the rows that `--where` left out
    strategy_notes: Sequence[str] = ()
    prediction: Prediction | None = None
    notes: Sequence[str] = ()
    left_out: int = 0  # other runs launched under its name, which are not among the rows
    # What a launch needs. A view from the index has none of it, and no planned rows.
    ledger: Ledger = field(default_factory=Ledger)  # on which its rows rest
    choices: Sequence[Choice] = ()  # that its rows rest on, and that are not recorded yet
    amendments: Sequence[Amendment] = ()
    groups: list[str] | None = None  # the walks, studies or branches that `--where` left
    of_ancestors: Mapping[str, Prediction] = field(default_factory=dict)  # the predictions of its chain's sweeps

    @property
    def plan(self) -> Plan:
        """A view from the index has to plan the sweep first."""
        return self.reader.plan

    @property
    def owner(self) -> Owner:
        return self.reader.owner

    @property
    def readings(self) -> Readings:
        return self.reader.readings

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
        about_rows = [*self.caveat_notes, *self._unreadable_notes()]
        return [*self.survey.notes, *self.strategy_notes, *about_rows, *about_messages, *self.notes]

    def _unreadable_notes(self) -> list[str]:
        reports = (ending.metrics for row in self.rows if (ending := row.status.record.ending))
        return notes_on_unreadable((name, value) for each in reports for name, (value, _) in each.items())

    @property
    def caveat_notes(self) -> list[str]:
        return notes_on((row.id, caveat) for row in self.rows for caveat in self.caveats(row))

    @cached_property
    def _examiners(self) -> dict[str | None, Examiner]:
        """By ancestor, and None for the sweep itself."""
        return {}

    def rows_of(self, ancestor: str | None) -> Sequence[Row]:
        return [row for row in self.ancestors.values() if row.run.sweep == ancestor] if ancestor else self.rows

    def examiner(self, ancestor: str | None = None) -> Examiner:
        if ancestor not in self._examiners:
            its, selected = self.reader.of(ancestor), self.rows_of(ancestor)
            rows = selected if ancestor else [*selected, *self.unselected]
            parents = {row.params[RUN_ID] for row in rows if RUN_ID in row.params}
            evidence = with_images(read_evidence(its.owner, (row.status.record.ending for row in rows), parents))
            unpassed = its.plan.unpassed if ancestor else self.unpassed
            self._examiners[ancestor] = Examiner(evidence, its.metric, rows, answered_from=selected, unpassed=unpassed)
        return self._examiners[ancestor]

    @cached_property
    def versions(self) -> Versions:
        """Those of all its rows, so that `--where` changes no version's name."""
        examiner = self.examiner()
        return Versions(examiner.evidence, examiner.rows) if self.unselected else examiner.versions

    @cached_property
    def _caveats(self) -> dict[int, tuple[Row, list[Caveat]]]:
        """By the identity of a row, since two points of one run may claim different values."""
        return {}

    def caveats(self, row: Row) -> list[Caveat]:
        if row.status.state not in FINISHED:
            return []
        if id(row) not in self._caveats:
            parent = self.ancestors.get(row.params.get(RUN_ID, "")) if self.ancestors else None
            examiner = self.examiner(row.run.sweep if isinstance(row, PlannedRow) else None)
            self._caveats[id(row)] = row, examiner.caveats(row, self.caveats(parent) if parent else [])
        return self._caveats[id(row)][1]

    def why_held(self, row: Row) -> Kind | None:
        """Say why a finished row does not count, or return None if it does."""
        kinds = {caveat.kind for caveat in self.caveats(row) if caveat.holds}
        return next((kind for kind in Kind if kind in kinds), None) if kinds else None

    def check_one_version(self) -> None:
        """Refuse to give one answer from rows of several versions."""
        if others := [row for row in self.points if self.why_held(row) is Kind.OTHER_VERSION]:
            clause = next(caveat.clause for caveat in self.caveats(others[0]) if caveat.kind is Kind.OTHER_VERSION)
            file = shlex.join([os.path.relpath(self.sweep.path), *self.sweep.overrides])
            raise SweepError(
                f"{len(others)} of the runs are of another version: {clause}; if that cannot change their results, run "
                f"`sweep accept {file}`, and otherwise `sweep launch {file} --retrain`"
            )

    def parent_metrics(self, row: Row) -> dict[str, Any]:
        """Return the columns `parent.METRIC`."""
        if not (self.sweep.parent and RUN_ID in row.params):
            return {}
        parent, metric = self.ancestors.get(row.params[RUN_ID]), self.sweep.parent.spec.metric
        ending = (parent.status.record if parent else self.store.read_or_explain(row.params[RUN_ID])).ending
        values = {metric.name: None} if metric else {}
        metrics = ending.metrics if ending and ending.state in FINISHED else {}
        for as_read in parent_as_read(
            self.examiner(row.run.sweep if isinstance(row, PlannedRow) else None).evidence, row
        )[-1:]:
            if not ending or ending.ended != as_read["ended"]:  # it has been deleted, or trained again
                metrics = as_read["metrics"]
        values |= {name: value for name, (value, _) in metrics.items()}
        columns = {f"{PARENT}.{name}": value for name, value in values.items()}
        return {name: value for name, value in columns.items() if name not in row.params}

    def caveat_text(self, row: Row) -> str:
        return "; ".join(caveat.clause for caveat in self.caveats(row))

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
        """Return the sweep's metric for a run that is done, if its row counts."""
        if not self.metric or row.status.state != State.DONE or self.why_held(row):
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
            "held": bool(self.why_held(row)),
            "code_version": self.versions.name(row),
            **row.params,
            "run_id": row.id,
            "state": row.status.state.value,
        }

    def with_rows(self, rows: Sequence[Row]) -> "View":
        kept = set(map(id, rows))
        return replace(self, rows=rows, unselected=[*self.unselected, *(r for r in self.rows if id(r) not in kept)])

    def with_notes(self, *notes: str) -> "View":
        return replace(self, notes=[*self.notes, *notes]) if notes else self

    @property
    def planned(self) -> list[PlannedRow]:
        return [row for row in self.rows if isinstance(row, PlannedRow)]

    @property
    def chain(self) -> list[PlannedRow]:
        """The planned rows, after those of the sweep's ancestors."""
        return [*self.ancestors.values(), *self.planned]

    def to_start(
        self, *, retries: Collection[str] | Literal[True] = (), limit: int | None = None
    ) -> tuple[list[PlannedRow], list[str]]:
        """Return the runs that a launch would want of those that `--where` left, and a note if the budget binds."""
        rows = {row.id: row for row in self.chain}
        question = Question(retries=retries, limit=limit)
        members, is_over_budget = admit(self.plan, self.ledger, [row.member for row in rows.values()], question)
        may_start_later = members and "gpu_hours" in self.sweep.spec.budget
        return [rows[member.run.id] for member in members], [REACHED] if is_over_budget and not may_start_later else []

    @cached_property
    def earlier_runs(self) -> list[tuple[dict[str, Any], Run, Ending]]:
        """Finished runs that were launched under this name and are not among the rows, from the newest launches."""
        found: list[tuple[dict[str, Any], Run, Ending]] = []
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
                            found.append((entry.params, Run.model_validate(entry.run), ending))
        return found


# Failed runs, grouped by cause.


def failures(view: View, state: State = State.FAILED) -> list[list[Row]]:
    """Group the runs in a state by cause, the commonest first."""
    groups: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in view.with_ancestors:
        if row.status.state == state:
            groups[signature(row.status.reason or "")][row.id] = row
    return sorted((list(group.values()) for group in groups.values()), key=len, reverse=True)


def main_log(view: View, row: Row) -> Path | None:
    """Return the log most worth opening: the first node's errors, if it wrote any."""
    if not row.status.record.attempts:
        return None
    logs = view.store.attempt(row.id, row.status.record.attempts).logs()
    return next((path for path in logs if path.stat().st_size), logs[0] if logs else None)
