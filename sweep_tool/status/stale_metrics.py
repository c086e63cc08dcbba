"""Whether a done run's result is from the end of its training. Stopping early is legitimate, so it stays done."""

from sweep_tool.status.rows import Row
from sweep_tool.store.metrics import last_values
from sweep_tool.store.records import Ending
from sweep_tool.store.store import Store

_SLACK = 0.01  # of the steps: a trainer that counts from 0, or reports every few steps, ends a little short
_TRAILING_CALLS = 10  # calls of wandb.log that may follow the one with the result


def staleness(store: Store, row: Row, metric: str | None) -> str | None:
    """Return a clause that says where the row's result is really from, or None if it is from the end."""
    ending = row.status.record.ending
    assert ending
    may_count_calls = bool(row.label and row.label.may_count_calls)
    planned = None if may_count_calls else row.steps
    steps = {name: step for name, (_, step) in ending.metrics.items() if step is not None}
    if f"{metric}.last" in steps:  # its result is its best value, which may well be an early one
        metric = f"{metric}.last"
    reached = max(steps.values(), default=None)
    last = planned or reached
    least_slack = _TRAILING_CALLS if may_count_calls else 1

    def is_short(step: float) -> bool:
        return last is not None and last - step > max(least_slack, _SLACK * last)

    expected = row.label.last_steps.get(metric or "") if row.label else None
    if metric in steps and is_short(steps[metric]) and steps[metric] != expected:
        return f"{metric} is from step {steps[metric]:,.0f} of {last:,.0f}"
    if reached is not None and is_short(reached):
        return f"its last report is from step {reached:,.0f} of {last:,.0f}"
    is_known_to_be_last = metric in steps and planned is not None
    if metric and not is_known_to_be_last and metric in _inherited(store, row, ending):
        return f"{metric} is from an earlier attempt, which did not finish"
    return None


def _inherited(store: Store, row: Row, ending: Ending) -> list[str]:
    if ending.attempt == 1:
        return []
    if ending.inherited is None:  # the first release did not record it
        ending.inherited = last_values(store.last_attempt(row.id, row.status.record)).inherited
    return ending.inherited
