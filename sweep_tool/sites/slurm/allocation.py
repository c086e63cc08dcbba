"""A Slurm allocation as a worker's site: one run at a time, until the time is used up or Slurm takes it back."""

import logging
import math
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.run.attempt import nodes
from sweep_tool.run.lease import Health, health
from sweep_tool.run.site import Grant, Site
from sweep_tool.sites.executor import NoRoom
from sweep_tool.sites.local.gpus import CUDA, driver_version, kind_of
from sweep_tool.sites.slurm import scheduler
from sweep_tool.sites.slurm.batch import Allocation, run_seconds
from sweep_tool.sites.slurm.submission import Jobs
from sweep_tool.spec.schema.executor import Resources
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Claim, State, StopNote
from sweep_tool.store.store import Store
from sweep_tool.store.workers import WorkerRecord

log = logging.getLogger("submitit")

PREEMPTED = StopNote(State.INTERRUPTED, "preempted")
OUT_OF_TIME = StopNote(State.INTERRUPTED, "reached the time limit", is_loss=True)
SCANCELLED = StopNote(State.CANCELLED, "cancelled by scancel")
_MARGIN = 15.0  # seconds after a trainer's grace time, to record the attempt and requeue
_TOP_UP_EVERY = 30.0
_ASK_EVERY = 20.0  # seconds between an idle worker's calls to squeue
_ROOM_EVERY, _ROOM_PATIENCE = 3.0, 15.0  # seconds between tries to submit a job, and for all of them
_MOST_RESTARTS = 50  # after which a job no longer comes back only to submit others
_SETTLE = 0.3  # Slurm signals a trainer and its worker separately


def _job_id() -> str:
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    return f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}" if array else os.environ["SLURM_JOB_ID"]


def orders_file(folder: Path) -> Path:
    """Return where the first node of this job, in this start of it, leaves its orders for the others."""
    return folder / f"{_job_id()}_{os.environ.get('SLURM_RESTART_COUNT', 0)}_orders.json"


class InAllocation(Site):
    def __init__(self, store: Store, launch: Launch, folder: Path) -> None:
        self.store = store
        self.launch = launch
        self.jobs = Jobs.of(store, launch)
        self.settings = self.jobs.settings
        self.allocation = Allocation.from_key(folder.name)
        self.job: str | None = _job_id()
        self.orders = orders_file(folder) if self.allocation.nodes > 1 else None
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
        """Ask Slurm when the job ends. It knows of the time spent on set-up, and of any extension."""
        job = self._describe()
        limit, elapsed = (scheduler.seconds_in(job.get(name, "")) for name in ("TimeLimit", "RunTime"))
        if limit is not None and elapsed is not None:
            self.end = time.monotonic() + limit - elapsed

    def _address(self) -> str:
        """Return this node's NodeAddr, since its name in Slurm need not resolve."""
        return scheduler.show("node", os.environ.get("SLURMD_NODENAME", "")).get("NodeAddr") or socket.gethostname()

    def is_spare(self, elders: list[WorkerRecord]) -> bool:
        others = [elder for elder in elders if elder.job != self.job and elder.pool == self.jobs.pool]
        return self.settings.max_running is not None and len(others) >= self.settings.max_running

    def serves(self, resources: Resources) -> bool:
        return self.jobs.allocation_for(resources) == self.allocation

    def grant(self, resources: Resources) -> Grant | None:
        if self.in_use or (self.used and run_seconds(resources, self.settings) > self.end - time.monotonic()):
            return None
        self.in_use = True
        env, wanted = {}, math.ceil(resources.gpus or 0)
        if not wanted or wanted < self.allocation.gpus:  # the job may be sized for other runs
            visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(wanted)))
            env["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[:wanted])
        return Grant(
            gpus=self.allocation.gpus,
            gpu_kind=kind_of(tuple(os.environ.get(CUDA, "").split(","))) if self.allocation.gpus else "",
            driver=driver_version() if self.allocation.gpus else "",
            env=env,
            master=self.master,
            prefix=tuple(self.settings.prefix),
            orders=self.orders,
            settle=_SETTLE,
        )

    def release(self, grant: Grant, *, used: bool) -> None:
        self.in_use = False
        self.used |= used

    def stop_note(self, signals: list[int], grace: float) -> StopNote | None:
        lead = min(grace + _MARGIN, self.length / 2)
        if signals:
            self.note = self._explain(signals[0])
        elif time.monotonic() > self.end - lead:
            self._read_clock()
            if time.monotonic() > self.end - lead - 2:  # Slurm's clock counts whole seconds
                self.note = OUT_OF_TIME
        return self.note

    def _explain(self, number: int) -> StopNote:
        """Ask Slurm why a signal came. Preemption, the time limit and scancel can all arrive as SIGTERM."""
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
        """Stay only for a run that would otherwise be left behind, since an idle allocation is dear."""
        if not held or (self.used and not self.settings.time):
            return False
        for claim in held:
            if claim.job == self.job:  # Slurm has given up on a node where this job's earlier start still trains
                self.store.workers.evict(claim.worker)  # its heartbeat now fails, so it ends its trainer
                return True
        now = self.store.now()
        if any(health(self.store, claim.worker, claim.lease, now, claim.started) != Health.ALIVE for claim in held):
            return True
        if time.monotonic() < self.asked + _ASK_EVERY:
            return True
        self.asked = time.monotonic()
        jobs = self._siblings()
        if jobs is None:
            return False
        running = {job.id for job in jobs if job.state == "RUNNING"}
        return any(claim.job and claim.sweep == self.jobs.sweep and claim.job not in running for claim in held)

    def _siblings(self) -> list[scheduler.SlurmJob] | None:
        return scheduler.queue([self.jobs.name(self.allocation)], [scheduler.Whose(os.getuid())])

    def after_run(self) -> None:
        if time.monotonic() > self.topped_up + _TOP_UP_EVERY and self._is_short_of_workers():
            self._top_up()

    def after_proposals(self) -> None:
        self._top_up()

    def add_workers_for(self, launch: Launch) -> None:
        if launch.manifest.executor_kind == self.settings.kind:  # a local launch has a worker that waits
            self._submit_for(Jobs.of(self.store, launch), launch)

    def _is_short_of_workers(self) -> bool:
        return any(launch.is_short_of_workers() for launch in self.store.open_launches(self.jobs.sweep))

    def _top_up(self, leaving: str | None = None) -> bool:
        self.topped_up = time.monotonic()
        return self._submit_for(self.jobs, self.launch, leaving)

    def _submit_for(self, jobs: Jobs, launch: Launch, leaving: str | None = None) -> bool:
        """Submit the jobs that a pool lacks. Return True if none could be, for want of room under the user's limit."""
        try:
            submitted = jobs.top_up(launch, leaving)
            return submitted.lacks_room and not submitted.started
        except NoRoom:
            return True
        except (SweepError, OSError, RuntimeError) as error:  # some sites let only login nodes submit
            log.warning("Could not submit more workers: %s", error)
            return False

    def leave(self, signals: list[int], waiting: int) -> None:
        if self.note is SCANCELLED:
            pass
        elif self.note is PREEMPTED:
            if scheduler.preemption_cancels(os.environ.get("SLURM_JOB_PARTITION", ""), self._describe().get("QOS", "")):
                self._top_up(leaving=self.job)
            self._await_the_end()
        elif signal.SIGTERM in signals:  # to requeue after SIGTERM could revive a cancelled job
            self._await_the_end()
        else:
            self._hand_over(waiting)
        self._dismiss()

    def _hand_over(self, waiting: int) -> None:
        """See that the waiting runs get a job: this one again if possible, or else new ones."""
        if waiting and waiting > self._count_pending() and self._requeue():
            self._await_the_end()
        elif (waiting or self._is_short_of_workers()) and self._top_up(leaving=self.job):
            self._wait_for_room()

    def _wait_for_room(self) -> None:
        """See that runs of other shapes get a job, although the user's limit allows none now.

        A job that is pending or training will see to that when it ends. If there is none, this job must stay.
        """
        deadline = min(time.monotonic() + _ROOM_PATIENCE, self.end - _MARGIN)
        while True:
            others = [job for job in self.jobs.live() if job.id != self.job and job.state != "COMPLETING"]
            training = {claim.job for claim in self.store.active_claims()}
            if any(job.state == "PENDING" or job.id in training for job in others):
                return
            if time.monotonic() > deadline:
                break
            if not others and scheduler.count_users_jobs() == 1:  # then only leaving makes room, for `launch --wait`
                self._top_up(leaving=self.job)  # in case the last other job has only just gone
                return
            time.sleep(_ROOM_EVERY)  # idle jobs that are leaving make room
            if not self._top_up(leaving=self.job):
                return
        is_first = all(str(self.job) < job.id for job in others)  # or all the idle jobs would keep each other's places
        if is_first and int(os.environ.get("SLURM_RESTART_COUNT", "0")) < _MOST_RESTARTS and self._requeue():
            self._await_the_end()

    def _count_pending(self) -> int:
        return sum(job.state == "PENDING" for job in self._siblings() or ())

    def _await_the_end(self) -> None:
        """Sleep until Slurm kills this job, since it requeues only a job that it finds still running."""
        time.sleep(min(3600.0, max(0.0, self.end - time.monotonic()) + 60))

    def _requeue(self) -> bool:
        """Requeue this job. Unlike a new job, that needs no room under the site's limits and no right to submit."""
        running = self._describe().get("JobState") == "RUNNING"
        return running and scheduler.ask("scontrol", "requeue", str(self.job)) is not None

    def _dismiss(self) -> None:
        if self.orders:
            with suppress(OSError):
                nodes.dismiss(self.orders)
