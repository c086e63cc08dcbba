"""What a Slurm job runs, on each of its nodes."""

import os
from pathlib import Path

from sweep_tool.run.attempt import nodes
from sweep_tool.run.site import Signals
from sweep_tool.run.worker import Worker
from sweep_tool.sites.slurm.allocation import InAllocation, orders_file
from sweep_tool.spec.language.values import parse_duration
from sweep_tool.spec.schema.executor import Slurm
from sweep_tool.store.launches import Launch
from sweep_tool.store.store import store_of


def work(path: str) -> None:
    """Be the worker on the job's first node, and follow it on the others. `path` is LAUNCH/jobs/ALLOCATION."""
    folder = Path(path)
    launch = Launch(folder.parent.parent)
    store, settings = store_of(launch), Slurm(**launch.manifest.executor)
    node = int(os.environ.get("SLURM_PROCID", "0"))
    if node > 0:
        Signals()  # so that none ends this process: the first node decides what a signal means
        nodes.follow(store, orders_file(folder), node, parse_duration(settings.lease))
        return
    worker = Worker(store, launch.manifest, settings, InAllocation(store, launch, folder))
    worker.serve()
    if worker.failures:  # so that sacct and Slurm's mail show it too
        raise SystemExit(f"{worker.failures} of this job's runs failed")
