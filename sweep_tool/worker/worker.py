"""The worker: claims wanted runs and supervises their trainers, until none is left for it."""

import logging
import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from sweep_tool.attempt.outcome import DISK_FULL
from sweep_tool.attempt.processes import Census
from sweep_tool.attempt.supervisor import Supervisor, Task
from sweep_tool.errors import SweepError
from sweep_tool.language.values import parse_duration
from sweep_tool.store.launches import Launch, Manifest
from sweep_tool.store.records import Ending, State, StopNote
from sweep_tool.store.store import Store
from sweep_tool.worker.backlog import Backlog, close_if_complete
from sweep_tool.worker.early_failure import check_first_runs, note_start
from sweep_tool.worker.lease import Health, Lease, health
from sweep_tool.worker.mirroring import Mirroring
from sweep_tool.worker.site import Site

if TYPE_CHECKING:
    from sweep_tool.worker.steering import Steering

log = logging.getLogger("submitit")  # which submitit sends to the job's log

LEASE_LOST = StopNote(State.INTERRUPTED, "its worker could not renew its heartbeat in the store", is_loss=True)
_TICK = 0.25
_REFRESH_EVERY = 1.0
_PATIENCE = 5  # leases for which to keep trying to record an ending, as on a full disk
_ENOUGH = 2000  # waiting runs to count before leaving


class Signals:
    """Notes the signals that ask a worker to stop, and wakes it when a trainer ends."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self.pipe, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2):
            signal.signal(number, lambda number, _: self.received.append(number))

    def sleep(self, seconds: float) -> None:
        if select.select([self.pipe], [], [], seconds)[0]:
            os.read(self.pipe, 4096)


class Worker:
    def __init__(self, store: Store, manifest: Manifest, site: Site) -> None:
        self.store = store
        self.manifest = manifest
        self.site = site
        self.signals = Signals()
        self.backlog = Backlog(store, manifest.sweep, manifest.pool, site)
        self.census = Census()
        self.active: list[Supervisor] = []
        self.stopping: StopNote | None = None
        self.failures = 0
        self.steering: dict[str, Steering] = {}
        self.mirroring = Mirroring(store.path)
        self.has_news = True  # a run has ended since the strategies were asked
        self.next_pruning = 0.0

    def serve(self, on_registering: Callable[[], None] = lambda: None) -> None:
        seconds = parse_duration(self.manifest.executor["lease"])
        while True:
            with Lease(self.store, self.manifest.sweep, self.manifest.pool, seconds, self.site.job) as lease:
                on_registering()
                if self._is_spare(lease):
                    log.info("Enough workers are serving this sweep")
                    self.site.leave(self.signals.received, 0)
                    return
                self._work(lease)
            if lease.is_revoked:
                return
            # A launch that saw this worker alive started no other, so look once more now that it has retired.
            if self.signals.received or not (self.stopping is LEASE_LOST or self.backlog.refresh()):
                break
            self.stopping = None
        waiting = 0 if self.signals.received[:1] == [signal.SIGTERM] else self.backlog.count_waiting(_ENOUGH)
        for launch in self.backlog.launches.values():
            close_if_complete(self.store, launch, partial(self._advance, launch))
        if not self.stopping:
            self.mirroring.finish()
        self.site.leave(self.signals.received, waiting)

    def _is_spare(self, lease: Lease) -> bool:
        now, own = self.store.now(), lease.record
        records = self.store.workers.registered(own.sweep)
        elders = [record for record in records if (record.since, record.id) < (own.since, own.id)]
        return self.site.is_spare([r for r in elders if health(self.store, r.id, r.lease, now) == Health.ALIVE])

    def _work(self, lease: Lease) -> None:
        refreshed = 0.0
        while True:
            for supervisor in self.active:
                supervisor.has_exited()
            self._heed_stop(lease)
            for supervisor in list(self.active):
                self._poll(supervisor, lease)
            if not self.stopping:
                if not self.active or time.monotonic() > refreshed + _REFRESH_EVERY:
                    refreshed = time.monotonic() if self.active else refreshed
                    self.backlog.refresh()
                self._steer()
                self.mirroring.tick()
                self._fill(lease)
            if not self.active and (self.stopping or not self._stays()):
                return
            busy = any(supervisor.is_busy() for supervisor in self.active)
            self.signals.sleep(0.005 if busy else _TICK if self.active else _REFRESH_EVERY / 2)

    def _steering(self, launch: Launch) -> "Steering":
        from sweep_tool.worker.steering import Steering  # it loads the planner, which other workers do without

        if launch.id not in self.steering:
            self.steering[launch.id] = Steering(self.store, launch)
        return self.steering[launch.id]

    def _advance(self, launch: Launch) -> None:
        try:
            if launch.manifest.steered and launch.is_open() and self._steering(launch).advance():
                self.backlog.refresh()
                self.site.progressed(new_runs=True)
        except SweepError as error:  # such as a value, just proposed, at which an expression fails
            launch.close(f"no more runs could be planned: {error}")
        except OSError as error:
            log.warning("Cannot record the strategy's next runs: %s", error)

    def _steer(self) -> None:
        if self.has_news or not self.active:
            self.has_news = False
            for launch in list(self.backlog.launches.values()):
                self._advance(launch)
        began = time.monotonic()
        if began > self.next_pruning:
            for launch in {each.task.launch for each in self.active if each.task.launch.manifest.prunes}:
                running = {each.task.run.id: each for each in self.active if each.task.launch is launch}
                with suppress(SweepError, OSError):
                    for id in self._steering(launch).prunable(running):
                        running[id].stop(StopNote(State.PRUNED, "worse than other trials at this stage"))
            self.next_pruning = began + max(0.5, 10 * (time.monotonic() - began))

    def _stays(self) -> bool:
        waiting = self.backlog.count_waiting(1)
        return self.site.waits_for([claim for _, claim in self.backlog.held], waiting)

    def _heed_stop(self, lease: Lease) -> None:
        grace = max((supervisor.grace for supervisor in self.active), default=0.0)
        lost = not lease.guard.holds()
        self.stopping = (
            self.stopping
            or self.site.stop_note(self.signals.received, grace)
            or (LEASE_LOST if lost or lease.is_revoked else None)
        )
        for supervisor in self.active if self.stopping else ():
            assert self.stopping
            if lost and any(supervisor.codes):  # the guard did that, not the trainer
                supervisor.note = supervisor.note or LEASE_LOST
            supervisor.stop(self.stopping, 0 if lost else None)

    def _fill(self, lease: Lease) -> None:
        while not self.signals.received and lease.guard.holds():
            try:
                task = self.backlog.claim_next(lease.record)
            except OSError as error:
                if not self.active:
                    raise
                log.warning("Cannot claim another run: %s", error)
                return
            if task is None:
                return
            note_start(task.launch, task.run.id, self.manifest.executor["stop_after_failures"])
            self.active.append(Supervisor(task, self.store, self.site, lease.guard, self.census))

    def _poll(self, supervisor: Supervisor, lease: Lease) -> None:
        task = supervisor.task
        try:
            self.mirroring.note(task.launch, task.run.id)
            ending = supervisor.poll()
            if ending is None:
                return
            task.attempt.end(ending)
        except OSError as error:
            if time.monotonic() > (supervisor.exited or time.monotonic()) + _PATIENCE * lease.record.lease:
                raise
            log.warning("Cannot record the end of %s yet: %s", task.run.id, error)
            time.sleep(1)
            return
        self.active.remove(supervisor)
        self.site.release(task.grant, used=True)
        self._after(task, ending)

    def _after(self, task: Task, ending: Ending) -> None:
        log.info("%s attempt %d: %s %s", task.run.id, ending.attempt, ending.state, ending.reason or "")
        self.has_news = True
        if ending.state == State.INTERRUPTED and (ending.reason or "").startswith(DISK_FULL):
            task.launch.close(
                f"{ending.reason}; free some space and launch again"
            )  # or every run would meet it in turn
        if ending.state in (State.INTERRUPTED, State.PRUNED):
            self.backlog.put_back(task)
        elif ending.state == State.FAILED:
            self.failures += 1
            check_first_runs(self.store, task.launch, self.manifest.executor["stop_after_failures"])
        if not self.stopping:
            with suppress(OSError):
                self.site.progressed(new_runs=False)
