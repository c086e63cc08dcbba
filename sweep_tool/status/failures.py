"""Failed runs, grouped by cause."""

from collections import defaultdict
from pathlib import Path

from sweep_tool.status.rows import Row
from sweep_tool.status.view import View
from sweep_tool.store.records import State
from sweep_tool.worker.early_failure import signature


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
