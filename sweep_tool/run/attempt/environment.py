"""The variables that sweep sets for a trainer, beside those that it inherits."""

import os
from pathlib import Path

from sweep_tool.planning.command import uses_launcher
from sweep_tool.planning.run import Run, is_built_in, processes_per_node
from sweep_tool.run.attempt.named_paths import Freezer
from sweep_tool.run.metrics.paths import FRAMEWORK_LOG, HOOK, OPENED_LOG, WANDB_LOG, Placeholders
from sweep_tool.run.site import Grant
from sweep_tool.spec.language.values import fill, parse_duration
from sweep_tool.store.runs import PACKAGES, Attempt
from sweep_tool.store.sources import SETTINGS

WANDB_CONFIG = "wandb-config.yaml"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")


def search_path(python: str) -> str:
    """Return a trainer's PATH. The user's own comes first, so `python` is theirs if they have one."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(python)])


def environment(run: Run, attempt: Attempt, values: Placeholders, freezer: Freezer, grant: Grant) -> dict[str, str]:
    """Return the variables for the node `values["run.node"]`. The trainer's own `env` has the last word."""
    node = values["run.node"]
    threads = max(1, run.resources.cpus // processes_per_node(run.trainer, run.resources))
    own = _own_variables(run, values, freezer)
    return {
        "SWEEP_CONFIG": str(attempt.file("config.json", node)),
        "SWEEP_RUN_DIR": str(attempt.work),
        "SWEEP_METRICS": str(attempt.file("metrics.jsonl", node)),
        "PATH": search_path(values["python"]),
        "PYTHONUNBUFFERED": "1",
        "PWD": str(attempt.cwd),
        **dict.fromkeys(_THREAD_LIMITS, str(threads)),
        **grant.env,
        **_for_launcher(run, values),
        **_for_wandb(run, attempt, values),
        **_for_hook(run, attempt, node),
        **own,
        "PYTHONPATH": _module_path(own.get("PYTHONPATH"), freezer.snapshot),
    }


def _for_launcher(run: Run, values: Placeholders) -> dict[str, str]:
    if not uses_launcher(run):
        return _for_its_own_ranks(run, values) if "SLURM_JOB_ID" in os.environ else {}
    if run.trainer.launcher.kind == "jax":
        return {
            "JAX_COORDINATOR_ADDRESS": f"{values['run.master']}:{values['run.port']}",
            "JAX_NUM_PROCESSES": str(run.resources.nodes),
            "JAX_PROCESS_ID": str(values["run.node"]),
        }
    # Without this, torchrun would kill its ranks 30 s into a save.
    return {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(round(parse_duration(run.trainer.stop.grace)))}


def _for_its_own_ranks(run: Run, values: Placeholders) -> dict[str, str]:
    """Lightning takes the worker's step for its ranks, and starts none, unless the job has this name."""
    env = {"SLURM_JOB_NAME": "interactive"}
    if run.resources.nodes > 1:
        env["MASTER_ADDR"], env["MASTER_PORT"] = values["run.master"], str(values["run.port"])
        env["NODE_RANK"] = str(values["run.node"])
    return env


def _for_wandb(run: Run, attempt: Attempt, values: Placeholders) -> dict[str, str]:
    """Make a trainer that logs to W&B continue one W&B run through all its attempts."""
    sweep, node = values["run.sweep"], values["run.node"]
    defaults = {"WANDB_RUN_GROUP": sweep, "WANDB_DIR": str(attempt.path), "WANDB_RESUME": "allow"}
    env = {name: os.environ.get(name, value) for name, value in defaults.items()}
    env |= {"WANDB_RUN_ID": run.id, "WANDB_NAME": f"{sweep}-{run.id[:8]}"}
    if run.trainer.wandb_config:
        env["WANDB_SWEEP_PARAM_PATH"] = str(attempt.file(WANDB_CONFIG, node))
    if run.trainer.metrics.wandb:
        env["SWEEP_WANDB_LOG"] = str(attempt.file(WANDB_LOG, node))
    return env


def _for_hook(run: Run, attempt: Attempt, node: int) -> dict[str, str]:
    env = {"SWEEP_PACKAGES": str(attempt.file(PACKAGES, node))}
    if run.trainer.metrics.returned:
        env["SWEEP_RETURNED"] = run.trainer.metrics.returned
    if run.trainer.metrics.framework:
        env["SWEEP_FRAMEWORK_LOG"] = str(attempt.file(FRAMEWORK_LOG, node))
    if not is_built_in(run):  # whose args say everything
        env["SWEEP_OPENED"] = str(attempt.file(OPENED_LOG, node))
        env["SWEEP_OPENED_SUFFIXES"] = " ".join([*sorted(SETTINGS), ".py", ".pyc"])
    return env


def _own_variables(run: Run, values: Placeholders, freezer: Freezer) -> dict[str, str]:
    """Fill in the trainer's `env`. Search paths into the project lead to its snapshot, which is the launched code."""

    def in_snapshot(folder: Path) -> Path:
        return freezer.snapshot / folder.relative_to(freezer.root) if folder.is_relative_to(freezer.root) else folder

    given = {name: value for name, value in run.trainer.env.items() if value is not None}
    own = {name: freezer.inputs_in(fill(str(value), values)) for name, value in given.items()}
    for name in own.keys() & {"PATH", "PYTHONPATH"}:
        own[name] = os.pathsep.join(str(in_snapshot(Path(folder))) for folder in own[name].split(os.pathsep))
    return own


def _module_path(own: str | None, snapshot: Path) -> str:
    folders = [str(HOOK)]
    if own:
        folders.append(own)
    # The snapshot comes ahead of an editable install of the project, which would otherwise supply today's code.
    folders += [str(folder) for folder in (snapshot / "src", snapshot) if folder.is_dir()]
    if inherited := os.environ.get("PYTHONPATH"):
        folders.append(inherited)
    return os.pathsep.join(folders)
