"""The Slurm executor: arrays of interchangeable workers, submitted through submitit."""

import os
import re
import shutil
from collections.abc import Sequence

from sweep_tool.errors import SweepError
from sweep_tool.executors.executor import Executor, Submitted
from sweep_tool.executors.slurm import batch, sbatch
from sweep_tool.executors.slurm.monitor import SlurmMonitor
from sweep_tool.executors.slurm.submission import Jobs
from sweep_tool.store.launches import Launch
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.schema.executor import Resources, Slurm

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
