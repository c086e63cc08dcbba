"""The programs that stand before a trainer in a command: srun, a container, torchrun, deepspeed and accelerate.

Each `_take` function removes its part from the front of the words, and puts what that asked for in the draft.
"""

import os
import re
from pathlib import Path
from typing import Any

from sweep_tool.adopt.draft import UNKNOWN, Draft, reference, referred_to, typed
from sweep_tool.errors import SweepError
from sweep_tool.planning.config_file import values_in
from sweep_tool.planning.files import MAX_READ
from sweep_tool.text import read_text

Options = dict[str, str]  # by name, with hyphens. A switch has an empty value.

_MODULES = {
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "deepspeed.launcher.runner": "deepspeed",
}
_SWITCHES = {
    "torchrun": "--standalone --no-python --use-env --run-path -m --module",
    "deepspeed": "--no-python --module --no-local-rank --no-ssh --no-ssh-check --force-multi --save-pid "
    "--bind-cores-to-rank --elastic-training",
    "accelerate": "--cpu --multi-gpu --tpu --ipex --use-deepspeed --use-fsdp --use-megatron-lm --use-xpu --debug -q "
    "--quiet -m --module --no-python --same-network --enable-cpu-affinity --dynamo-use-fullgraph --dynamo-use-dynamic",
    "srun": "-l --label -u --unbuffered -K --kill-on-bad-exit --exclusive --overlap --exact --pty -v --verbose -Q "
    "--quiet --no-container-mount-home --container-mount-home --container-writable --container-remap-root",
    "apptainer": "--nv --rocm -e --cleanenv -c --contain -C --containall --no-home --writable-tmpfs --userns -u "
    "--fakeroot -f --compat --no-eval --nvccli",
}
_SET_FOR_ACCELERATE = {
    "--num-machines": "run.nodes",
    "--machine-rank": "run.node",
    "--main-process-ip": "run.master",
    "--main-process-port": "run.port",
}


def take_launchers(words: list[str], draft: Draft) -> list[str]:
    """Remove them all, and return the words that must still stand before the trainer's own."""
    while words:
        if words[1:2] == ["-m"] and words[2:3] and words[2] in _MODULES:
            words[:3] = [_MODULES[words[2]]]
        name = os.path.basename(draft.settled(words[0]))
        if name == "srun":
            _take_srun(words, draft)
        elif name in ("apptainer", "singularity") and words[1:2] == ["exec"]:
            _take_container(words, draft)
        elif name == "torchrun":
            _take_torchrun(words, draft)
        elif name == "deepspeed":
            _take_deepspeed(words, draft)
        elif name == "accelerate" and words[1:2] == ["launch"]:
            return _take_accelerate(words, draft)
        else:
            break
    return []


def _take_options(words: list[str], program: str, length: int = 1) -> list[tuple[str, str]]:
    del words[:length]
    options = []
    while words and words[0].startswith("-"):
        name, equals, value = words.pop(0).partition("=")
        name = name.replace("_", "-")
        is_joined = program == "srun" and not name.startswith("--") and len(name) > 2  # as in -N2
        if words and name != "--" and not (equals or is_joined) and name not in _SWITCHES[program].split():
            value = words.pop(0)
        options.append((name, value))
    return options


def _ask_for(draft: Draft, key: str, word: Any) -> None:
    """What the script's #SBATCH lines ask for stands in for a number that is known only inside the job."""
    count = typed(str(draft.example(word))) if word else None
    if isinstance(count, int):
        draft.resources[key] = (
            word if referred_to(word) in (*draft.params, *draft.grid, *draft.zip, *draft.derive) else count
        )
    elif word and word != "cpu" and key not in draft.resources:
        draft.resources[key] = UNKNOWN
        draft.notes.append(f"fill in resources.{key}: the command works that out only as it starts")


def _take_srun(words: list[str], draft: Draft) -> None:
    options = dict(_take_options(words, "srun"))
    if image := options.get("--container-image"):
        mounts = [each.partition(":")[0] for each in options.get("--container-mounts", "").split(",") if each]
        _use_container(draft, {"image": image, "runtime": "pyxis"}, mounts)
    draft.executor.setdefault("kind", "slurm")
    if others := [name for name in options if name not in ("--container-image", "--container-mounts")]:
        draft.notes.append(f"srun's {', '.join(others)} were left out: sweep starts the trainer on each node itself")


def _take_container(words: list[str], draft: Draft) -> None:
    options = _take_options(words, "apptainer", length=2)
    if not words:
        raise SweepError("the command names no image after `exec`")
    kept = [word for name, value in options if name != "--nv" for word in (name, value) if word]
    _use_container(draft, {"image": words.pop(0)} | ({"options": kept} if kept else {}), [])


def _use_container(draft: Draft, container: dict[str, Any], binds: list[str]) -> None:
    draft.executor["container"] = container | ({"binds": binds} if binds else {})
    if binds:
        draft.notes.append("each of the container's mounts is now visible at its own path, so check the args' paths")


def _under_torchrun(words: list[str], draft: Draft, options: Options) -> None:
    """Leave in the launcher's place the `python` that it would start."""
    draft.trainer["launcher"] = "torchrun"
    if words and "--no-python" not in options:
        words[:0] = ["python", "-m"] if "-m" in options or "--module" in options else ["python"]


def _take_torchrun(words: list[str], draft: Draft) -> None:
    options = dict(_take_options(words, "torchrun"))
    _ask_for(draft, "nodes", options.get("--nnodes"))
    _ask_for(draft, "gpus", options.get("--nproc-per-node"))
    _under_torchrun(words, draft, options)


def _take_deepspeed(words: list[str], draft: Draft) -> None:
    options = dict(_take_options(words, "deepspeed"))
    hosts = [host for host in str(draft.example(options.get("--include", options.get("-i", "")))).split("@") if host]
    _, _, slots = hosts[0].partition(":") if hosts else ("", "", "")
    _ask_for(draft, "nodes", options.get("--num-nodes") or (len(hosts) if hosts[1:] else None))
    _ask_for(draft, "gpus", options.get("--num-gpus") or (len(slots.split(",")) if slots else "all"))
    _under_torchrun(words, draft, options)
    draft.notes.append("torchrun takes the place of deepspeed's launcher, which would ignore a run's GPUs and port")


def _take_accelerate(words: list[str], draft: Draft) -> list[str]:
    """It stays, since its own settings say how the model is sharded. Only where the ranks run is sweep's to say."""
    options = dict(_take_options(words, "accelerate", length=2))
    file = str(draft.example(options.get("--config-file", "")))
    saved = values_in(file, read_text(Path(file), MAX_READ)) if os.path.isfile(file) else {}
    devices = options.pop("--gpu-ids", "")
    listed = len(devices.split(",")) if re.match(r"\d", devices) else "all"
    processes = draft.example(options.get("--num-processes") or saved.get("num_processes") or listed)
    _ask_for(draft, "nodes", options.get("--num-machines") or saved.get("num_machines"))
    nodes = draft.example(draft.resources.get("nodes", 1))
    if "--cpu" not in options and not saved.get("use_cpu"):
        in_all = typed(str(processes))
        _ask_for(draft, "gpus", in_all // nodes if isinstance(in_all, int) and isinstance(nodes, int) else "all")
        name = draft.new_name("processes")
        draft.derive[name] = "resources.gpus" if nodes == 1 else "resources.nodes * resources.gpus"
        options["--num-processes"] = reference(name)
    options |= {option: reference(name) for option, name in _SET_FOR_ACCELERATE.items()}
    spelt = (f"--{name[2:].replace('-', '_')}" if name.startswith("--") else name for name in options)
    kept = [f"{name}={value}" if value else name for name, value in zip(spelt, options.values(), strict=True)]
    return ["accelerate", "launch", *kept]
