"""The Slurm executor, and one look at its jobs."""

import itertools
import os
import re
import shutil
import time
from collections.abc import Collection, Sequence
from functools import cached_property

from sweep_tool.errors import SweepError
from sweep_tool.sites.executor import Executor, JobMonitor, JobState, Submitted
from sweep_tool.sites.slurm import batch, sbatch, scheduler
from sweep_tool.sites.slurm.submission import Jobs, whose
from sweep_tool.spec.schema.executor import Resources, Slurm
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Claim
from sweep_tool.store.store import Store

# What Slurm says of a sweep's jobs. One look calls squeue and sacct at most once each for a user.

_TRUSTED_FOR = 30.0  # seconds for which a watcher believes that a job which was live still is


class SlurmMonitor(JobMonitor):
    _recent: dict[str, scheduler.SlurmJob] | None = None  # the last answer of squeue, to this look or an earlier one
    _asked = 0.0

    def __post_init__(self, earlier: JobMonitor | None) -> None:
        if isinstance(earlier, SlurmMonitor) and time.monotonic() < earlier._asked + _TRUSTED_FOR:
            self._recent, self._asked = earlier._recent, earlier._asked

    def _name(self, launch: Launch, shape: str) -> str:
        jobs = Jobs.of(self.store, launch)
        return jobs.name(jobs.allocation(shape))

    def _names(self, launches: Collection[Launch]) -> set[str]:
        return {self._name(launch, shape) for launch in launches for shape in launch.shapes()}

    @cached_property
    def _queue(self) -> dict[str, scheduler.SlurmJob] | None:
        """The sweep's jobs by id, or None if Slurm does not answer."""
        jobs = scheduler.queue(self._names(self.launches), map(whose, self.launches))
        if jobs is None:
            self.notes.append("Slurm did not answer squeue; the states come from the store alone")
            return None
        self._recent, self._asked = {job.id: job for job in jobs}, time.monotonic()
        return self._recent

    @cached_property
    def _forgotten(self) -> dict[str, str]:
        """The states of jobs that squeue no longer lists, but whose workers never retired."""
        ids = {worker.job for worker in self.store.workers.registered(self.sweep) if worker.job}
        ids -= set(self._queue or ())
        states = scheduler.past_states(ids, map(whose, self.launches)) if ids else {}
        if states is None:
            self.notes.append("sacct did not answer; the states come from squeue and the store")
        return states or {}

    def why_waiting(self, launch: Launch, shape: str) -> str | None:
        if why := self._why_waiting(launch, shape, self._recent or {}):
            return why
        return "waiting for Slurm" if self._queue is None else self._why_waiting(launch, shape, self._queue)

    def _why_waiting(self, launch: Launch, shape: str, queue: dict[str, scheduler.SlurmJob]) -> str | None:
        live = [job for job in queue.values() if job.is_live]
        name = self._name(launch, shape)
        own = [job for job in live if job.name == name]
        for job in own:
            if job.state == "PENDING":
                return "pending in Slurm" if job.reason == "None" else f"pending in Slurm: {job.reason}"
        names = self._names([launch])
        will_be_submitted = launch.is_short_of_workers() and any(job.name in names for job in live)
        return "waiting for a worker" if own or will_be_submitted else None

    def job_of(self, claim: Claim) -> JobState | None:
        if not claim.job:
            return None
        job = (self._recent or {}).get(claim.job)
        if not (job and job.state == "RUNNING"):  # only good news is taken from an earlier look
            job = (self._queue or {}).get(claim.job)
        state = job.state if job else self._forgotten.get(claim.job)
        if state is None:
            return None
        was_requeued = state == "PENDING"
        return JobState(
            state=state, is_over=state in scheduler.ENDED or was_requeued, was_cancelled=state == "CANCELLED"
        )

    def cancel_spare_jobs(self, busy: Collection[Launch]) -> None:
        needed = self._names(busy)
        spare = {job.name for job in (self._queue or {}).values() if job.state == "PENDING"} - needed
        for name, owner in itertools.product(spare, set(map(whose, self.launches))):  # ids differ between clusters
            scheduler.ask("scancel", "--state=PENDING", *owner.options, f"--name={name}")


# The Slurm executor: arrays of interchangeable workers, submitted through submitit.

_MAX_CHECKS = 50  # each is a call to sbatch


def _with_clusters(settings: Slurm) -> Slurm:
    """Record the cluster that the environment names, since later commands may run in a shell that does not."""
    named = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    if not named or batch.clusters_of(settings):
        return settings
    return settings.model_copy(update={"options": settings.options | {"clusters": named}})


class SlurmExecutor(Executor):
    monitor = SlurmMonitor
    place = "on Slurm"

    def __init__(self, settings: Slurm, store: Store, sweep: str, locations: dict[str, str]) -> None:
        settings = _with_clusters(settings)
        super().__init__(settings, store, sweep, locations)
        self.is_at_its_site = shutil.which("sbatch") is not None
        self.has_own_environment = bool(settings.setup or settings.prefix or settings.container)
        self.jobs = Jobs(settings, store, sweep, self.pool)

    def check(self, shapes: Sequence[Resources]) -> list[str]:
        self._check_settings()
        longest_first = sorted(shapes, key=lambda shape: -batch.run_seconds(shape, self.settings))
        warnings = sbatch.try_out(self.scripts(longest_first)[:_MAX_CHECKS], self.settings)
        if not self.settings.time and any(not shape.time for shape in shapes):
            warnings.append(f"resources.time is not set, so each job asks for {batch.DEFAULT_TIME}")
        if any(0 < (shape.gpus or 0) < 1 for shape in shapes):
            warnings.append("Slurm gives out whole GPUs, so each run gets one")
        if any(shape.gpus is None for shape in shapes):
            warnings.append("resources.gpus is not set, so the jobs ask for no GPU")
        return warnings

    def _check_settings(self) -> None:
        for option in batch.own_options(self.settings):
            if option in batch.MANAGED:
                remedy = f"set {batch.MANAGED[option]} instead" if batch.MANAGED[option] else "remove it"
                raise SweepError(f"executor.options.{option}: sweep sets this option itself; {remedy}")
        if unfit := re.search(r"[%\\'\n]", str(self.store.path)):
            raise SweepError(
                f"Slurm cannot write logs under {self.store.path}, which holds {unfit.group()!r}; set SWEEP_STORE"
            )
        if not self.is_at_its_site:
            raise SweepError(
                "executor: sbatch is not on PATH; launch from a cluster's login node, or use executor=local"
            )

    def scripts(self, shapes: Sequence[Resources]) -> list[str]:
        folder = self.store.sweep_folder(self.jobs.sweep) / "LAUNCH" / "jobs"
        return [
            batch.script(self.settings, allocation, self.jobs.name(allocation), folder / allocation.key, self.locations)
            for allocation in dict.fromkeys(batch.allocation_for(shape, self.settings) for shape in shapes)
        ]

    def at_once(self, shape: Resources, runs: int) -> int:
        return min(runs, self.settings.max_running or runs)

    def submit(self, launch: Launch) -> Submitted:
        return self.jobs.top_up(launch)
