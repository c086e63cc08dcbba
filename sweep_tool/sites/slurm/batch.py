"""What a worker asks Slurm for, and the batch script that asks."""

import math
import shlex
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from sweep_tool.spec.language.values import fill, parse_duration, parse_megabytes
from sweep_tool.spec.schema.executor import Resources, Slurm
from sweep_tool.store.files import folder_name, short_hash
from sweep_tool.store.store import Store

DEFAULT_TIME = "1h"
ENTRY = "entry.pkl"
# Options that sweep sets, with the key that a user should set instead.
MANAGED = {
    **dict.fromkeys(["array", "job-name", "output", "error", "signal", "no-requeue", "chdir", "wait", "wrap"], ""),
    **dict.fromkeys(["ntasks", "ntasks-per-node", "nodes"], "resources.nodes"),
    "time": "resources.time or executor.time",
    "cpus-per-task": "resources.cpus",
}
_GPU_OPTIONS = {"gpus", "gpus-per-node", "gpus-per-task"}


@dataclass(frozen=True)
class Allocation:
    nodes: int
    gpus: int
    cpus: int
    megabytes: int
    minutes: int

    @property
    def key(self) -> str:
        return "-".join(map(str, astuple(self)))

    def __str__(self) -> str:
        return f"{self.minutes} minutes on {self.nodes} x ({self.cpus} cores, {self.gpus} GPUs)"

    @classmethod
    def from_key(cls, key: str) -> "Allocation":
        return cls(*map(int, key.split("-")))


def run_seconds(resources: Resources, settings: Slurm) -> float:
    return parse_duration(resources.time or settings.time or DEFAULT_TIME)


def allocation_for(resources: Resources, settings: Slurm) -> Allocation:
    seconds = max(run_seconds(resources, settings), parse_duration(settings.time) if settings.time else 0)
    megabytes = parse_megabytes(resources.mem) if resources.mem else 0
    return Allocation(
        resources.nodes, math.ceil(resources.gpus or 0), resources.cpus, megabytes, math.ceil(seconds / 60)
    )


def job_name(store: Store, sweep: str, pool: str, allocation: Allocation) -> str:
    return f"{folder_name(sweep)}.{short_hash(store.path, pool, allocation.key)}"


def own_options(settings: Slurm) -> dict[str, Any]:
    """Return the user's extra sbatch options that are switched on, spelt as sbatch spells them."""
    return {name.replace("_", "-"): value for name, value in settings.options.items() if value not in (None, False)}


def clusters_of(settings: Slurm) -> str | None:
    options = own_options(settings)
    return options.get("clusters") or options.get("cluster")


def _asks_for_gpus(options: dict[str, Any]) -> bool:
    if "gres" in options:
        return "gpu" in str(options["gres"])
    return bool(_GPU_OPTIONS & options.keys())


def parameters(
    settings: Slurm, allocation: Allocation, name: str, folder: Path, locations: dict[str, str], count: int = 1
) -> dict[str, Any]:
    """Return the parameters with which submitit's SlurmExecutor submits `count` jobs at once."""
    options = own_options(settings)
    wanted: dict[str, Any] = {
        "partition": settings.partition,
        "account": settings.account,
        "qos": settings.qos,
        "constraint": settings.constraint,
        "exclude": ",".join(settings.exclude),
        "chdir": str(folder),
        "requeue": True,
    }
    if allocation.gpus and not _asks_for_gpus(options):
        gpus = ":".join(filter(None, [settings.gpu_type, str(allocation.gpus)]))
        refused = {name.replace("_", "-") for name, value in settings.options.items() if value is False}
        if "gres" not in refused:
            options["gres"] = ",".join(filter(None, [f"gpu:{gpus}", options.get("gres")]))
        elif "gpus-per-node" not in refused:
            options["gpus-per-node"] = gpus
    if allocation.megabytes:
        wanted["mem"] = f"{allocation.megabytes}M"
    srun = ["--kill-on-bad-exit=1", f"--cpus-per-task={allocation.cpus}"]
    if count > 1:  # with logs named as squeue names the jobs
        wanted |= {"array": f"0-{count - 1}", "output": f"{folder}/%A_%a_0_log.out"}
        srun.append(f"--output={folder}/%A_%a_%t_log.out")
    options = {name: value for name, value in (wanted | options).items() if value}
    setup = [
        # Slurm would carry on after a failed line, and train in the wrong environment.
        f"{{ {fill(line, locations).rstrip()}\n}} || {{ echo 'error: setup line {number} failed' >&2; exit 1; }}"
        for number, line in enumerate(settings.setup, 1)
    ]
    # All jobs share one pickle, written before sbatch is called, so they need nothing more from their launcher.
    pickle = '"${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}_submitted.pkl"'
    setup.append(f"ln -sf {ENTRY} {shlex.quote(f'{folder}/')}{pickle}")
    return {
        "job_name": name,
        "time": allocation.minutes,
        "nodes": allocation.nodes,
        "ntasks_per_node": 1,
        "cpus_per_task": allocation.cpus,
        "signal_delay_s": 5,  # a last resort: the worker keeps its own, exact, clock
        "stderr_to_stdout": True,
        "wckey": None,  # submitit's own is refused where a site enforces them
        "setup": setup,
        "srun_args": srun,
        "additional_parameters": {n: fill(v, locations) if isinstance(v, str) else v for n, v in options.items()},
    }


def script(settings: Slurm, allocation: Allocation, name: str, folder: Path, locations: dict[str, str]) -> str:
    """Return the batch script that submitit will write.

    submitit has no public way to get it without writing and submitting it, so pyproject.toml bounds its version.
    """
    from submitit.slurm.slurm import _make_sbatch_string

    command = shlex.join([locations["python"], "-u", "-m", "submitit.core._submit", str(folder)])
    return _make_sbatch_string(command, folder, **parameters(settings, allocation, name, folder, locations))
