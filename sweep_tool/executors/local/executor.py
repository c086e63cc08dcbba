"""The local executor: one submitit job hosts a worker, which queues the runs over this machine."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from sweep_tool.attempt.processes import host_id, is_alive, process_id
from sweep_tool.errors import SweepError
from sweep_tool.executors.executor import short_hash
from sweep_tool.executors.local.machine import Machine, count_cores, find_gpus, gpus_for
from sweep_tool.language.secrets import SECRET_NAME
from sweep_tool.store.files import names_in, tail
from sweep_tool.store.launches import Launch
from sweep_tool.store.store import Store
from sweep_tool.sweepfile.schema import Local, Resources
from sweep_tool.worker.lease import Health, health

_TEN_YEARS = 10 * 365 * 24 * 60  # minutes; submitit has no way to say "no timeout"


class LocalExecutor:
    waits = True

    def __init__(self, settings: Local, store: Store, sweep: str) -> None:
        self.store = store
        self.sweep = sweep
        self.devices = find_gpus()
        # A worker passes its own environment on, so a launch from a different one needs its own worker.
        paths = [os.environ.get(name) for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")]
        secrets = sorted(filter(SECRET_NAME.search, os.environ))  # their names only
        self.pool = short_hash(settings.model_dump(), host_id(), self.devices, sys.executable, paths, secrets)

    def check(self, shapes: Sequence[Resources]) -> list[str]:
        problems = []
        if any(shape.nodes > 1 for shape in shapes):
            problems.append("resources.nodes: the local executor has one machine; use executor=slurm")
        needed = max(gpus_for(shape, self.devices) for shape in shapes)
        if needed > len(self.devices):
            problems.append(
                f"resources.gpus: a run needs {needed:g}, and this machine offers {len(self.devices)}; "
                "lower resources.gpus, check CUDA_VISIBLE_DEVICES, or use executor=slurm"
            )
        if problems:
            raise SweepError(*problems)
        cores = max(shape.cpus for shape in shapes)
        return [f"resources.cpus is {cores}, and this machine has {count_cores()}"] * (cores > count_cores())

    def top_up(self, launch: Launch) -> tuple[int, list[str]]:
        starting, now = is_starting(launch), self.store.now()  # first: once that is false, it has registered
        workers = [record for record in self.store.workers.registered(self.sweep) if record.pool == self.pool]
        if starting or any(health(self.store, w.id, w.lease, now) == Health.ALIVE for w in workers):
            return 0, []
        jobs = launch.path / "jobs"
        jobs.mkdir(exist_ok=True)
        with (jobs / "submit.log").open("ab") as log:
            # A process of its own, so that the job inherits neither the terminal nor its Ctrl-C.
            command = [sys.executable, "-P", "-m", __name__, str(launch.path)]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        if done.returncode:
            raise SweepError(f"the worker could not be started: {tail(jobs / 'submit.log', 500).strip()}")
        return 1, []


def is_starting(launch: Launch) -> bool:
    """Whether a job of this launch lives on this host, but has no heartbeat to judge it by yet."""
    names = names_in(launch.path / "jobs")
    jobs = (name.removeprefix("process-") for name in names if name.startswith("process-"))
    return any(f"registered-{job}" not in names and is_alive(job) for job in jobs)


def work(path: str) -> None:
    """The job's entry point."""
    from sweep_tool.worker.worker import Worker

    manifest = Launch(Path(path)).manifest
    site = Machine(Local(**manifest.executor), manifest.pool, manifest.devices)
    registered = Path(path, "jobs", f"registered-{process_id(os.getppid())}")
    Worker(Store(Path(path).parents[2]), manifest, site).serve(on_registering=registered.touch)


def _submit(path: Path) -> None:
    import submitit

    from sweep_tool.execution import local  # so that the entry point is pickled by name, not as __main__'s

    os.chdir(path / "jobs")
    executor = submitit.LocalExecutor(".")  # submitit would expand a % in the folder's name
    executor.update_parameters(timeout_min=_TEN_YEARS, stderr_to_stdout=True)
    job = executor.submit(local.work, str(path))
    Path(f"process-{process_id(int(job.job_id))}").touch()


if __name__ == "__main__":
    _submit(Path(sys.argv[1]))
