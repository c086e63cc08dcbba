"""A run as the words of a command line."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from sweep_tool.language.values import fill, flatten, map_text, merge_values
from sweep_tool.planning.run import Run, processes_per_node, world_size
from sweep_tool.sweepfile.schema import Flags

_FLAGS = "${run.flags}"  # marks their place in a command, if that is not its end


def filled_args(run: Run, values: Mapping[str, Any], extra: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The run's args with `extra` merged over them and the placeholders replaced."""

    def typed(text: str) -> Any:
        whole = values.get(text[2:-1]) if text.startswith("${") and text.endswith("}") else None
        return fill(text, values) if whole is None else whole

    return map_text(typed, merge_values(run.trainer.args or {}, dict(extra or {})))


def command_line(run: Run, args: Mapping[str, Any], values: Mapping[str, Any]) -> list[str]:
    command = run.trainer.command + [_FLAGS] * (_FLAGS not in run.trainer.command)
    flags = spell(args, run.trainer.flags)
    words = [part for word in command for part in (flags if word == _FLAGS else [fill(word, values)])]
    if run.trainer.launcher.kind != "torchrun" or not uses_launcher(run):
        return words
    if re.fullmatch(r"python[\d.]*", os.path.basename(words[0])):
        torchrun = [words[0], "-m", "torch.distributed.run"]  # the trainer's own torch, wherever that is
    else:
        torchrun = ["torchrun"]
    options = [
        f"--nnodes={run.resources.nodes}",
        f"--nproc_per_node={processes_per_node(run.trainer, run.resources)}",
        "--node_rank=${run.node}",
        "--master_addr=${run.master}",
        "--master_port=${run.port}",
    ]
    if run.trainer.stop.signal not in ("TERM", "INT", "HUP", "QUIT"):  # the ones that it forwards unasked
        options.append(f"--signals-to-handle=SIGTERM,SIG{run.trainer.stop.signal}")
    if not words[0].endswith(".py"):
        options.append("--no_python")
    # Without `--`, torchrun takes a trainer's flag such as --n for an abbreviation of its own.
    return [*torchrun, *(fill(option, values) for option in options), "--", *words]


def uses_launcher(run: Run) -> bool:
    launcher = run.trainer.launcher
    return launcher.kind != "none" and not (launcher.skip_if_single and world_size(run.trainer, run.resources) == 1)


def by_flag(args: Mapping[str, Any], flags: Flags) -> dict[str, Any]:
    """With dotted keys, except inside the args that are passed whole."""
    parts = ({key: value} if key in flags.literal else flatten({key: value}) for key, value in args.items())
    return {key: value for part in parts for key, value in part.items()}


def spell(args: Mapping[str, Any], flags: Flags) -> list[str]:
    if flags.style == "none":
        return []
    if flags.style == "json":
        return [json.dumps(by_flag(args, flags))]
    words: list[str] = []
    for key, value in by_flag(args, flags).items():
        value = str(value) if key in flags.literal else value
        if value is None:
            continue
        if not flags.style.startswith("--"):
            words.append(f"{flags.style.removesuffix('key=value')}{key}={_word(value)}")
            continue
        flag = key if key.startswith("-") else f"--{key}"
        if isinstance(value, bool) and flags.booleans == "switches":
            words += [flag] * value
        elif isinstance(value, list):
            words += [flag, *map(_word, value)]
        elif flags.style == "--key value":
            words += [flag, _word(value)]
        else:
            words.append(f"{flag}={_word(value)}")
    return words


def _word(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return str(value)
