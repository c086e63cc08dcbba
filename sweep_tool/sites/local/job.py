"""The local job, which hosts one worker. Run as a program, this file submits that job for a launch."""

import os
import sys
from pathlib import Path

from sweep_tool.run.attempt.processes import is_alive, process_id
from sweep_tool.sites import entry
from sweep_tool.store.files import names_in
from sweep_tool.store.launches import Launch

_TEN_YEARS = 10 * 365 * 24 * 60  # minutes; submitit has no way to say "no timeout"


def is_starting(launch: Launch) -> bool:
    """Say whether a job of this launch lives on this host, but has no heartbeat to judge it by yet."""
    names = names_in(launch.jobs)
    jobs = (name.removeprefix("process-") for name in names if name.startswith("process-"))
    return any(f"registered-{job}" not in names and is_alive(job) for job in jobs)


def work(path: str) -> None:
    """Serve the launch at `path`, and any other of its pool."""
    from sweep_tool.run.worker import Worker
    from sweep_tool.sites.local.gpus import find_gpus
    from sweep_tool.sites.local.machine import Machine
    from sweep_tool.spec.schema.executor import Local
    from sweep_tool.store.store import store_of

    launch = Launch(Path(path))
    manifest = launch.manifest
    shared = {name: value for name, value in manifest.executor.items() if name in Local.model_fields}
    settings = Local.model_validate(shared | {"kind": "local"})  # another kind of executor may run this too
    devices = manifest.devices if manifest.executor_kind == "local" else find_gpus()
    launch.jobs.mkdir(exist_ok=True)
    registered = launch.jobs / f"registered-{process_id(os.getppid())}"
    worker = Worker(store_of(launch), manifest, settings, Machine(settings, manifest.pool, devices))
    worker.serve(on_registering=registered.touch)


def _submit(launch: Launch) -> None:
    import submitit

    os.chdir(launch.jobs)
    executor = submitit.LocalExecutor(".")  # submitit would expand a % in the folder's name
    executor.update_parameters(timeout_min=_TEN_YEARS, stderr_to_stdout=True)
    job = executor.submit(entry.work, "local", str(launch.path))
    Path(f"process-{process_id(int(job.job_id))}").touch()


if __name__ == "__main__":
    _submit(Launch(Path(sys.argv[1])))
