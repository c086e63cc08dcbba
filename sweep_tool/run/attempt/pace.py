"""Timing an attempt's steps, from its first report on. That leaves out start-up, and counts no step twice."""

from sweep_tool.store.metrics import last_reported, latest
from sweep_tool.store.records import Claim, Pace
from sweep_tool.store.runs import Attempt

_SHORTEST = 0.5  # seconds, in which a pace can be told


class Stopwatch:
    def __init__(self, attempt: Attempt, claim: Claim) -> None:
        self.attempt, self.claim = attempt, claim
        self.first: tuple[float, float] | None = None  # a step, and when it was reported

    def _now(self) -> tuple[float, float] | None:
        steps = [report.step for report in latest(self.attempt) if report.step]
        return (steps[-1], last_reported(self.attempt)) if steps else None

    def look(self) -> None:
        self.first = self.first or self._now()

    def pace(self, before: Pace | None) -> Pace | None:
        """Add this attempt to the earlier ones, unless they had other GPUs."""
        last = self._now() if self.first else None
        if not (self.first and last and last[0] > self.first[0] and last[1] - self.first[1] > _SHORTEST):
            return before
        pace = Pace(last[0] - self.first[0], round(last[1] - self.first[1], 3), self.claim.gpus, self.claim.gpu_kind)
        if before and (before.gpus, before.gpu_kind) == (pace.gpus, pace.gpu_kind):
            return pace._replace(steps=pace.steps + before.steps, seconds=pace.seconds + before.seconds)
        return pace
