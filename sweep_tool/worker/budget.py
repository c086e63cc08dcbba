"""`budget`: what a sweep has spent, and which new runs still fit."""

import time
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sweep_tool.attempt.outcome import last_activity
from sweep_tool.planning.run import Run
from sweep_tool.store.cache import Cache
from sweep_tool.store.launches import Entry, Launch
from sweep_tool.store.names import short_hash
from sweep_tool.store.ownership import Owner
from sweep_tool.store.records import FINISHED, Ending, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import state_of
from sweep_tool.strategies.history import TRUNK, UNDER_WAY, Charge
from sweep_tool.sweepfile.strategy_schema import Budget

REACHED = "the budget is reached, so no more runs start; raise it to go on"
_STOPPED_FOR_GOOD = (State.PRUNED, State.DIVERGED, State.FAILED)
_WORTH_SHARING = 50  # runs


@dataclass
class _GpuSeconds:
    """Those of a sweep's finished runs, cached so that each job of a large sweep need not read them all."""

    by_run: dict[str, float]


class Spending:
    """Counts every run that a sweep has ever launched, or that a later sweep of a chain has launched for it."""

    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.store = owner.project.store
        self._seen: dict[str, Launch] = {}
        self._cache = Cache(self.store, f"{short_hash(owner.name)}.gpu-time", _GpuSeconds)
        self._unshared = 0  # finished runs that the cache lacks

    @cached_property
    def _finished(self) -> _GpuSeconds:
        return self._cache.load() or _GpuSeconds({})

    def _launches(self) -> list[tuple[Launch, str | None]]:
        """List the launches that may have its runs, each with the `Entry.ancestor` that those have."""
        own: list[tuple[Launch, str | None]] = [(launch, None) for launch in self.owner.launches(self._seen)]
        return own + [(launch, self.owner.name) for launch in self.owner.descendant_launches()]

    def gpu_hours(self) -> float:
        ids: set[str] = set()
        for launch, ancestor in self._launches():
            if launch.is_readable() and launch.manifest.ancestors:
                ids.update(entry.id for entry in launch.entries() if entry.ancestor == ancestor)
            else:
                ids.update(launch.wanted())
        started = ids & self.store.run_ids()
        seconds = sum(map(self._gpu_seconds, started))
        if self._unshared >= _WORTH_SHARING:  # of workers that save at once the last wins, which loses only time
            self._cache.save(self._finished)
            self._unshared = 0
        return seconds / 3600

    def _gpu_seconds(self, run_id: str) -> float:
        if run_id in self._finished.by_run:
            return self._finished.by_run[run_id]
        try:
            record = self.store.read(run_id)
        except PermissionError:  # asking again would not help, so what it spent is unknown
            return 0.0
        if claim := record.claim:
            attempt = self.store.attempt(run_id, record.attempts)
            before = attempt.previous_ending()
            last_sign = self.store.workers.last_beat(claim.worker) or last_activity(attempt)
            until = min(time.time(), last_sign + claim.lease)  # a lost worker's trainer ends with its lease
            return (before.gpu_seconds if before else 0.0) + claim.gpus * max(0.0, until - claim.started)
        if record.ending is None:
            return 0.0
        if record.ending.state in FINISHED:
            self._finished.by_run[run_id] = record.ending.gpu_seconds
            self._unshared += 1
        return record.ending.gpu_seconds

    def committed(self) -> dict[str, float]:
        """Return the FLOPs of each run that has started or is queued."""
        costs: dict[str, float] = {}
        for launch, ancestor in self._launches():
            for entry, record in self._committed(launch, ancestor, skip=costs):
                costs[entry.id] = _flops(entry, record.ending)
        return costs

    def charges(self) -> dict[str, Charge]:
        """Return what counts against the budget of a strategy that keeps it: the runs that it has started or queued."""
        found: dict[str, Charge] = {}
        for launch, ancestor in self._launches():
            if not (launch.is_readable() and launch.manifest.terms(ancestor).keeps_budget):
                continue
            for entry, record in self._committed(launch, ancestor, skip=found):
                if not entry.run.get("is_outside_budget"):
                    state = state_of(record).state
                    found[entry.id] = Charge(
                        flops=_flops(entry, record.ending) if entry.run.get("flops") else 1.0,
                        gpu_hours=0.0 if record.is_unreadable else self._gpu_seconds(entry.id) / 3600,
                        is_done=state == State.DONE,
                        is_under_way=state in UNDER_WAY,
                        is_trunk=TRUNK in entry.params,
                    )
        return found

    def _committed(
        self, launch: Launch, ancestor: str | None, skip: Container[str]
    ) -> Iterator[tuple[Entry, RunRecord]]:
        wanted, is_open = launch.wanted(), launch.is_open()
        may_have_dropped = is_open and launch.is_superseded()
        for entry in launch.entries(skip=skip):
            if entry.id in wanted and entry.run and entry.ancestor == ancestor:
                record = self.store.read_or_explain(entry.id)
                is_queued = is_open and not (may_have_dropped and launch.has_dropped(entry.id))
                if record.attempts or is_queued or record.is_unreadable:  # it may have spent all that was planned
                    yield entry, record

    def affordable(self, budget: Budget, runs: Iterable[Run]) -> set[str]:
        """Return the ids of the runs that may go on.

        Runs that have begun may always finish. New ones are taken in order, up to the first that does not fit.
        """
        costs = self.committed()
        flops, count = sum(costs.values()), len(costs)
        is_exhausted = budget.gpu_hours is not None and self.gpu_hours() >= budget.gpu_hours
        allowed = set()
        for run in runs:
            if run.id not in costs:
                flops, count = flops + (run.flops or 0.0), count + 1
                if (budget.flops and flops > budget.flops) or (budget.runs and count > budget.runs):
                    is_exhausted = True
            if run.id in costs or not is_exhausted:
                allowed.add(run.id)
        return allowed


def _flops(entry: Entry, ending: Ending | None) -> float:
    """Return what a run costs. One that has stopped for good counts only as far as it got."""
    flops, steps = entry.run.get("flops") or 0.0, entry.run["trainer"].get("steps")
    if ending and steps and ending.state in _STOPPED_FOR_GOOD:
        return flops * min(1.0, (ending.furthest or 0) / steps)
    return flops
