"""`budget`: what a sweep has spent, and which new runs still fit."""

import time
from collections.abc import Iterable

from sweep_tool.attempt.outcome import last_activity
from sweep_tool.planning.run import Run
from sweep_tool.store.records import FINISHED, Ending, State
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.strategy_schema import Budget

REACHED = "the budget is reached, so no more runs start; raise it to go on"


class Spending:
    """Counts every run that was launched under a sweep's name."""

    def __init__(self, store: Store, sweep: str) -> None:
        self.store = store
        self.sweep = sweep
        self._finished: dict[str, Ending] = {}

    def gpu_hours(self) -> float:
        seconds = 0.0
        for id in {id for launch in self.store.launches(self.sweep) for id in launch.wanted()}:
            record = None if id in self._finished else self.store.read(id)
            ending = record.ending if record else self._finished[id]
            if record and record.claim:
                attempt = self.store.attempt(id, record.attempts)
                ending = attempt.previous_ending()
                alive = self.store.workers.last_beat(record.claim.worker) or last_activity(attempt)
                seconds += record.claim.gpus * max(
                    0.0, min(time.time(), alive + record.claim.lease) - record.claim.started
                )
            if ending:
                seconds += ending.gpu_seconds
                if ending.state in FINISHED:
                    self._finished[id] = ending
        return seconds / 3600

    def committed(self) -> dict[str, float]:
        """The FLOPs of each run that has started or is queued. One stopped for good counts as far as it got."""
        costs: dict[str, float] = {}
        for launch in self.store.launches(self.sweep):
            wanted, is_open = launch.wanted(), launch.is_open()
            for entry in launch.entries(skip=costs):
                record = self.store.read(entry.id) if entry.id in wanted else None
                if record and entry.run and (record.attempts or is_open):
                    steps, ending = entry.run["trainer"].get("steps"), record.ending
                    stopped = ending and ending.state in (State.PRUNED, State.DIVERGED, State.FAILED) and steps
                    share = min(1.0, (ending.furthest or 0) / steps) if ending and stopped else 1.0
                    costs[entry.id] = share * (entry.run.get("flops") or 0.0)
        return costs

    def affordable(self, budget: Budget, runs: Iterable[Run]) -> set[str]:
        """Runs that have begun may always finish. New ones are taken in order, up to the first that does not fit."""
        costs = self.committed()
        spent = sum(costs.values())
        exhausted = budget.gpu_hours is not None and self.gpu_hours() >= budget.gpu_hours
        allowed = set()
        for run in runs:
            if run.id not in costs:
                spent += run.flops or 0.0
                costs[run.id] = 0.0
                exhausted |= spent > (budget.flops or spent) or len(costs) > (budget.runs or len(costs))
                if exhausted:
                    continue
            allowed.add(run.id)
        return allowed
