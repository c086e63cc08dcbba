"""A sweep as the commands see it: its points, each with the state of its run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sweep_tool.errors import Origin
from sweep_tool.execution.steering import expand
from sweep_tool.execution.survey import Status, Survey
from sweep_tool.planning.plan import Plan, make_plan
from sweep_tool.planning.project import store_path
from sweep_tool.planning.run import Run
from sweep_tool.planning.schema import Metric
from sweep_tool.planning.selection import select
from sweep_tool.store.metrics import Last, last_values
from sweep_tool.store.records import FINISHED, Ending
from sweep_tool.store.store import Store

_MAX_EARLIER = 3000


@dataclass(slots=True)
class Row:
    id: str
    params: dict[str, Any]
    status: Status
    run: Run | None  # None for a run that the file no longer expands to
    group: str = ""
    is_trunk: bool = False


@dataclass
class View:
    plan: Plan
    store: Store
    survey: Survey
    rows: list[Row] = field(default_factory=list)
    groups: list[str] | None = None  # the walks, studies or branches that `--where` left
    strategy_notes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.plan.sweep.name

    @property
    def metric(self) -> Metric | None:
        return self.plan.sweep.spec.metric

    @property
    def varied(self) -> list[str]:
        return self.plan.varied

    @property
    def points(self) -> list[Row]:
        """The rows of the results."""
        return [row for row in self.rows if not row.is_trunk]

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

    def expand(self, preview: bool = False, others: Sequence[str] = ()) -> dict[str, Status]:
        """Set the rows to the sweep's points as they are now. Returns their statuses, and those of `others`."""
        expansion = expand(self.plan, self.store, self.groups, preview=preview)
        members, self.strategy_notes = expansion.members, expansion.notes
        statuses = self.survey.statuses([*(member.run.id for member in members), *others])
        self.rows = [Row(m.run.id, m.params, statuses[m.run.id], m.run, m.group, m.is_trunk) for m in members]
        return statuses

    def refresh(self, ids: set[str] | None = None) -> None:
        """Look again at these runs, or at all."""
        self.survey = Survey(self.store, self.name)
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
) -> View:
    """`everything` adds the other runs once launched under the sweep's name, and `live` those of them still going.

    `preview` adds the trials that a search would propose next.
    """
    plan = make_plan(path, overrides)
    store = Store(store_path(plan.sweep.root))
    view = View(plan, store, Survey(store, plan.sweep.name, read_only))
    planned = () if plan.sweep.is_steered else {point.run.id for point in plan.points}
    others = {entry.id: entry.params for launch in store.launches(view.name) for entry in launch.entries(skip=planned)}
    statuses = view.expand(preview, list(others))
    for row in view.rows:
        others.pop(row.id, None)
    left_out = 0
    for id, params in others.items():
        if everything or (live and statuses[id].wanted):
            view.rows.append(Row(id, params, statuses[id], None, is_trunk="trunk" in params and bool(plan.forks)))
        else:
            left_out += bool(statuses[id].record.attempts or statuses[id].wanted)
    if left_out:
        view.notes.append(
            f"{left_out} other run{'s' * (left_out > 1)} once launched as {view.name}; --all includes them"
        )
    if where:
        kept = narrow(view, [where], Origin("--where"))
        view.groups = sorted({row.group for row in kept})
        if plan.forks:  # the trunks that are needed depend on the points that are
            view.expand()
            kept = view.rows + [row for row in kept if not row.run]
        view.rows = kept
    return view


def narrow(view: View, rules: Sequence[str], origin: Origin) -> list[Row]:
    """The points that meet rules over their parameters, state and metrics."""
    metric, rows = view.metric, view.points
    table: list[dict[str, Any]] = [{metric.name: None} if metric else {} for _ in rows]
    for values, row in zip(table, rows, strict=True):
        values.update({name: value for name, (value, _) in view.metrics(row).items()})
        values.update(row.params, run_id=row.id, state=row.status.state.value)
    return [row for row, keep in zip(rows, select(table, rules, origin), strict=True) if keep]
