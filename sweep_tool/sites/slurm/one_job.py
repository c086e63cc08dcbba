"""Sites at which a user may have only one job. That job cannot submit the next, so it must suit every run."""

from collections.abc import Collection
from dataclasses import astuple

from sweep_tool.sites.slurm import batch, sbatch, scheduler
from sweep_tool.sites.slurm.batch import Allocation
from sweep_tool.spec.schema.executor import Slurm
from sweep_tool.store.files import replace, tail
from sweep_tool.store.launches import Launch

_FILE = "one-job"


def recorded(launch: Launch) -> Allocation | None:
    """Return the allocation that serves all of a launch's runs, if it has one."""
    key = tail(launch.path / _FILE)
    return Allocation.from_key(key) if key else None


def record(launch: Launch, allocation: Allocation) -> None:
    replace(launch.path / _FILE, allocation.key)


def covering(allocations: Collection[Allocation]) -> Allocation:
    return Allocation(*map(max, zip(*map(astuple, allocations), strict=True)))


def is_the_limit(settings: Slurm, allocation: Allocation, launch: Launch) -> bool:
    """Say whether Slurm would take one such job, but not two, from a user who has none."""
    script = batch.script(settings, allocation, "trial", launch.path, launch.manifest.locations)
    two = sbatch.trial(script, settings, "--array=0-1")
    if not (two and two.returncode and sbatch.is_submit_limit(two.stderr)) or scheduler.count_users_jobs() != 0:
        return False
    one = sbatch.trial(script, settings)
    return one is not None and one.returncode == 0
