"""A sweep as the commands see it: its points, each with the state of its run."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sweep_tool.errors import Origin, Problems, suggest
from sweep_tool.language.selection import select
from sweep_tool.planning.plan import Plan, expand_sweep
from sweep_tool.planning.run import Run
from sweep_tool.status.index import Index, Points
from sweep_tool.status.survey import Status, Survey
from sweep_tool.store.metrics import Last, last_values
from sweep_tool.store.records import FINISHED, Ending, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.project import store_path
from sweep_tool.sweepfile.schema import Metric
from sweep_tool.sweepfile.sweep import Sweep, load_sweep
from sweep_tool.worker.steering import expand

_MAX_EARLIER = 3000


@dataclass(slots=True)
class Row:
    id: str
    params: dict[str, Any]
    status: Status
    run: Run | None  # None if it is not current, or came from the index
    group: str = ""
    is_trunk: bool = False
    is_current: bool = True  # the file expands to it now


@dataclass
class View:
    sweep: Sweep
    store: Store
    survey: Survey
    index: Index
    varied: list[str]
    _plan: Plan | None  # None if the rows came from the index
    rows: list[Row] = field(default_factory=list)
    groups: list[str] | None = None  # the walks, studies or branches that `--where` left
    strategy_notes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.sweep.name

    @property
    def metric(self) -> Metric | None:
        return self.sweep.spec.metric

    @property
    def plan(self) -> Plan:
        assert self._plan, "a brief view has no plan"
        return self._plan

    @property
    def points(self) -> list[Row]:
        """The rows of the results."""
        return [row for row in self.rows if not row.is_trunk]

    @property
    def all_notes(self) -> list[str]:
        return [*self.survey.notes, *self.strategy_notes, *self.notes]

    def metrics(self, row: Row) -> Last:
        record = row.status.record
        if record.ending and record.ending.metrics:
            return record.ending.metrics
        return last_values(self.store.attempt(row.id, record.attempts))[0] if record.attempts else {}

    @cached_property
    def earlier_runs(self) -> list[tuple[Run, Ending]]:
        """Some finished runs that were launched under this name, and that are not among the rows."""
        found = []
        seen = {row.id for row in self.rows if row.run}
        for launch in reversed(self.store.launches(self.name)):
            for entry in launch.entries(skip=seen):
                ending = (
                    self.store.read(entry.id).ending
                    if entry.run and len(seen) < len(self.rows) + _MAX_EARLIER
                    else None
                )
                if ending:
                    seen.add(entry.id)
                    with suppress(ValueError):
                        found += [(Run.model_validate(entry.run), ending)] * (ending.state in FINISHED)
        return found

    def expand(self, preview: bool = False) -> None:
        """Set the rows to the sweep's points as they are now."""
        expansion = expand(self.plan, self.store, self.groups, preview=preview)
        members, self.strategy_notes = expansion.members, expansion.notes
        statuses = self.survey.statuses(member.run.id for member in members)
        self.rows = [Row(m.run.id, m.params, statuses[m.run.id], m.run, m.group, m.is_trunk) for m in members]

    def follow(self) -> None:
        """Look again at whatever can have changed."""
        if self.sweep.is_steered:
            self.survey = Survey(self.store, self.name, self.metric)
            self.expand()
        else:
            self.refresh({row.id for row in self.rows if row.status.state not in FINISHED})

    def refresh(self, ids: set[str] | None = None) -> None:
        """Look again at these runs, or at all."""
        self.survey = Survey(self.store, self.name, self.metric)
        statuses = self.survey.statuses({row.id for row in self.rows} if ids is None else ids)
        for row in self.rows:
            row.status = statuses.get(row.id, row.status)


def open_view(
    path: Path,
    overrides: Sequence[str] = (),
    where: str | None = None,
    everything: bool = False,
    live: bool = False,
    read_only: bool = False,
    preview: bool = False,
    brief: bool = False,
) -> View:
    """`everything` adds the other runs once launched under the sweep's name, and `live` those of them still going.

    `preview` adds the trials that a search would propose next. A `brief` view may lack its plan and its rows' runs.
    """
    problems = Problems()
    sweep = load_sweep(path, overrides, problems)
    store = Store(store_path(sweep.root))
    survey = Survey(store, sweep.name, sweep.spec.metric, read_only)
    index = Index(sweep, store)
    if points := index.points() if brief and not problems.found else None:
        view = View(sweep, store, survey, index, points.varied, None)
    else:
        plan = expand_sweep(sweep, problems)
        view = View(sweep, store, survey, index, plan.varied, plan)
        points = index.keep_points(plan) if brief else None
    if points:
        others = _fill_from_index(view, points)
    else:
        view.expand(preview)
        others = _others(view)
    left_out = 0
    for id, status in survey.statuses(others).items():
        if everything or (live and status.wanted):
            view.rows.append(
                Row(id, others[id], status, None, "", "trunk" in others[id] and bool(sweep.spec.branch), False)
            )
        else:
            left_out += bool(status.record.attempts or status.wanted)
    if left_out:
        view.notes.append(
            f"{left_out} other run{'s' * (left_out > 1)} once launched as {view.name}; --all includes them"
        )
    _check_metric(view)
    if where:
        kept = narrow(view, [where], Origin("--where"))
        view.notes += [f"none of the {len(view.points)} points meets --where"] * (not kept)
        view.groups = sorted({row.group for row in kept})
        if sweep.spec.branch:  # the trunks that are needed depend on the points that are
            view.expand()
            kept = view.rows + [row for row in kept if not row.is_current]
        view.rows = kept
    return view


def _check_metric(view: View) -> None:
    """Runs that finished under another metric stay done, so a misspelt one would be only a blank column."""
    done = (row for row in view.rows if row.status.state == State.DONE and not row.is_trunk)
    if view.metric and (first := next(done, None)):
        name = view.metric.name
        if not any(name in view.metrics(row) for row in itertools.chain([first], done)):
            view.notes.append(f"no done run has reported {name}{suggest(name, view.metrics(first))}")


def _others(view: View) -> dict[str, dict[str, Any]]:
    """The parameters of the other runs under the sweep's name."""
    current = {row.id for row in view.rows}
    launches = view.store.launches(view.name)
    return {entry.id: entry.params for launch in launches for entry in launch.entries(skip=current)}


def _fill_from_index(view: View, points: Points) -> dict[str, dict[str, Any]]:
    """Read only the runs that the index does not know to be finished, and bring it up to date. Returns `_others`."""
    key = view.index.runs_key(points)
    known = view.index.runs(key)
    present = view.store.run_ids() if known else set()
    endings = {id: Ending(*fields) for id, fields in known.endings.items() if id in present} if known else {}
    statuses = view.survey.statuses(id for id in points.ids if id not in endings)
    fresh = {id: each.record.ending for id, each in statuses.items() if each.state in FINISHED and each.record.ending}
    for id, ending in endings.items():
        statuses[id] = view.survey.finished(RunRecord(ending.attempt, ending), ending)
    view.rows = [Row(id, params, statuses[id], None) for id, params in zip(points.ids, points.params, strict=True)]
    others = known.others if known else _others(view)
    if fresh or not known:
        view.index.keep_runs(key, endings | fresh, others)
    return others


def narrow(view: View, rules: Sequence[str], origin: Origin) -> list[Row]:
    """The points that meet rules over their parameters, state and metrics."""
    metric, rows = view.metric, view.points
    table: list[dict[str, Any]] = [{metric.name: None} if metric else {} for _ in rows]
    for values, row in zip(table, rows, strict=True):
        values.update({name: value for name, (value, _) in view.metrics(row).items()})
        values.update(row.params, run_id=row.id, state=row.status.state.value)
    return [row for row, keep in zip(rows, select(table, rules, origin), strict=True) if keep]
