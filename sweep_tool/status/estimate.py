"""How far runs have got and how long they will take, judged by those that have finished."""

import bisect
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sweep_tool.attempt.outcome import LOSS_NAMES
from sweep_tool.language.values import is_number
from sweep_tool.planning.run import Run
from sweep_tool.status.view import Row, View
from sweep_tool.store.metrics import latest
from sweep_tool.store.records import Ending, State


@dataclass(frozen=True)
class Progress:
    step: float | None = None
    share: float | None = None  # of its steps
    loss: str = ""  # with its name


def progress(view: View, row: Row) -> Progress:
    """Of a running run."""
    rows = latest(view.store.attempt(row.id, row.status.record.attempts))
    if not rows:
        return Progress()
    step, total = rows[-1][0], row.run.trainer.steps if row.run else row.params.get("steps")
    names = (*LOSS_NAMES, view.metric and view.metric.name)
    losses = ((name, values[name]) for name in names for _, values in reversed(rows) if name in values)
    share = min(1.0, max(0.0, step / total)) if step is not None and is_number(total) and total else None
    return Progress(step, share, next((f"{name} {loss:.4f}" for name, loss in losses if not isinstance(loss, str)), ""))


def _work(run: Run | None) -> float:
    """The log of its FLOPs, or of its steps."""
    return math.log(max((run and (run.flops or run.trainer.steps)) or 1.0, 1.0))


def _kind(run: Run) -> tuple[object, ...]:
    """Runs of one kind are alike in speed."""
    resources = run.resources
    return *run.trainer.command, resources.nodes, resources.gpus, resources.cpus


class Durations:
    """Scales the time of the finished run that is nearest in work, by how time has grown with work so far."""

    def __init__(self, rows: Iterable[Row], earlier: Iterable[tuple[Run, Ending]] = ()) -> None:
        seen: dict[tuple[object, ...], dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
        for run, ending in (*((row.run, row.status.record.ending) for row in rows), *earlier):
            if run and ending and ending.state == State.DONE and ending.seconds > 0:
                seen[_kind(run)][_work(run)].append(math.log(ending.seconds))
        self.known: dict[tuple[object, ...], tuple[list[float], list[float], float]] = {}
        for kind, times in seen.items():
            works = sorted(times)
            logs = [statistics.fmean(times[work]) for work in works]
            slope = statistics.linear_regression(works, logs).slope if works[-1] - works[0] > 0.5 else 1.0
            self.known[kind] = works, logs, min(1.0, max(0.0, slope))

    def seconds(self, row: Row) -> float | None:
        if not row.run or _kind(row.run) not in self.known:
            return None
        works, logs, slope = self.known[_kind(row.run)]
        work = _work(row.run)
        above = min(bisect.bisect(works, work), len(works) - 1)
        nearest = min(above, max(0, above - 1), key=lambda index: abs(works[index] - work))
        gap = work - works[nearest]
        # Small runs are mostly start-up. Far beyond them, time grows in proportion to work.
        return math.exp(logs[nearest] + slope * gap + (1 - slope) * max(0.0, gap - math.log(30)))


def time_left(view: View, running: list[tuple[Row, Progress]], waiting: list[Row], now: float) -> float | None:
    """For these runs, if they go on as many at a time as now."""
    durations = Durations(view.rows)
    left, wholes, ratios = [], [], []
    for row, reached in running:
        elapsed = now - row.status.record.claim.started if row.status.record.claim else 0.0
        whole = expected = durations.seconds(row)
        if reached.share and (expected is None or reached.share >= 0.5 or elapsed > expected):
            whole = elapsed / reached.share  # earlier on, that is mostly start-up
            ratios += [whole / expected] if expected else []
        if whole is not None:
            wholes.append(whole)
            left.append(whole * (1 - reached.share) if reached.share else max(0.0, whole - elapsed))
    if not left:
        return None
    pace = statistics.median(ratios or [1.0])
    queued = sum(pace * seconds if (seconds := durations.seconds(row)) else max(wholes) for row in waiting)
    return max(*left, (sum(left) + queued) / len(running))
