"""From a planned run to the exact command, environment and files of an attempt."""

import glob
import json
import os
import re
import shlex
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sweep_tool.attempt.trainer_process import ProcessSpec, inherited
from sweep_tool.language.secrets import SECRET_NAME
from sweep_tool.language.values import fill, map_text, merge_values, parse_duration
from sweep_tool.planning.command import by_flag, command_line, filled_args, uses_launcher
from sweep_tool.planning.run import Run, processes_per_node
from sweep_tool.store.runs import Attempt

WANDB_LOG = "wandb.jsonl"
RESUMED = "resumed"  # a file in an attempt that was given its resume args

_WANDB_CONFIG = "wandb-config.yaml"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_WORTH_RECORDING = re.compile(
    r"(LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_PREFIX|(PYTHON|CUDA_|NCCL_|TORCH|PYTORCH_|XLA_|JAX_|HF_|WANDB_|TPU_)\w*)"
)


@dataclass(frozen=True)
class Grant:
    """The part of a machine or an allocation that an attempt gets."""

    gpus: float = 0.0  # on each node
    env: dict[str, str] = field(default_factory=dict)
    master: str = "127.0.0.1"  # the first node's address
    prefix: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()


def placeholder_values(run: Run, sweep: str, locations: dict[str, str], attempt: Attempt) -> dict[str, Any]:
    """The placeholders that are known before an attempt starts."""
    return {
        **locations,
        "run.dir": str(attempt.work),
        "run.id": run.id,
        "run.sweep": sweep,
        "run.cpus": run.resources.cpus,
        "run.nodes": run.resources.nodes,
        "run.config": str(attempt.file("config.json")),
        "run.parent": run.parent and str(Attempt(attempt.run.with_name(run.parent), 1).work),
    }


def extra_args(run: Run) -> dict[str, Any]:
    """Those that start a run from its trunk. Like the args that resume it, they are no part of its id."""
    return run.trainer.branch.args if run.parent and run.trainer.branch else {}


def matches(template: str, values: dict[str, Any]) -> list[str]:
    """What a path with wildcards matches, in natural order, so that `step-1000` follows `step-900`."""
    escaped = {name: glob.escape(str(value)) for name, value in values.items()}
    found = glob.glob(os.path.join(escaped["root"], fill(template, escaped)))
    return sorted(found, key=lambda path: [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", path)])


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))  # it never listens; the port must be free on every address that the ranks may use
        return probe.getsockname()[1]


def prepare(
    run: Run, attempt: Attempt, values: dict[str, Any], cwd: Path, grant: Grant, worker: str
) -> list[ProcessSpec]:
    """Write the attempt's config.json and command.sh, and describe the process for each node."""
    trainer = run.trainer
    attempt.work.mkdir(exist_ok=True)
    values = {**values, "run.master": grant.master, "run.port": _free_port()}
    extra = extra_args(run)
    if trainer.resume and (found := matches(trainer.resume.if_exists, values)):
        attempt.file(RESUMED).touch()
        values["run.checkpoint"] = os.path.dirname(found[-1])
        extra = merge_values(merge_values({}, extra), trainer.resume.args)

    def frozen(text: str) -> str:
        """`${root}/train.py` means the snapshot's copy, where it has one."""
        if not text.startswith(values["root"] + "/"):
            return text
        copy = f"{cwd}{text.removeprefix(values['root'])}"
        return copy if os.path.isfile(copy) and os.path.realpath(copy) == copy else text

    specs = []
    for node in range(run.resources.nodes):
        values["run.node"] = node
        args = map_text(frozen, filled_args(run, values, extra))
        attempt.file("config.json", node).write_text(json.dumps(args, indent=1) + "\n")
        if trainer.wandb_config:
            config = {key: {"value": value} for key, value in by_flag(args, trainer.flags).items()}
            attempt.file(_WANDB_CONFIG, node).write_text(yaml.safe_dump(config))
        spec = ProcessSpec(
            words=[*(fill(word, values) for word in grant.prefix), *map(frozen, command_line(run, args, values))],
            env=_environment(run, attempt, values, cwd, grant),
            cwd=str(cwd),
            stdout=str(attempt.file("stdout.log", node)),
            stderr=str(attempt.file("stderr.log", node)),
            marker=f"{worker}/{run.id}/{attempt.number}/",
            signal=trainer.stop.signal,
            grace=parse_duration(trainer.stop.grace),
        )
        _write_script(attempt.file("command.sh", node), spec)
        specs.append(spec)
    return specs


def search_path(python: str) -> str:
    """The user's PATH comes first, so `python` is theirs if they have one."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(python)])


def _environment(run: Run, attempt: Attempt, values: dict[str, Any], cwd: Path, grant: Grant) -> dict[str, str]:
    node = values["run.node"]
    threads = max(1, run.resources.cpus // processes_per_node(run.trainer, run.resources))
    env = {
        "SWEEP_CONFIG": str(attempt.file("config.json", node)),
        "SWEEP_RUN_DIR": str(attempt.work),
        "SWEEP_METRICS": str(attempt.file("metrics.jsonl", node)),
        "PATH": search_path(values["python"]),
        "PYTHONUNBUFFERED": "1",
        "PWD": str(cwd),
        **dict.fromkeys(_THREAD_LIMITS, str(threads)),
        **grant.env,
    }
    if uses_launcher(run) and run.trainer.launcher.kind == "jax":
        env["JAX_COORDINATOR_ADDRESS"] = f"{grant.master}:{values['run.port']}"
        env["JAX_NUM_PROCESSES"], env["JAX_PROCESS_ID"] = str(run.resources.nodes), str(node)
    elif uses_launcher(run):  # torchrun would kill its ranks 30 s into a save
        env["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"] = str(round(parse_duration(run.trainer.stop.grace)))
    # A trainer that logs to W&B itself continues one W&B run through all its attempts.
    inheritable = {"WANDB_RUN_GROUP": values["run.sweep"], "WANDB_DIR": str(attempt.path), "WANDB_RESUME": "allow"}
    env |= {name: os.environ.get(name, value) for name, value in inheritable.items()}
    env |= {"WANDB_RUN_ID": run.id, "WANDB_NAME": f"{values['run.sweep']}-{run.id[:8]}"}
    if run.trainer.wandb_config:
        env["WANDB_SWEEP_PARAM_PATH"] = str(attempt.file(_WANDB_CONFIG, node))
    own = {name: fill(str(value), values) for name, value in run.trainer.env.items() if value is not None}
    for name in own.keys() & {"PATH", "PYTHONPATH"}:  # the project's code, as it was launched
        folders = (Path(folder) for folder in own[name].split(os.pathsep))
        own[name] = os.pathsep.join(
            str(cwd / f.relative_to(values["root"]) if f.is_relative_to(values["root"]) else f) for f in folders
        )
    hook = str(Path(__file__).parents[1] / "capture" / "wandb_hook") * run.trainer.metrics.wandb
    if hook:
        env["SWEEP_WANDB_LOG"] = str(attempt.file(WANDB_LOG, node))
    # The snapshot comes ahead of an editable install of the project, which would otherwise supply today's code.
    modules = [hook, own.get("PYTHONPATH"), *(str(folder) for folder in (cwd / "src", cwd) if folder.is_dir())]
    return env | own | {"PYTHONPATH": os.pathsep.join(filter(None, [*modules, os.environ.get("PYTHONPATH")]))}


def _write_script(path: Path, spec: ProcessSpec) -> None:
    recorded = {
        name: value
        for name, value in inherited().items()
        if _WORTH_RECORDING.fullmatch(name) and not SECRET_NAME.search(name) and "@" not in value
    }
    env = {
        **recorded,
        **spec.env,
    }
    env |= {name: str(path.with_name("by-hand.jsonl")) for name in ("SWEEP_METRICS", "SWEEP_WANDB_LOG") if name in env}
    lines = [
        "#!/bin/sh",
        "# What this attempt ran. Secrets and unrelated variables come from your shell.",
        "# Run by hand, it uses the run's checkpoints but reports to a file that is not part of the results.",
        f"cd {shlex.quote(spec.cwd)} || exit",
        *(f"export {shlex.quote(f'{name}={value}')}" for name, value in env.items()),
        f"exec {shlex.join(spec.words)}\n",
    ]
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o777), "wb") as file:
        file.write(os.fsencode("\n".join(lines)))
