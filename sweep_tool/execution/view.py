"""A sweep as the commands see it: its points, each with the state of its run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweep_tool.errors import Origin
from sweep_tool.execution.survey import Status, Survey
from sweep_tool.planning.plan import Plan, make_plan
from sweep_tool.planning.project import store_path
from sweep_tool.planning.run import Run
from sweep_tool.planning.schema import Metric
from sweep_tool.planning.selection import select
from sweep_tool.store.metrics import Last, last_values
from sweep_tool.store.store import Store


@dataclass(slots=True)
class Row:
    id: str
    params: dict[str, Any]
    status: Status
    run: Run | None  # None for a run that the file no longer expands to


@dataclass
class View:
    plan: Plan
    store: Store
    survey: Survey
    rows: list[Row]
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

    def metrics(self, row: Row) -> Last:
        record = row.status.record
        if record.ending and record.ending.metrics:
            return record.ending.metrics
        return last_values(self.store.attempt(row.id, record.attempts))[0] if record.attempts else {}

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
) -> View:
    """`everything` adds the other runs once launched under the sweep's name, and `live` those of them still going."""
    plan = make_plan(path, overrides)
    store = Store(store_path(plan.sweep.root))
    survey = Survey(store, plan.sweep.name, read_only)
    current = {point.run.id for point in plan.points}
    launches = store.launches(plan.sweep.name)
    others = {entry.id: entry.params for launch in launches for entry in launch.entries(skip=current)}
    statuses = survey.statuses(current | others.keys())
    rows = [Row(point.run.id, point.params, statuses[point.run.id], point.run) for point in plan.points]
    others = {id: params for id, params in others.items() if statuses[id].record.attempts or statuses[id].wanted}
    shown = {id for id in others if everything or (live and statuses[id].wanted)}
    rows += [Row(id, params, statuses[id], None) for id, params in others.items() if id in shown]
    view = View(plan, store, survey, rows)
    if left_out := len(others) - len(shown):
        view.notes.append(
            f"{left_out} other run{'s' * (left_out > 1)} once launched as {view.name}; --all includes them"
        )
    if where:
        view.rows = narrow(view, [where], Origin("--where"))
    return view


def narrow(view: View, rules: Sequence[str], origin: Origin) -> list[Row]:
    """The rows that meet rules over their parameters, state and metrics."""
    metric = view.metric
    table: list[dict[str, Any]] = [{metric.name: None} if metric else {} for _ in view.rows]
    for values, row in zip(table, view.rows, strict=True):
        values.update({name: value for name, (value, _) in view.metrics(row).items()})
        values.update(row.params, run_id=row.id, state=row.status.state.value)
    return [row for row, keep in zip(view.rows, select(table, rules, origin), strict=True) if keep]
