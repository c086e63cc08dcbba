"""What Slurm says of a sweep's jobs. One look calls squeue and sacct at most once each."""

from collections.abc import Collection
from functools import cached_property

from sweep_tool.executors.executor import Fate, Lookout
from sweep_tool.executors.slurm import scheduler
from sweep_tool.executors.slurm.submission import Jobs
from sweep_tool.store.launches import Launch
from sweep_tool.store.records import Claim


class SlurmLookout(Lookout):
    def _name(self, launch: Launch, shape: str) -> str:
        jobs = Jobs.of(self.store, launch)
        return jobs.name(jobs.allocation(shape))

    def _names(self, launches: Collection[Launch]) -> set[str]:
        return {self._name(launch, shape) for launch in launches for shape in launch.shapes()}

    @cached_property
    def _queue(self) -> dict[str, scheduler.Job] | None:
        """The sweep's jobs by id, or None if Slurm does not answer."""
        names = self._names(self.launches)
        jobs = scheduler.queue(names) if names else []
        if jobs is None:
            self.notes.append("Slurm did not answer squeue; the states come from the store alone")
            return None
        return {job.id: job for job in jobs}

    @cached_property
    def _forgotten(self) -> dict[str, str]:
        """The states of jobs that squeue no longer lists, but whose workers never retired."""
        ids = {worker.job for worker in self.store.workers.registered(self.sweep) if worker.job}
        ids -= set(self._queue or ())
        states = scheduler.past_states(ids) if ids else {}
        if states is None:
            self.notes.append("sacct did not answer; the states come from squeue and the store")
        return states or {}

    def why_waiting(self, launch: Launch, shape: str) -> str | None:
        if self._queue is None:
            return "waiting for Slurm"
        live = [job for job in self._queue.values() if job.is_live]
        name = self._name(launch, shape)
        own = [job for job in live if job.name == name]
        for job in own:
            if job.state == "PENDING":
                return "pending in Slurm" if job.reason == "None" else f"pending in Slurm: {job.reason}"
        names = self._names([launch])
        will_be_submitted = launch.is_short_of_workers() and any(job.name in names for job in live)
        return "waiting for a worker" if own or will_be_submitted else None

    def fate_of(self, claim: Claim) -> Fate | None:
        if not claim.job:
            return None
        job = (self._queue or {}).get(claim.job)
        state = job.state if job else self._forgotten.get(claim.job)
        if state is None:
            return None
        was_requeued = state == "PENDING"
        return Fate(state=state, is_over=state in scheduler.ENDED or was_requeued, was_cancelled=state == "CANCELLED")

    def dismiss_spare_workers(self, busy: Collection[Launch]) -> None:
        needed = self._names(busy)
        spare = [job.id for job in (self._queue or {}).values() if job.state == "PENDING" and job.name not in needed]
        if spare:
            scheduler.ask("scancel", "--state=PENDING", *spare)
