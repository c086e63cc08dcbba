"""Which of a sweep's runs a launch would want."""

from sweep_tool.status.rows import PlannedRow, one_per_run
from sweep_tool.status.view import PlannedView
from sweep_tool.store.records import State
from sweep_tool.store.state import should_run
from sweep_tool.worker.budget import REACHED


def to_start(view: PlannedView, *, retry: bool = False, limit: int | None = None) -> list[PlannedRow]:
    """Return a row for each run that a launch would want now, including those that are running already.

    If the budget holds some back, the view gets a note that says so.
    """
    rows = [row for row in one_per_run(view.chain) if _is_wanted(view, row, retry=retry)][:limit]
    allowed = view.histories.affordable(view.design, [row.run for row in rows])
    if len(allowed) < len(rows):
        view.notes.append(REACHED)
    return [row for row in rows if row.id in allowed]


def _is_wanted(view: PlannedView, row: PlannedRow, *, retry: bool) -> bool:
    if row.status.record.is_unreadable:  # it may well be done
        return False
    if row.is_blocked and row.status.state == State.NEW:
        return False
    if row.status.record.cancelled and not retry:  # it may still be running, to save its checkpoint
        return False
    return should_run(row.status.state, retry=retry, prunes=view.traits.prunes)
