"""The local executor: one submitit job hosts a worker, which queues the runs over this machine."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Sequence
from functools import cached_property

from sweep_tool.errors import SweepError
from sweep_tool.run.attempt.processes import host_id
from sweep_tool.run.lease import Health, health, living_workers
from sweep_tool.sites.executor import Executor, JobMonitor, Submitted
from sweep_tool.sites.local import job
from sweep_tool.sites.local.gpus import GpusUnknown, find_gpus
from sweep_tool.sites.local.machine import count_cores, gpus_for
from sweep_tool.spec.schema.executor import Local, Resources
from sweep_tool.spec.secrets import SECRET_NAME
from sweep_tool.store.files import short_hash, tail
from sweep_tool.store.launches import Launch
from sweep_tool.store.store import Store


class LocalMonitor(JobMonitor):
    @cached_property
    def _pools_at_work(self) -> set[str]:
        starting = {launch.manifest.pool for launch in self.launches if job.is_starting(launch)}
        workers = living_workers(self.store, self.sweep, self.now())
        return starting | {worker.pool for worker in workers if not worker.job}

    def why_waiting(self, launch: Launch, shape: str) -> str | None:
        return "waiting for a free slot" if launch.manifest.pool in self._pools_at_work else None

    def cancel_spare_jobs(self, busy: Collection[Launch]) -> None:
        pass  # its worker starts at once, and ends by itself


class LocalExecutor(Executor):
    monitor = LocalMonitor
    place = "on this machine"
    is_attached = True

    def __init__(self, settings: Local, store: Store, sweep: str, locations: dict[str, str]) -> None:
        super().__init__(settings, store, sweep, locations)
        self.devices: list[str] = []
        self.why_no_gpus: str | None = None
        try:
            self.devices = find_gpus()
        except GpusUnknown as error:
            self.why_no_gpus = str(error)
        # A worker passes its own environment on, so a launch from a different one needs its own worker.
        paths = [os.environ.get(name) for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")]
        secrets = sorted(filter(SECRET_NAME.search, os.environ))  # their names only
        self.pool = short_hash(self.pool, host_id(), self.devices, paths, secrets)

    def check(self, shapes: Sequence[Resources]) -> list[str]:
        problems = []
        if any(shape.nodes > 1 for shape in shapes):
            problems.append("resources.nodes: the local executor has one machine; use executor=slurm")
        if (container := self.settings.container) and container.runtime == "pyxis":
            problems.append("executor.container: pyxis is a part of Slurm; use executor=slurm, or another runtime")
        elif container and not shutil.which(container.runtime):
            problems.append(f"executor.container: {container.runtime} is not on PATH; install it, or choose a runtime")
        needed = max(map(self.gpus_for, shapes))
        if self.why_no_gpus and any(shape.gpus != 0 for shape in shapes):
            problems.append(
                f"this machine's GPUs are unknown, because {self.why_no_gpus}; mend that, name them in "
                "CUDA_VISIBLE_DEVICES, or train on the CPU with resources.gpus=0"
            )
        elif needed > len(self.devices):
            problems.append(
                f"resources.gpus: a run needs {needed:g}, and this machine offers {len(self.devices)}; "
                "lower resources.gpus, check CUDA_VISIBLE_DEVICES, or use executor=slurm"
            )
        if problems:
            raise SweepError(*problems)
        cores = max(shape.cpus for shape in shapes)
        if cores > count_cores():
            return [f"resources.cpus is {cores}, and this machine has {count_cores()}"]
        return []

    def gpus_for(self, shape: Resources) -> float:
        return gpus_for(shape, self.devices)

    def at_once(self, shape: Resources, runs: int) -> int:
        limits = [runs, self.settings.slots or count_cores() // shape.cpus]
        if gpus := self.gpus_for(shape):
            limits.append(int(len(self.devices) // gpus))
        return max(1, min(limits))

    def submit(self, launch: Launch) -> Submitted:
        if job.is_starting(launch):  # asked first: once this is false, the job's worker has registered
            return Submitted()
        now = self.store.now()
        workers = [record for record in self.store.workers.registered(self.sweep) if record.pool == self.pool]
        if any(health(self.store, worker.id, worker.lease, now) == Health.ALIVE for worker in workers):
            return Submitted()
        launch.jobs.mkdir(exist_ok=True)
        log_file = launch.jobs / "submit.log"
        with log_file.open("ab") as log:
            # A process of its own, so that the job inherits neither the terminal nor its Ctrl-C.
            command = [sys.executable, "-P", "-m", job.__name__, str(launch.path)]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        if done.returncode:
            raise SweepError(f"the worker could not be started: {tail(log_file, 500).strip()}")
        return Submitted(started=1)
