"""What the store says that a sweep has spent."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from sweep_tool.choose.history import TRUNK, UNDER_WAY
from sweep_tool.costs import Work
from sweep_tool.run.attempt.progress import last_activity
from sweep_tool.store.cache import Cache
from sweep_tool.store.files import short_hash
from sweep_tool.store.launches import Entry, Launch
from sweep_tool.store.ledger import Charge
from sweep_tool.store.ownership import Owner
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import state_of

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
        self._read_entries: dict[str, tuple[int, list[Entry]]] = {}  # by launch, with how many runs it wanted then
        self._cache = Cache(self.store, f"{short_hash(owner.name)}.gpu-time", _GpuSeconds)
        self._unshared = 0  # finished runs that the cache lacks

    @cached_property
    def _finished(self) -> _GpuSeconds:
        return self._cache.load() or _GpuSeconds({})

    def _launches(self) -> list[tuple[Launch, str | None]]:
        """List the launches that may have its runs, each with the `Entry.ancestor` that those have."""
        own: list[tuple[Launch, str | None]] = [(launch, None) for launch in self.owner.launches(self._seen)]
        later = (self._seen.setdefault(launch.id, launch) for launch in self.owner.descendant_launches())
        return own + [(launch, self.owner.name) for launch in later]

    def launched(self) -> set[str]:
        """Return the ids of the runs that those launches have wanted."""
        return {id for launch, _ in self._launches() for id in launch.wanted()}

    def _entries(self, launch: Launch) -> list[Entry]:
        count, entries = self._read_entries.get(launch.id, (0, []))
        if count != len(launch.wanted()):
            count, known = len(launch.wanted()), {entry.id for entry in entries}
            entries = [*entries, *(entry for entry in launch.entries(skip=known) if entry.run)]
            self._read_entries[launch.id] = count, entries
        return entries

    def gpu_hours(self) -> float:
        """Return the sum of the charges' GPU-hours, from a cache, since a worker asks before each run."""
        ids: set[str] = set()
        for launch, ancestor in self._launches():
            if launch.is_readable() and launch.manifest.ancestors:
                ids.update(entry.id for entry in launch.entries() if entry.ancestor == ancestor)
            else:
                ids.update(launch.wanted())
        started = ids & self.store.run_ids()
        seconds = sum(map(self._cached_gpu_seconds, started))
        if self._unshared >= _WORTH_SHARING:  # of workers that save at once the last wins, which loses only time
            self._cache.save(self._finished)
            self._unshared = 0
        return seconds / 3600

    def _cached_gpu_seconds(self, run_id: str) -> float:
        if run_id in self._finished.by_run:
            return self._finished.by_run[run_id]
        try:
            record = self.store.read(run_id)
        except PermissionError:  # asking again would not help, so what it spent is unknown
            return 0.0
        seconds = self._gpu_seconds(run_id, record)
        if record.ending and record.ending.state in FINISHED and not record.claim:
            self._finished.by_run[run_id] = seconds
            self._unshared += 1
        return seconds

    def _gpu_seconds(self, run_id: str, record: RunRecord) -> float:
        if claim := record.claim:
            attempt = self.store.attempt(run_id, record.attempts)
            before = attempt.previous_ending()
            last_sign = self.store.workers.last_beat(claim.worker) or last_activity(attempt)
            until = min(time.time(), last_sign + claim.lease)  # a lost worker's trainer ends with its lease
            return (before.gpu_seconds if before else 0.0) + claim.gpus * max(0.0, until - claim.started)
        return record.ending.gpu_seconds if record.ending else 0.0

    def charges(self, read: Callable[[str], RunRecord], *, only_chosen: bool = False) -> dict[str, Charge]:
        """Return, by id, the runs that have started or are queued.

        With `only_chosen`, these are just the runs that a strategy has chosen within a budget that it keeps itself.
        """
        found: dict[str, Charge] = {}
        for launch, ancestor in self._launches():
            if only_chosen and not (launch.is_readable() and launch.manifest.terms(ancestor).keeps_budget):
                continue
            wanted, is_open = launch.wanted(), launch.is_open()
            holds_back = is_open and launch.holds_back_runs()
            for entry in self._entries(launch):
                is_own = entry.id in wanted and entry.id not in found and entry.run and entry.ancestor == ancestor
                if not is_own or (only_chosen and entry.run.get("is_outside_budget")):
                    continue
                record = read(entry.id)
                is_queued = is_open and (not holds_back or launch.still_wants(entry.id, has_begun=False))
                if record.attempts or is_queued or record.is_unreadable:  # it may have spent all that was planned
                    found[entry.id] = self._charge(entry, record)
        return found

    def _charge(self, entry: Entry, record: RunRecord) -> Charge:
        """A run that has stopped for good counts only as far as it got."""
        steps, ending, share = entry.run["trainer"].get("steps"), record.ending, 1.0
        if steps and ending and ending.state in _STOPPED_FOR_GOOD:
            share = min(1.0, (ending.furthest or 0) / steps)
        elif ending and ending.failed_at_start_up:
            share = 0.0
        state = state_of(record).state
        return Charge(
            Work(entry.params, entry.run.get("flops"), share, self._gpu_seconds(entry.id, record) / 3600),
            resources=entry.run.get("resources", {}),
            is_done=state == State.DONE,
            is_under_way=state in UNDER_WAY,
            is_trunk=TRUNK in entry.params,
            timed=ending.timed(steps) if ending else None,
        )
