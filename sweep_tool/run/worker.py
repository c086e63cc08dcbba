"""The worker: claims wanted runs and supervises their trainers, until none is left for it."""

import logging
import pkgutil
import re
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from sweep_tool.errors import SweepError
from sweep_tool.run.attempt.outcome import Conclusion
from sweep_tool.run.attempt.processes import Census
from sweep_tool.run.attempt.supervisor import Supervisor, Task
from sweep_tool.run.backlog import Backlog, close_if_complete
from sweep_tool.run.lease import Health, Lease, health
from sweep_tool.run.site import Signals, Site
from sweep_tool.spec.language.values import parse_duration
from sweep_tool.spec.schema.executor import ExecutorSettings
from sweep_tool.store.files import create_once, patiently, tail
from sweep_tool.store.launches import Launch, Manifest
from sweep_tool.store.records import FINISHED, Ending, State, StopNote
from sweep_tool.store.store import Store

if TYPE_CHECKING:
    from sweep_tool.run.steering import Steering

# Stops a launch whose first runs all fail alike, before the same fault spends the rest.


def signature(reason: str) -> str:
    """Blank out the ids and numbers in a reason, so that failures with one cause compare equal."""
    return re.sub(r"\b[0-9a-f]{16}\b|\d+", "#", reason)


def note_start(launch: Launch, run_id: str, limit: int) -> None:
    """Record a run if it is among the launch's first `limit` to start.

    The first to end would be the wrong ones to judge by: quick failures say nothing against runs that are going well.
    """
    with suppress(OSError):
        for place in range(limit):
            path = launch.path / f"first-{place}"
            if tail(path) == run_id or (not path.exists() and create_once(path, run_id)):
                return


def check_first_runs(store: Store, launch: Launch, limit: int) -> None:
    """Close the launch if its first `limit` runs have all failed for the same reason."""
    reasons = []
    for place in range(limit):
        run_id = tail(launch.path / f"first-{place}")
        ending = store.read(run_id).ending if run_id else None
        if not ending or ending.state != State.FAILED:
            return
        reasons.append(ending.reason or "")
    if len(set(map(signature, reasons))) == 1:
        launch.close(f"the first {limit} runs failed alike, so no more were started")


# The worker itself.

log = logging.getLogger("submitit")  # which submitit sends to the job's log

T = TypeVar("T")

LEASE_LOST = StopNote(State.INTERRUPTED, "its worker could not renew its heartbeat in the store", is_loss=True)
_TICK = 0.25
_REFRESH_EVERY = 1.0
_BUSY_REFRESH_EVERY = 3.0  # each look is several calls to a file server that the whole cluster shares
_PATIENCE = 5  # leases for which to keep trying to record an ending, as on a full disk
_IDLE_PATIENCE = 10.0  # seconds for which a worker with no trainer waits for a failing store
_ENOUGH = 2000  # waiting runs to count before leaving


# Where each `Watcher` is. They lie in a later folder, which builds on this one.
WATCHERS = ("watch.stopping:StoppingRules", "watch.mirroring:Mirroring", "watch.notifier:Notifier")


class Watcher(ABC):
    """Looks at a worker's runs from time to time. It must not keep the worker from its trainers for long."""

    def __init__(self, worker: "Worker") -> None:
        self.worker = worker

    @abstractmethod
    def tick(self) -> None:
        """Take a turn. The worker offers several a second."""

    def after(self, task: Task, ending: Ending) -> None:  # noqa: B027
        """Hear that an attempt has ended."""

    def finish(self) -> None:  # noqa: B027
        """Do what is left, since the worker is leaving of its own accord."""


class Worker:
    def __init__(self, store: Store, manifest: Manifest, settings: ExecutorSettings, site: Site) -> None:
        self.store = store
        self.manifest = manifest
        self.settings = settings
        self.site = site
        self.signals = Signals()
        self.backlog = Backlog(store, manifest.sweep, manifest.pool, site)
        self.census = Census()
        self.active: list[Supervisor] = []
        self.stopping: StopNote | None = None
        self.failures = 0
        self._steerings: dict[str, Steering] = {}
        self.watchers: list[Watcher] = [pkgutil.resolve_name(f"sweep_tool.{place}")(self) for place in WATCHERS]
        self.has_news = True  # a run has ended since the strategies were asked
        self.last_busy = time.monotonic()
        self.next_refresh = 0.0
        self.lease_seconds = parse_duration(settings.lease)
        self.patience = min(self.lease_seconds, _IDLE_PATIENCE)

    def serve(self, on_registering: Callable[[], None] = lambda: None) -> None:
        """Work until nothing is left or the site says to stop. A lease that ran out is followed by a new one."""
        while True:
            with Lease(self.store, self.manifest.sweep, self.manifest.pool, self.lease_seconds, self.site.job) as lease:
                self._patiently(on_registering)
                if self._patiently(partial(self._is_spare, lease)):
                    log.info("Enough workers are serving this sweep")
                    self.site.leave(self.signals.received, 0)
                    return
                self._work(lease)
            if lease.is_revoked:
                return
            # A launch that saw this worker alive started no other, so look once more now that it has retired.
            if self.signals.received or not (self.stopping is LEASE_LOST or self._patiently(self.backlog.refresh)):
                break
            self.stopping = None
        is_being_killed = self.signals.received[:1] == [signal.SIGTERM]
        waiting = 0 if is_being_killed else self.backlog.count_waiting(_ENOUGH)
        for launch in self.backlog.launches.values():
            with suppress(OSError):  # the next launch closes it
                close_if_complete(self.store, launch, partial(self._advance, launch))
        if not self.stopping:
            for watcher in self.watchers:
                watcher.finish()
        self.site.leave(self.signals.received, waiting)

    def _patiently(self, action: Callable[[], T]) -> T:
        return patiently(action, self.patience)

    def _is_spare(self, lease: Lease) -> bool:
        now, own = self.store.now(), lease.record
        records = self.store.workers.registered(own.sweep)
        elders = [record for record in records if (record.since, record.id) < (own.since, own.id)]
        return self.site.is_spare([r for r in elders if health(self.store, r.id, r.lease, now) == Health.ALIVE])

    def _work(self, lease: Lease) -> None:
        """Take turns until there is no reason to stay. An error of the store ends no trainer: it only costs a turn."""
        last_good_turn = time.monotonic()
        while True:
            try:
                stays = self._take_turn(lease)
            except OSError as error:
                if not self.active and (self.stopping or time.monotonic() > last_good_turn + self.patience):
                    raise
                if time.monotonic() > last_good_turn + _PATIENCE * self.lease_seconds and self._all_have_exited():
                    raise
                log.warning("The store does not answer, or is full: %s", error)
                self.signals.sleep(_REFRESH_EVERY)
                continue
            if not self.backlog.unreadable:
                last_good_turn = time.monotonic()
            may_become_readable = self.backlog.unreadable and time.monotonic() < last_good_turn + self.patience
            if not stays and (self.stopping or not may_become_readable):
                return
            self.signals.sleep(self._pause())

    def _all_have_exited(self) -> bool:
        return all(supervisor.exited is not None for supervisor in self.active)

    def _take_turn(self, lease: Lease) -> bool:
        """Look after the trainers, and start more. Return whether there is reason to stay."""
        for supervisor in self.active:
            with suppress(OSError):
                supervisor.has_exited()
        self._heed_stop(lease)
        self._poll_all()
        if self.stopping:
            return bool(self.active)
        if not self.active:
            self.backlog.refresh()
        elif time.monotonic() > self.next_refresh:
            self.next_refresh = time.monotonic() + _BUSY_REFRESH_EVERY
            self.backlog.refresh()
        self._steer()
        for watcher in self.watchers:
            watcher.tick()
        self._fill(lease)
        return bool(self.active) or self._stays()

    def _pause(self) -> float:
        if any(supervisor.is_busy() for supervisor in self.active):
            return 0.005
        if self.active:
            self.last_busy = time.monotonic()
            return _TICK
        return min(_BUSY_REFRESH_EVERY, _REFRESH_EVERY / 2 + (time.monotonic() - self.last_busy) / 10)

    def steering(self, launch: Launch) -> "Steering":
        from sweep_tool.run.steering import Steering

        if launch.id not in self._steerings:
            self._steerings[launch.id] = Steering.from_snapshot(self.store, launch)
        return self._steerings[launch.id]

    def _advance(self, launch: Launch) -> None:
        try:
            if launch.manifest.steered and launch.is_open() and self.steering(launch).advance():
                self.backlog.refresh()
                self.site.after_proposals()
        except SweepError as error:  # such as a value, just proposed, at which an expression fails
            launch.close(f"no more runs could be planned: {error}")

    def _steer(self) -> None:
        """Ask the strategies for more runs, if a result has come in or there is nothing else to do."""
        if self.has_news or not self.active:
            try:
                for launch in list(self.backlog.launches.values()):
                    self._advance(launch)
            except OSError as error:
                if not self.active and not self.backlog.count_waiting(1):  # or it would leave, with runs to come
                    raise
                log.warning("Cannot work out the strategy's next runs yet: %s", error)
            else:
                self.has_news = False

    def _stays(self) -> bool:
        waiting = self.backlog.count_waiting(1)
        return self.site.waits_for([claim for _, claim in self.backlog.held], waiting)

    def _heed_stop(self, lease: Lease) -> None:
        """Stop every trainer if the site says so, or if this worker has lost its lease."""
        has_lost_lease = not lease.guard.holds()
        if not self.stopping:
            grace = max((supervisor.grace for supervisor in self.active), default=0.0)
            self.stopping = self.site.stop_note(self.signals.received, grace)
        if not self.stopping and (has_lost_lease or lease.is_revoked):
            self.stopping = LEASE_LOST
        if not self.stopping:
            return
        for supervisor in self.active:
            if has_lost_lease and any(supervisor.codes):  # the guard killed it, so its exit code means nothing
                supervisor.note = supervisor.note or LEASE_LOST
            supervisor.stop(self.stopping, grace=0 if has_lost_lease else None)

    def _fill(self, lease: Lease) -> None:
        """Start waiting runs until the site is full."""
        while not self.signals.received and lease.guard.holds():
            task = self.backlog.claim_next(lease.record)
            if task is None:
                return
            note_start(task.launch, task.run.id, self.settings.stop_after_failures)
            self.active.append(Supervisor(task, self.store, lease.guard, self.census))

    def _poll_all(self) -> None:
        """Poll every trainer, even if the store fails for some. Then raise the last such error."""
        failure = None
        for supervisor in list(self.active):
            try:
                self._poll(supervisor)
            except OSError as error:
                failure = error
        if failure:
            raise failure

    def _poll(self, supervisor: Supervisor) -> None:
        task = supervisor.task
        conclusion = supervisor.poll()
        if conclusion is None:
            return
        task.attempt.end(conclusion.ending)
        self.active.remove(supervisor)
        self.site.release(task.grant, used=True)
        self._after(task, conclusion)

    def _after(self, task: Task, conclusion: Conclusion) -> None:
        ending = conclusion.ending
        log.info("%s attempt %d: %s %s", task.run.id, ending.attempt, ending.state, ending.reason or "")
        self.has_news = True
        if ending.state in (*FINISHED, State.FAILED):
            self.store.unmark_active(task.run.id)
        if ending.state == State.INTERRUPTED and conclusion.note.is_disk_full:  # every run would meet it in turn
            task.launch.close(f"{ending.reason}; free some space and launch again")
        for watcher in self.watchers:
            watcher.after(task, ending)
        if ending.state in (State.INTERRUPTED, State.PRUNED):
            self.backlog.put_back(task)
        elif ending.state == State.FAILED:
            self.failures += 1
            check_first_runs(self.store, task.launch, self.settings.stop_after_failures)
        if not self.stopping:
            with suppress(OSError):
                self.site.after_run()
        if ending.state in FINISHED and not self.signals.received:
            with suppress(OSError, SweepError):
                self._wake_descendants(task.run.sweep or self.manifest.sweep)

    def _wake_descendants(self, sweep: str) -> None:
        """Start the children of a run that has finished. Their own workers leave while another's job trains it."""
        for found in self.store.descendant_launches(sweep):
            if found.id not in self.backlog.launches and found.is_open() and found.is_readable():
                steering = self.steering(found)
                if steering.advance():
                    self.site.add_workers_for(steering.launch)
