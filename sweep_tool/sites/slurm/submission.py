"""Keeping enough Slurm jobs in the queue for a pool's unfinished runs. Launchers and workers both do it."""

import math
import os
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.run.backlog import RunListing, is_waiting
from sweep_tool.run.site import resources_of
from sweep_tool.sites import entry
from sweep_tool.sites.executor import NoRoom, Submitted
from sweep_tool.sites.slurm import batch, one_job, sbatch, scheduler
from sweep_tool.sites.slurm.batch import Allocation, allocation_for
from sweep_tool.spec.schema.executor import Resources, Slurm
from sweep_tool.store.launches import Launch, Want
from sweep_tool.store.store import Store

_DRAFT = re.compile(r"[0-9a-f]{32}\.pkl|\.submission_file_[0-9a-f]{32}\.sh")  # submitit's names until sbatch answers
_DRAFT_LIFE = 3600.0  # seconds; a newer one may belong to a submission that is under way


@dataclass
class _Submitted:
    accepted: Counter[Allocation] = field(default_factory=Counter)
    too_many: str = ""  # what Slurm said, if it would take no more jobs
    refused: dict[Allocation, str] = field(default_factory=dict)  # for some other reason


def whose(launch: Launch) -> scheduler.Whose:
    user = launch.manifest.user
    return scheduler.Whose(os.getuid() if user is None else user, batch.clusters_of(Slurm(**launch.manifest.executor)))


@dataclass(frozen=True)
class Jobs:
    """The jobs of one pool. Those with the same allocation are interchangeable, and share a name."""

    settings: Slurm
    store: Store
    sweep: str
    pool: str
    only: Allocation | None = None  # see one_job.py

    @classmethod
    def of(cls, store: Store, launch: Launch) -> "Jobs":
        manifest = launch.manifest
        return cls(Slurm(**manifest.executor), store, manifest.sweep, manifest.pool, one_job.recorded(launch))

    def name(self, allocation: Allocation) -> str:
        return batch.job_name(self.store, self.sweep, self.pool, allocation)

    def allocation(self, shape: str) -> Allocation:
        return self.allocation_for(resources_of(shape))

    def allocation_for(self, resources: Resources) -> Allocation:
        own = allocation_for(resources, self.settings)
        return self.only if self.only and one_job.covering([own, self.only]) == self.only else own

    def top_up(self, launch: Launch, leaving: str | None = None) -> Submitted:
        """Submit the jobs that the pool lacks. `leaving` is the calling job, if it is about to end."""
        launches = self._launches()
        only = self.only or next(filter(None, map(one_job.recorded, launches)), None) or self._only_job(launch)
        if only is None or only == one_job.recorded(launch):
            return replace(self, only=only)._top_up(launch, launches, leaving)
        one_job.record(launch, only)
        submitted = replace(self, only=only)._top_up(launch, launches, leaving)
        note = f"you may have only one job, so it asks for enough for any of the runs: {only}"
        return replace(submitted, notes=[note, *submitted.notes])

    def _only_job(self, launch: Launch) -> Allocation | None:
        allocations = set(map(self.allocation, [*launch.shapes(), *launch.manifest.shapes]))
        if len(allocations) < 2 or any(launch.jobs.glob("*/*_submitted.pkl")):  # it has had jobs of other sizes
            return None
        only = one_job.covering(allocations)
        return only if one_job.is_the_limit(self.settings, only, launch) else None

    def _top_up(self, launch: Launch, launches: list[Launch], leaving: str | None) -> Submitted:
        jobs = scheduler.queue(self._names(launches), map(whose, launches))
        if jobs is None and any(other.jobs.exists() for other in launches):
            return Submitted(notes=["Slurm did not answer squeue, so no job was submitted; launch again when it does"])
        live = [job for job in jobs or () if job.is_live and job.state != "COMPLETING" and job.id != leaving]
        left = self.store.left_jobs(self.sweep).ids() if live else set()
        serving = [job for job in live if job.state != "RUNNING" or job.id not in left]
        present = Counter(job.name for job in serving)
        lacking = {
            allocation: max(0, count - present[self.name(allocation)])
            for allocation, count in self._needed(launches).items()
        }
        room = None if self.settings.max_running is None else self.settings.max_running - len(serving)
        done = self._submit_all(launch, _share_out(lacking, room))
        accepted = done.accepted.total()
        if accepted < sum(count for allocation, count in lacking.items() if allocation not in done.refused):
            launch.note_short_of_workers()
        if not (accepted or live):
            if done.too_many:
                raise NoRoom(f"your other jobs fill Slurm's limit ({done.too_many})")
            if done.refused:
                raise SweepError(f"Slurm refused the jobs: {next(iter(done.refused.values()))}")
        notes = [_refusal(allocation, done.accepted[allocation], why) for allocation, why in done.refused.items()]
        if done.too_many:
            taken = f"Slurm took {accepted} jobs and refused more ({done.too_many})"
            notes.append(f"{taken}; the other runs start as these end")
        return Submitted(accepted, notes, lacks_room=bool(done.too_many))

    def live(self) -> list[scheduler.SlurmJob]:
        """List the pool's jobs, of every allocation. If Slurm does not answer, there are taken to be none."""
        launches = self._launches()
        return [job for job in scheduler.queue(self._names(launches), map(whose, launches)) or () if job.is_live]

    def _launches(self) -> list[Launch]:
        return [launch for launch in self.store.open_launches(self.sweep) if launch.manifest.pool == self.pool]

    def _names(self, launches: list[Launch]) -> set[str]:
        return {self.name(self.allocation(shape)) for launch in launches for shape in launch.shapes()}

    def _needed(self, launches: list[Launch]) -> dict[Allocation, int]:
        """Count the jobs of each allocation that the waiting runs, and those running in this sweep's jobs, fill."""
        wanted = {id: (want, launch) for launch in launches for id, want in launch.wanted().items()}
        runs: Counter[str] = Counter()  # by shape
        listing = RunListing(self.store, len(wanted))
        for want, launch in wanted.values():
            if listing.is_surely_waiting(want, launch) or (
                not listing.has_probably_ended(want) and self._needs_job(want, launch)
            ):
                runs[want.shape] += 1
        filled: dict[Allocation, float] = defaultdict(float)
        for shape, count in runs.items():
            filled[self.allocation(shape)] += count / self._runs_per_job(shape)
        return {allocation: math.ceil(jobs - 1e-9) for allocation, jobs in filled.items()}

    def _needs_job(self, want: Want, launch: Launch) -> bool:
        record = self.store.read(want.id)
        is_in_our_job = record.claim and record.claim.job and record.claim.sweep == self.sweep
        return bool(is_in_our_job) or is_waiting(record, want, launch)

    def _runs_per_job(self, shape: str) -> float:
        if not self.settings.time:  # the user has not asked for packing
            return 1
        return 60 * self.allocation(shape).minutes // batch.run_seconds(resources_of(shape), self.settings)

    def _submit_all(self, launch: Launch, counts: dict[Allocation, int]) -> _Submitted:
        """Submit arrays as large as Slurm takes, halving their size while it says that they are too many."""
        done = _Submitted()
        if not counts:
            return done
        import submitit

        largest = scheduler.largest_array(batch.clusters_of(self.settings))
        for allocation, left in counts.items():
            while left and allocation not in done.refused:
                size = min(largest, left)
                try:
                    self._submit(launch, allocation, size)
                except submitit.core.utils.FailedJobError as error:
                    if not sbatch.is_too_many(str(error)):  # not tried again, since the jobs may even exist
                        done.refused[allocation] = sbatch.one_line(str(error))
                    elif size == 1:
                        done.too_many = sbatch.one_line(str(error))
                        return done
                    else:
                        largest = size // 2
                else:
                    done.accepted[allocation] += size
                    left -= size
        return done

    def _submit(self, launch: Launch, allocation: Allocation, count: int) -> None:
        import submitit

        folder = launch.jobs / allocation.key
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / batch.ENTRY).exists():
            with submitit.core.utils.temporary_save_path(folder / batch.ENTRY) as path:
                submitit.core.utils.DelayedSubmission(entry.work, "slurm", str(folder)).dump(path)
        _remove_leftovers(launch.jobs)
        executor = submitit.SlurmExecutor(folder)
        name, locations = self.name(allocation), launch.manifest.locations
        executor.update_parameters(**batch.parameters(self.settings, allocation, name, folder, locations, count))
        with scheduler.environment(sbatch.environment(self.settings)):
            executor.submit(entry.work, "slurm", str(folder))  # map_array would write the pickle again for each job


def _refusal(allocation: Allocation, accepted: int, why: str) -> str:
    if accepted:
        return f"Slurm took {accepted} jobs of {allocation}, and refused more: {why}"
    return f"Slurm refused the jobs of {allocation}, so their runs will not start: {why}"


def _remove_leftovers(jobs: Path) -> None:
    """Remove the pickles and scripts of submissions that were refused. A wait for room would pile them up for days."""
    with suppress(OSError):
        for path in jobs.glob("*/*"):
            is_draft = _DRAFT.fullmatch(path.name) and not path.is_symlink()  # an accepted script's becomes a link
            if is_draft and path.stat().st_mtime < time.time() - _DRAFT_LIFE:
                path.unlink()


def _share_out(lacking: dict[Allocation, int], room: int | None) -> dict[Allocation, int]:
    """Give a job to each allocation in turn while there is room, so that a cap leaves none out if it can help it."""
    if room is None or sum(lacking.values()) <= room:
        return {allocation: count for allocation, count in lacking.items() if count}
    given: Counter[Allocation] = Counter()
    while given.total() < room:
        for allocation, count in lacking.items():
            if given[allocation] < count and given.total() < room:
                given[allocation] += 1
    return given
