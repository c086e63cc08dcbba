"""What a sweep has spent, and what that has bought for its target."""

import time
from dataclasses import asdict, dataclass
from typing import Any, TypedDict

from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.status.estimate import progress
from sweep_tool.status.view import View
from sweep_tool.store.records import FINISHED, State
from sweep_tool.text import span

# The compute that has been spent and that is still to spend, by state.


@dataclass
class _Total:
    runs: int = 0
    flops_spent: float = 0.0
    flops_to_spend: float = 0.0  # by failed and cancelled runs, only if they are retried
    gpu_hours: float = 0.0
    seconds: float = 0.0


def spending(view: View) -> list[dict[str, Any]]:
    """Return a total for each state that some run is in, and then one for all."""
    totals = {name: _Total() for name in [*(state.value for state in State), "all"]}
    for row in one_per_run(view.rows):
        state, record = row.status.state, row.status.record
        flops, share = row.flops or 0.0, _share_trained(view, row)
        seconds = record.ending.seconds if record.ending else 0.0
        gpu_seconds = record.ending.gpu_seconds if record.ending else 0.0
        if state == State.RUNNING and record.claim:
            elapsed = max(0.0, time.time() - record.claim.started)
            seconds += elapsed
            gpu_seconds += elapsed * record.claim.gpus
        for total in (totals[state.value], totals["all"]):
            total.runs += 1
            total.flops_spent += flops * share
            total.gpu_hours += gpu_seconds / 3600
            total.seconds += seconds
            if state not in (*FINISHED, State.PRUNED):
                total.flops_to_spend += flops * (1 - share)
    return [
        {"state": name, "time": span(total.seconds), **asdict(total)} for name, total in totals.items() if total.runs
    ]


def _share_trained(view: View, row: Row) -> float:
    state, ending = row.status.state, row.status.record.ending
    if state == State.DONE:
        return 1.0
    if state == State.RUNNING:
        return progress(view, row).share or 0.0
    if ending and ending.furthest is not None and row.steps:
        return min(1.0, max(0.0, ending.furthest / row.steps))
    return 1.0 if state == State.DIVERGED else 0.0


# Under `target`: the prediction, the points that were chosen, and how the interval narrowed.


class ChosenPoint(TypedDict):
    run: str
    forecasts: list[dict[str, Any]]  # from the points up to this one; empty where the law was not refitted


class TargetContent(TypedDict):
    forecasts: list[dict[str, Any]]
    points: int
    candidates: int
    share_of_grid: float | None  # of its FLOPs
    choices: list[ChosenPoint]


def target(view: View) -> TargetContent | None:
    prediction = view.prediction
    if prediction is None:
        return None
    share = None
    if prediction.flops is not None and prediction.grid_flops:
        share = prediction.flops / prediction.grid_flops
    return TargetContent(
        forecasts=[forecast.as_json() | forecast.of_loss for forecast in prediction.forecasts()],
        points=prediction.points,
        candidates=prediction.candidates,
        share_of_grid=share,
        choices=[
            ChosenPoint(run=stage.run_id, forecasts=[forecast.as_json() for forecast in stage.forecasts])
            for stage in prediction.stages()
        ],
    )
