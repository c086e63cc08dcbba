"""The runs that a worker's launches still want, and claiming the next of them."""

import logging
import socket
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sweep_tool.planning.run import Run
from sweep_tool.run.attempt.invocation import placeholder_values
from sweep_tool.run.attempt.supervisor import Task, reap
from sweep_tool.run.lease import Health, owner_health
from sweep_tool.run.site import Grant, Site, resources_of
from sweep_tool.run.spending import Spending
from sweep_tool.store.files import Damaged
from sweep_tool.store.launches import REACHED, Launch, Want
from sweep_tool.store.ownership import Owner
from sweep_tool.store.records import Claim, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import should_run, state_of
from sweep_tool.store.store import Store
from sweep_tool.store.workers import WorkerRecord

# Telling which of many wanted runs are worth reading, from two listings.
#
# A run without a folder has not started. One that has a folder but no mark in the store's `active/` has almost surely
# ended. That is only a hint: the last worker of a launch still reads every run.

MANY = 200  # runs, below which it is as quick to read them all


def is_waiting(record: RunRecord, want: Want, launch: Launch) -> bool:
    """Say whether a launch would give a run another attempt now."""
    if record.cancelled or record.claim:
        return False
    retry = record.attempts == want.retry  # one more attempt after the failure that the user saw, and no more
    state = state_of(record).state
    if not should_run(state, retry=retry, prunes=state == State.PRUNED and not launch.resumes_pruned_runs()):
        return False
    return launch.still_wants(want.id, has_begun=record.attempts > 0 and not retry)


class RunListing:
    """One look at a store, on behalf of so many runs."""

    def __init__(self, store: Store, count: int) -> None:
        self.is_in_use = count > MANY
        self._started = store.run_ids() if self.is_in_use else set()
        self._active = store.active_ids() if self.is_in_use else set()
        self._holds_back = cache(Launch.holds_back_runs)

    def has_probably_ended(self, want: Want) -> bool:
        return want.id in self._started and want.id not in self._active and not want.retry

    def is_surely_waiting(self, want: Want, launch: Launch) -> bool:
        return self.is_in_use and want.id not in self._started and not self._holds_back(launch)


# The main part.

log = logging.getLogger("submitit")


class WantedRun(NamedTuple):
    place: int  # in the order of launching
    launch: Launch
    want: Want


class Backlog:
    """Where several launches want a run, the oldest wins, so an interrupted run goes on with its own code."""

    def __init__(self, store: Store, sweep: str, pool: str, site: Site) -> None:
        self.store = store
        self.sweep = sweep
        self.pool = pool
        self.site = site
        self.spending = cache(lambda launch, ancestor: Spending(Owner.of(store, launch, ancestor)))
        self._serves = cache(lambda shape: site.serves(resources_of(shape)))
        self.others: dict[str, Launch] = {}  # the open launches of other pools, which need not be read again
        self.launches: dict[str, Launch] = {}
        self.loaded: dict[str, int] = defaultdict(int)  # how many wants of each launch
        self.queues: dict[str, deque[WantedRun]] = defaultdict(deque)  # by shape
        self.held: list[tuple[WantedRun, Claim]] = []  # running under some worker
        self.unreadable: list[WantedRun] = []  # at the last look
        self.set_aside: list[WantedRun] = []  # that have probably ended; see `RunListing`
        self.over: set[str] = set()  # the launches that need no further look

    def refresh(self) -> bool:
        """Look for new launches and batches, and again at the runs that others hold. Return True if any is new."""
        for item in reversed([*(item for item, _ in self.held), *self.unreadable]):
            self.queues[item.want.shape].appendleft(item)
        self.held, self.unreadable = [], []
        known = sum(self.loaded.values())
        for found in self.store.launches(self.sweep):
            if found.id in self.over:
                continue
            launch = self.launches.get(found.id) or self.others.get(found.id, found)
            with suppress(Damaged):
                if not launch.is_open():
                    self.others.pop(launch.id, None)
                    if launch.is_over():
                        self.over.add(launch.id)
                elif launch.manifest.pool == self.pool:
                    self.launches[launch.id] = launch
                    self._load(launch)
                else:
                    self.others[launch.id] = launch
        return sum(self.loaded.values()) > known

    def _load(self, launch: Launch) -> None:
        wanted = launch.wanted()
        if len(wanted) > self.loaded[launch.id]:
            fresh = list(wanted.values())[self.loaded[launch.id] :]
            listing = RunListing(self.store, len(fresh))
            for place, want in enumerate(fresh, sum(self.loaded.values())):
                if self._serves(want.shape):
                    queue = self.set_aside if listing.has_probably_ended(want) else self.queues[want.shape]
                    queue.append(WantedRun(place, launch, want))
            self.loaded[launch.id] = len(wanted)

    def put_back(self, task: Task) -> None:
        """Put a run whose attempt was cut short at the head of its queue."""
        self.queues[task.want.shape].appendleft(WantedRun(place=-1, launch=task.launch, want=task.want))

    def claim_next(self, worker: WorkerRecord) -> Task | None:
        """Claim the oldest waiting run that the site has room for."""
        heads = sorted((queue[0].place, shape) for shape, queue in self.queues.items() if queue)
        for _, shape in heads:
            queue = self.queues[shape]
            if grant := self.site.grant(resources_of(shape)):
                task = None
                try:
                    while queue and not task:
                        task = self._claim(queue[0], worker, grant)
                        queue.popleft()
                finally:
                    if not task:
                        self.site.release(grant, used=False)
                if task:
                    return task
        return None

    def _claim(self, item: WantedRun, worker: WorkerRecord, grant: Grant) -> Task | None:
        """Claim a run's next attempt. If another worker is quicker, look again, since that attempt may be over."""
        _, launch, want = item
        while (record := self._look(item)) and (run := self._run(launch, want)):
            cap = None if launch.manifest.terms(run.sweep).keeps_budget else launch.gpu_hours(run.sweep)
            if cap and not record.attempts and self.spending(launch, run.sweep).gpu_hours() >= cap:
                if run.sweep:  # the other sweeps of the chain have budgets of their own
                    launch.drop(run.id)
                else:
                    launch.cap(REACHED)
                return None
            attempt = self.store.attempt(want.id, record.attempts + 1)
            claim = Claim(
                worker=worker.id,
                lease=worker.lease,
                host=socket.gethostname(),
                started=time.time(),
                sweep=self.sweep,
                launch=launch.id,
                code=launch.manifest.code,
                gpus=grant.gpus * run.resources.nodes,
                gpu_kind=grant.gpu_kind,
                driver=grant.driver,
                job=worker.job,
            )
            self.store.mark_active(want.id)
            if attempt.claim(claim):
                return Task(launch, want, run, attempt, claim, grant)
        return None

    def _run(self, launch: Launch, want: Want) -> Run | None:
        try:
            return Run.model_validate(launch.entry(want).run)
        except (Damaged, ValueError):
            launch.close(f"{launch.path / want.batch} is damaged; launch again")
            return None

    def _look(self, item: WantedRun) -> RunRecord | None:
        """Return the run's record if it is waiting. On the way, end an attempt whose worker is gone."""
        try:
            return self._waiting_record(item)
        except OSError as error:  # it may be running or done, so leave it for now, and do not hold up the others
            log.warning("Cannot read %s: %s", item.want.id, error)
            self.unreadable.append(item)
            return None

    def _waiting_record(self, item: WantedRun) -> RunRecord | None:
        _, launch, want = item
        if not launch.is_open():
            return None
        record = self.store.read(want.id)
        if record.claim:
            attempt = self.store.attempt(want.id, record.attempts)
            is_lost = owner_health(self.store, attempt, record.claim, self.store.now()) == Health.GONE
            if is_lost and (run := self._run(launch, want)):
                values = placeholder_values(run, self.sweep, launch.manifest.locations, attempt)
                if reap(self.store, run, attempt, record.claim, values):
                    record = self.store.read(want.id)
        if record.claim:
            self.held.append((item, record.claim))
        return record if is_waiting(record, want, launch) else None

    def count_waiting(self, most: int) -> int:
        """Count the waiting runs, up to `most`. On the way, drop from the queues those that no longer wait."""
        count = self._count_queued(most)
        if not count and not self.held and self.set_aside:  # nobody else will check those
            for item in filter(self._look, self.set_aside):
                self.store.mark_active(item.want.id)  # so that the next job finds it too
                self.queues[item.want.shape].append(item)
            self.set_aside = []
            count = self._count_queued(most)
        return count

    def _count_queued(self, most: int) -> int:
        found: set[str] = set()
        listing = RunListing(self.store, min(most, sum(map(len, self.queues.values()))))
        for queue in self.queues.values():
            kept = []
            while queue and len(found) < most:
                item = queue.popleft()
                if listing.has_probably_ended(item.want) and item.place >= 0:  # since it was queued here
                    self.set_aside.append(item)
                elif listing.is_surely_waiting(item.want, item.launch) or self._look(item):
                    kept.append(item)
                    found.add(item.want.id)
            queue.extendleft(reversed(kept))
        return len(found)


def is_complete(store: Store, launch: Launch) -> bool:
    """Say whether none of the runs that it has wanted so far is running or waiting."""
    listing = RunListing(store, len(launch.wanted()))
    newest_first = reversed(launch.wanted().values())
    likeliest_first = sorted(newest_first, key=listing.has_probably_ended)
    records = ((store.read(want.id), want) for want in likeliest_first)
    return not any(record.claim or is_waiting(record, want, launch) for record, want in records)


def close_if_complete(store: Store, launch: Launch, advance: Callable[[], object] = lambda: None) -> None:
    """Close a launch that has nothing left to do. `advance` asks its strategy, which must first see the last result."""
    known = len(launch.wanted())
    if is_complete(store, launch):
        advance()
        if len(launch.wanted()) == known:
            launch.close()
