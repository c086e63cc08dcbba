"""How far runs have got and how long they will take, judged by those that have finished."""

import bisect
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.choose.timing import Finished, Times
from sweep_tool.planning.run import Run
from sweep_tool.roles import TRAINING_LOSSES
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.store.metrics import Report, last_reported, latest
from sweep_tool.store.records import Ending, State, Step
from sweep_tool.store.runs import Attempt
from sweep_tool.text import span

_HUNG = 300.0  # seconds without a new step, at least
_START_UP_RANGE = math.log(30)  # past 30 times the work of any finished run, start-up is taken to be negligible


@dataclass(frozen=True)
class Progress:
    step: float | None = None
    share: float | None = None  # of its steps
    loss: str = ""  # with its name
    seconds_left: float | None = None  # at the pace of this attempt
    trouble: str | None = None  # that it hangs, or that its loss is NaN

    @property
    def how_far(self) -> str:
        if self.share is not None:
            return f"{self.share:.0%}"
        return f"step {self.step:g}" if self.step else ""


def progress(view: View, row: Row) -> Progress:
    """Read how far a running run has got."""
    attempt = view.store.attempt(row.id, row.status.record.attempts)
    reports = latest(attempt)
    if not reports:
        return Progress()
    step = reports[-1].step
    share = min(1.0, max(0.0, step / row.steps)) if step is not None and row.steps else None
    names = [*TRAINING_LOSSES, view.metric.name] if view.metric else TRAINING_LOSSES
    found = ((name, values.get(name)) for name in names for _, values in reversed(reports))
    loss = next((f"{name} {value:.4f}" for name, value in found if isinstance(value, int | float)), "")
    left = _seconds_left(attempt, row, reports[0].step, step)
    return Progress(step, share, loss, left, _broken_loss(reports) or _hang(view, attempt, row, reports))


def _broken_loss(reports: list[Report]) -> str | None:
    """One NaN may pass, as under fp16."""
    for name in TRAINING_LOSSES:
        last = [values[name] for _, values in reports if isinstance(values.get(name), float)][-2:]
        if len(last) == 2 and not any(map(math.isfinite, last)):
            return f"its {name} is {last[-1]}"
    return None


def _hang(view: View, attempt: Attempt, row: Row, reports: list[Report]) -> str | None:
    steps = sorted({report.step for report in reports if report.step is not None})
    claim, reported = row.status.record.claim, last_reported(attempt)
    if not (claim and steps) or (row.steps and steps[-1] >= row.steps - 1):
        return None
    before = attempt.previous_ending()
    trained = steps[-1] - min((before.furthest or 0) if before else 0, steps[0])
    between = steps[-1] - steps[-2] if steps[1:] else trained
    usual = max(0.0, reported - claim.started) * (between / trained if trained else 1)  # between two reports
    idle = view.store.now() - reported
    return f"it has been at step {steps[-1]:g} for {span(idle)}" if idle > max(_HUNG, 10 * usual) else None


def _seconds_left(attempt: Attempt, row: Row, earliest: Step, step: Step) -> float | None:
    """`earliest` is some step that this attempt has reported. It may have gone back further than the last one got."""
    claim = row.status.record.claim
    if not (claim and row.steps and step and step < row.steps):
        return None
    before = attempt.previous_ending()
    start = min((before.furthest or 0) if before else 0, earliest or 0)
    return max(0.0, time.time() - claim.started) * (row.steps - step) / (step - start) if step > start else None


def _log_work(run: Run) -> float:
    """Return the log of a run's FLOPs or, failing that, of its steps."""
    return math.log(max(run.flops or run.trainer.steps or 1.0, 1.0))


def _kind(run: Run) -> Hashable:
    """Return what runs must share in order to be alike in speed."""
    resources = run.resources
    return *run.trainer.command, resources.nodes, resources.gpus, resources.cpus


def _program(run: Run) -> Hashable:
    """The same for the speed law, which allows for the number of GPUs."""
    return tuple(run.trainer.command) if run.resources.gpus else _kind(run)


class _Trend:
    """How time has grown with work, among the finished runs of one kind. Both are logs."""

    def __init__(self, times: dict[float, list[float]]) -> None:
        self.works = sorted(times)
        self.times = [statistics.fmean(times[work]) for work in self.works]
        self.slope = 1.0
        if max(self.works) - min(self.works) > 0.5:
            self.slope = min(1.0, max(0.0, statistics.linear_regression(self.works, self.times).slope))

    def seconds(self, work: float) -> float:
        """Scale the time of the finished run that is nearest in work."""
        above = min(bisect.bisect(self.works, work), len(self.works) - 1)
        nearest = min(above, max(0, above - 1), key=lambda index: abs(self.works[index] - work))
        gap = work - self.works[nearest]
        # Small runs are mostly start-up. Far beyond them, time grows in proportion to work.
        far = max(0.0, gap - _START_UP_RANGE)
        return math.exp(self.times[nearest] + self.slope * gap + (1 - self.slope) * far)


class Durations:
    """Runs that have a size and a measured pace go by the speed law. Others go by how time has grown with work."""

    def __init__(self, view: View, earlier: Iterable[tuple[Mapping[str, Any], Run, Ending]] = ()) -> None:
        times: dict[Hashable, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
        finished: dict[Hashable, list[Finished]] = defaultdict(list)
        self.gpus: dict[Hashable, float] = {}  # that the last run of each command had
        own = ((row.params, row.run, ending) for row in view.chain if (ending := row.status.record.ending))
        for params, run, ending in sorted((*own, *earlier), key=lambda each: each[2].ended):
            if ending.state == State.DONE and ending.seconds > 0:
                times[_kind(run)][_log_work(run)].append(math.log(ending.seconds))
                if run.flops and (timed := ending.timed(run.trainer.steps)) and not run.needs:
                    spent = (ending.gpu_seconds or ending.seconds) / 3600
                    finished[_program(run)].append(Finished(params, run.flops, timed, spent))
                    self.gpus[_program(run)] = timed.gpus
        self.trends = {kind: _Trend(by_work) for kind, by_work in times.items()}
        self.laws = {program: Times(view.roles, view.varied, runs) for program, runs in finished.items()}

    def seconds(self, row: Row) -> float | None:
        """Estimate how long a run takes. Return None if no run of its kind has finished."""
        if not isinstance(row, PlannedRow):
            return None
        resources, program = row.run.resources, _program(row.run)
        if program in self.laws:
            gpus = resources.nodes * resources.gpus if resources.gpus else self.gpus[program]
            if hours := self.laws[program].hours(row.params, row.run.flops, gpus):
                return 3600 * hours / (gpus or 1)
        trend = self.trends.get(_kind(row.run))
        return trend.seconds(_log_work(row.run)) if trend else None


def time_to_the_end(view: View) -> float | None:
    """Estimate the seconds until all the runs that are running or queued have ended."""
    rows = one_per_run(view.with_ancestors)
    running = [(row, progress(view, row)) for row in rows if row.status.state == State.RUNNING]
    waiting = [row for row in rows if row.status.wanted and row.status.state != State.RUNNING]
    return time_left(view, running, waiting, time.time()) if running else None


def time_left(view: View, running: list[tuple[Row, Progress]], waiting: list[Row], now: float) -> float | None:
    """Estimate the seconds until these runs have ended, if as many go on at a time as now."""
    durations = Durations(view)
    remainders, totals, slowdowns = [], [], []
    for row, reached in running:
        claim = row.status.record.claim
        elapsed = now - claim.started if claim else 0.0
        total = expected = durations.seconds(row)
        # Early on, a run's own pace is mostly start-up, so the finished runs are the better guide.
        if reached.share and (expected is None or reached.share >= 0.5 or elapsed > expected):
            total = reached.seconds_left / (1 - reached.share) if reached.seconds_left else elapsed / reached.share
            if expected:
                slowdowns.append(total / expected)
        if total is not None:
            totals.append(total)
            remainders.append(total * (1 - reached.share) if reached.share else max(0.0, total - elapsed))
    if not remainders:
        return None
    slowdown = statistics.median(slowdowns or [1.0])
    queued = 0.0
    for row in waiting:
        expected = durations.seconds(row)
        queued += slowdown * expected if expected else max(totals)
    return max(*remainders, (sum(remainders) + queued) / len(running))
