"""A Slurm allocation as a worker's site: one run at a time, until the time is used up or Slurm takes it back."""

import logging
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from sweep_tool.attempt import nodes
from sweep_tool.attempt.invocation import Grant
from sweep_tool.errors import SweepError
from sweep_tool.executors.slurm import scheduler
from sweep_tool.executors.slurm.batch import Allocation, allocation_for, run_seconds
from sweep_tool.executors.slurm.executor import HELD, executor_of
from sweep_tool.language.values import parse_duration
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Claim, State, StopNote
from sweep_tool.store.store import Store
from sweep_tool.store.workers import WorkerRecord
from sweep_tool.sweepfile.schema import Resources
from sweep_tool.worker.backlog import open_launches
from sweep_tool.worker.lease import Health, health
from sweep_tool.worker.worker import Signals, Worker

log = logging.getLogger("submitit")

PREEMPTED = StopNote(State.INTERRUPTED, "preempted")
OUT_OF_TIME = StopNote(State.INTERRUPTED, "reached the time limit", is_loss=True)
SCANCELLED = StopNote(State.CANCELLED, "cancelled by scancel")
_MARGIN = 15.0  # seconds after a trainer's grace time, to record the attempt and requeue
_TOP_UP_EVERY = 30.0


def _job_id() -> str:
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    return f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}" if array else os.environ["SLURM_JOB_ID"]


def _orders(folder: Path) -> Path:
    return folder / f"{_job_id()}_{os.environ.get('SLURM_RESTART_COUNT', 0)}_orders.json"


class InAllocation:
    settle = 0.3

    def __init__(self, store: Store, launch: Launch, folder: Path) -> None:
        self.store = store
        self.launch = launch
        self.executor = executor_of(store, launch)
        self.settings = self.executor.settings
        self.allocation = Allocation(*map(int, folder.name.split("-")))
        self.job: str | None = _job_id()
        self.orders = _orders(folder) if self.allocation.nodes > 1 else None
        self.length = 60.0 * self.allocation.minutes
        self.end = time.monotonic() + self.length
        self._read_clock()
        self.master = self._address() if self.orders else "127.0.0.1"
        self.in_use = False
        self.used = False
        self.note: StopNote | None = None
        self.topped_up = time.monotonic()
        self.asked = 0.0

    def _describe(self) -> dict[str, str]:
        return scheduler.show("job", str(self.job))

    def _read_clock(self) -> None:
        """Slurm's view counts the time spent on set-up, and any extension since."""
        job = self._describe()
        limit, elapsed = (scheduler.seconds_in(job.get(name, "")) for name in ("TimeLimit", "RunTime"))
        if limit is not None and elapsed is not None:
            self.end = time.monotonic() + limit - elapsed

    def _address(self) -> str:
        """A node's name in Slurm need not resolve; its NodeAddr does."""
        return scheduler.show("node", os.environ.get("SLURMD_NODENAME", "")).get("NodeAddr") or socket.gethostname()

    def is_spare(self, elders: list[WorkerRecord]) -> bool:
        others = [elder for elder in elders if elder.job != self.job and elder.pool == self.executor.pool]
        return self.settings.max_running is not None and len(others) >= self.settings.max_running

    def serves(self, resources: Resources) -> bool:
        return allocation_for(resources, self.settings) == self.allocation

    def grant(self, resources: Resources) -> Grant | None:
        if self.in_use or (self.used and run_seconds(resources, self.settings) > self.end - time.monotonic()):
            return None
        self.in_use = True
        env = {} if self.allocation.gpus else {"CUDA_VISIBLE_DEVICES": ""}
        return Grant(self.allocation.gpus, env, self.master, tuple(self.settings.prefix))

    def release(self, grant: Grant, used: bool) -> None:
        self.in_use = False
        self.used |= used

    def stop_note(self, signals: list[int], grace: float) -> StopNote | None:
        lead = min(grace + _MARGIN, self.length / 2)
        if signals:
            self.note = self._explain(signals[0])
        elif time.monotonic() > self.end - lead:
            self._read_clock()
            if time.monotonic() > self.end - lead - 2:
                self.note = OUT_OF_TIME
        return self.note

    def _explain(self, number: int) -> StopNote:
        """Preemption, the time limit and scancel can all arrive as SIGTERM, so only Slurm can tell which it is."""
        job = self._describe()
        state = job.get("JobState")
        requeued = state == "PENDING" or job.get("Restarts", "0") != os.environ.get("SLURM_RESTART_COUNT", "0")
        if state == "PREEMPTED" or job.get("PreemptTime", "None") != "None":
            return PREEMPTED
        if state == "TIMEOUT" or job.get("Reason") == "TimeLimit" or number == signal.SIGUSR2:
            return OUT_OF_TIME
        if job and requeued:
            return StopNote(State.INTERRUPTED, "requeued by Slurm")
        if state in ("CANCELLED", "COMPLETING", "RUNNING"):
            return SCANCELLED
        return StopNote(State.INTERRUPTED, f"its job got {signal.Signals(number).name}", is_loss=True)

    def waits_for(self, held: list[Claim], waiting: int) -> bool:
        """An allocation is too dear to spend on waiting, except for a run that would otherwise be left behind."""
        if self.used and not self.settings.time:
            return False
        now = self.store.now()
        for claim in held:
            if claim.job == self.job:  # Slurm has given up on a node where this job's earlier start still trains
                self.store.workers.evict(claim.worker)  # its heartbeat now fails, so it ends its trainer
                return True
        if any(health(self.store, claim.worker, claim.lease, now, claim.started) != Health.ALIVE for claim in held):
            return True
        if held and time.monotonic() < self.asked + 20:
            return True
        self.asked = time.monotonic()
        jobs = self._siblings() if held else None
        running = {job.id for job in jobs or () if job.state == "RUNNING"}
        own_sweep = (claim for claim in held if claim.job and claim.sweep == self.executor.sweep)
        return jobs is not None and any(claim.job not in running for claim in own_sweep)

    def _siblings(self) -> list[scheduler.Job] | None:
        return scheduler.queue([self.executor.name(self.allocation)])

    def progressed(self, new_runs: bool) -> None:
        if new_runs or (self._is_held() and time.monotonic() > self.topped_up + _TOP_UP_EVERY):
            self._top_up()

    def _is_held(self) -> bool:
        return any((launch.path / HELD).exists() for launch in open_launches(self.store, self.executor.sweep))

    def _top_up(self, leaving: bool = False) -> None:
        self.topped_up = time.monotonic()
        try:
            self.executor.top_up(self.launch, self.job if leaving else None)
        except (SweepError, OSError, RuntimeError) as error:  # some sites let only login nodes submit
            log.warning("Could not submit more workers: %s", error)

    def leave(self, signals: list[int], waiting: int) -> None:
        if self.note is PREEMPTED:
            partition = scheduler.show("partition", os.environ.get("SLURM_JOB_PARTITION", ""))
            if "CANCEL" in partition.get("PreemptMode", ""):  # here Slurm will not requeue it
                self._top_up(leaving=True)
        elif self.note is SCANCELLED:
            pass
        elif signal.SIGTERM not in signals:  # to requeue after SIGTERM could revive a cancelled job
            pending = sum(job.state == "PENDING" for job in self._siblings() or ()) if waiting else 0
            if waiting <= pending or not self._requeue():
                if waiting or self._is_held():
                    self._top_up(leaving=True)
                self._dismiss()
                return
        if self.note is not SCANCELLED:  # Slurm requeues only a job that it finds still running
            time.sleep(min(3600.0, max(0.0, self.end - time.monotonic()) + 60))
        self._dismiss()

    def _requeue(self) -> bool:
        """Needs no room under the site's limits, and works where compute nodes cannot submit."""
        running = self._describe().get("JobState") == "RUNNING"
        return running and scheduler.ask("scontrol", "requeue", str(self.job)) is not None

    def _dismiss(self) -> None:
        if self.orders:
            with suppress(OSError):
                nodes.dismiss(self.orders)


def work(path: str) -> None:
    """The job's entry point, on each of its nodes."""
    folder = Path(path)
    launch = Launch(folder.parents[1])
    store = Store(launch.path.parents[2])
    node = int(os.environ.get("SLURM_PROCID", "0"))
    if node == 0:
        worker = Worker(store, launch.manifest, InAllocation(store, launch, folder))
        worker.serve()
        if worker.failures:  # so that sacct and Slurm's mail show it too
            raise SystemExit(f"{worker.failures} of this job's runs failed")
    else:
        Signals()  # the first node decides what a signal means
        nodes.follow(store, _orders(folder), node, parse_duration(launch.manifest.executor["lease"]))
