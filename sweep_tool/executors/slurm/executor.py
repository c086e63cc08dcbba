"""The Slurm executor: arrays of interchangeable workers, submitted through submitit."""

import math
import re
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence

from sweep_tool.errors import SweepError
from sweep_tool.executors.executor import short_hash
from sweep_tool.executors.slurm import batch, scheduler
from sweep_tool.executors.slurm.batch import Allocation, allocation_for, job_name
from sweep_tool.store.launches import Launch
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.schema import Resources, Slurm
from sweep_tool.worker.backlog import is_waiting, open_launches
from sweep_tool.worker.shapes import resources_of

HELD = "held"  # a file in a launch that has fewer workers than it could use; those that it has start the others
_TOO_MANY = re.compile(r"MaxSubmit|GrpSubmit|submit limit|Invalid job array|temporarily un", re.I)
_UNREACHABLE = re.compile(r"Unable to contact|timed out|temporarily un|configuration source", re.I)
_MAX_CHECKS = 20  # each is a call to sbatch


class SlurmExecutor:
    waits = False

    def __init__(self, settings: Slurm, store: Store, sweep: str, locations: dict[str, str], pool: str = "") -> None:
        self.settings = settings
        self.store = store
        self.sweep = sweep
        self.locations = locations
        self.devices: list[str] = []
        self.pool = pool or short_hash(settings.model_dump(), sys.executable)

    def name(self, allocation: Allocation) -> str:
        return job_name(self.store, self.sweep, self.pool, allocation)

    def scripts(self, shapes: Sequence[Resources]) -> list[str]:
        allocations = dict.fromkeys(allocation_for(shape, self.settings) for shape in shapes)
        jobs = self.store.sweep_folder(self.sweep) / "LAUNCH" / "jobs"
        return [batch.script(self.settings, a, self.name(a), jobs / a.key, self.locations) for a in allocations]

    def check(self, shapes: Sequence[Resources]) -> list[str]:
        for option in batch.own_options(self.settings).keys() & batch.MANAGED.keys():
            instead = f"set {batch.MANAGED[option]} instead" if batch.MANAGED[option] else "remove it"
            raise SweepError(f"executor.options.{option}: sweep sets this option itself; {instead}")
        if unfit := re.search(r"[%\\'\n]", str(self.store.path)):
            raise SweepError(
                f"Slurm cannot write logs under {self.store.path}, which holds {unfit[0]!r}; set SWEEP_STORE"
            )
        if not shutil.which("sbatch"):
            raise SweepError(
                "executor: sbatch is not on PATH; launch from a cluster's login node, or use executor=local"
            )
        warnings = self._try_out(self.scripts(shapes)[:_MAX_CHECKS])
        if not self.settings.time and any(not shape.time for shape in shapes):
            warnings.append(f"resources.time is not set, so each job asks for {batch.DEFAULT_TIME}")
        if any(0 < (shape.gpus or 0) < 1 for shape in shapes):
            warnings.append("Slurm gives out whole GPUs, so each run gets one")
        if any(shape.gpus is None for shape in shapes):
            warnings.append("resources.gpus is not set, so the jobs ask for no GPU")
        return warnings

    def _try_out(self, scripts: list[str]) -> list[str]:
        """Raise for what Slurm says it would refuse. Returns a warning if it does not answer."""
        refusals = []
        for script in scripts:
            try:
                trial = subprocess.run(
                    ["sbatch", "--test-only"],
                    input=script,
                    env=self._environment(),
                    capture_output=True,
                    text=True,
                    timeout=scheduler.TIMEOUT,
                )
            except subprocess.TimeoutExpired:
                trial = None
            if trial is None or _UNREACHABLE.search(trial.stderr):
                return ["Slurm did not answer, so the requests were not checked against the cluster"]
            if trial.returncode and not _TOO_MANY.search(trial.stderr):
                asked = re.findall(
                    r"--(?:partition|account|qos|constraint|gres|mem|nodes|cpus-per-task|time)=\S+", script
                )
                refusals.append(
                    f"Slurm would refuse {' '.join(dict.fromkeys(asked))}: {_said(trial.stderr)}; "
                    "change resources, or conf/executor/slurm.yaml"
                )
        if refusals:
            raise SweepError(*refusals)
        return []

    def _environment(self) -> dict[str, str]:
        """A site's defaults, such as SBATCH_ACCOUNT, stay unless they would override something asked for."""
        own = batch.own_options(self.settings)
        optional = ("account", "partition", "qos", "constraint", "reservation")
        unset = [name for name in optional if not (own.get(name) or getattr(self.settings, name, None))]
        return scheduler.clean_environment(keep=[f"SBATCH_{name.upper()}" for name in unset])

    def top_up(self, launch: Launch, leaving: str | None = None) -> tuple[int, list[str]]:
        """`leaving` is the job that calls this, if it is about to end."""
        launches = [other for other in open_launches(self.store, self.sweep) if other.manifest.pool == self.pool]
        wanted = {id: want for other in launches for id, want in other.wanted().items()}
        wanting = {id: other for other in launches for id in other.wanted()}
        allocations = {
            shape: allocation_for(resources_of(shape), self.settings) for shape in {w.shape for w in wanted.values()}
        }
        jobs = scheduler.queue({self.name(allocation) for allocation in allocations.values()}) if wanted else []
        if jobs is None and any((other.path / "jobs").exists() for other in launches):
            return 0, ["Slurm did not answer squeue, so no job was submitted; launch again when it does"]
        live = {
            job.id: job.name for job in jobs or () if job.is_live and job.state != "COMPLETING" and job.id != leaving
        }
        shares: dict[Allocation, float] = defaultdict(float)  # how many allocations the unfinished runs fill
        for want in wanted.values():
            record = self.store.read(want.id)
            elsewhere = record.claim and not (record.claim.job and record.claim.sweep == self.sweep)
            if is_waiting(record, want, wanting[want.id]) or (record.claim and not elsewhere):
                allocation = allocations[want.shape]
                fitting = 60 * allocation.minutes // batch.run_seconds(resources_of(want.shape), self.settings)
                shares[allocation] += 1 / fitting if self.settings.time else 1
        present = Counter(live.values())
        lacking = {a: max(0, math.ceil(share - 1e-9) - present[self.name(a)]) for a, share in shares.items()}
        room = math.inf if self.settings.max_running is None else self.settings.max_running - len(live)
        started, refusal = self._submit_all(launch, _share_out(lacking, room))
        if started < sum(lacking.values()):
            (launch.path / HELD).touch()
        if refusal and not (started or live):
            raise SweepError(f"Slurm refused the jobs: {refusal}")
        notes = [f"Slurm took {started} jobs and refused more ({refusal}); the other runs start as these end"]
        return started, notes if refusal else []

    def _submit_all(self, launch: Launch, counts: dict[Allocation, int]) -> tuple[int, str]:
        """How many jobs were accepted, and what Slurm said if that is not all of them."""
        import submitit

        if not counts:
            return 0, ""
        size = int(scheduler.show("config").get("MaxArraySize", "1001")) or 1
        started = 0
        for allocation, count in counts.items():
            while count:
                size_now = min(size, count)
                try:
                    self._submit(launch, allocation, size_now)
                except submitit.core.utils.FailedJobError as error:
                    # Only a plain refusal is tried again, smaller: after any other fault the jobs may exist.
                    if size_now == 1 or not _TOO_MANY.search(str(error)):
                        return started, _said(str(error))
                    size = size_now // 2
                else:
                    started, count = started + size_now, count - size_now
        return started, ""

    def _submit(self, launch: Launch, allocation: Allocation, count: int) -> None:
        import submitit

        from sweep_tool.executors.slurm.allocation import work

        folder = launch.path / "jobs" / allocation.key
        folder.mkdir(parents=True, exist_ok=True)
        entry = submitit.core.utils.DelayedSubmission(work, str(folder))
        if not (folder / batch.ENTRY).exists():
            with submitit.core.utils.temporary_save_path(folder / batch.ENTRY) as path:
                entry.dump(path)
        executor = submitit.SlurmExecutor(folder)
        name, locations = self.name(allocation), launch.manifest.locations
        executor.update_parameters(**batch.parameters(self.settings, allocation, name, folder, locations, count))
        with scheduler.environment(self._environment()):
            executor.submit(work, str(folder))  # map_array would write the same pickle again for each job


def executor_of(store: Store, launch: Launch) -> SlurmExecutor:
    manifest = launch.manifest
    return SlurmExecutor(Slurm(**manifest.executor), store, manifest.sweep, manifest.locations, manifest.pool)


def _share_out(lacking: dict[Allocation, int], room: float) -> dict[Allocation, int]:
    """One to each shape in turn, so that a cap leaves none without a worker if it can help it."""
    if sum(lacking.values()) <= room:
        return {allocation: count for allocation, count in lacking.items() if count}
    turns = (a for turn in range(max(lacking.values(), default=0)) for a, count in lacking.items() if turn < count)
    return Counter(allocation for allocation, _ in zip(turns, range(int(max(room, 0))), strict=False))


def _said(stderr: str) -> str:
    lines = (re.sub(r"^(sbatch: )?(error: )?", "", line.strip()) for line in stderr.splitlines())
    return "; ".join(filter(None, lines))[:300]
