"""A run as the words of a command line."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from sweep_tool.names import flatten
from sweep_tool.planning.config_file import split_args
from sweep_tool.planning.run import Run, processes_per_node, world_size
from sweep_tool.spec.language.values import fill, map_text, merge_values
from sweep_tool.spec.schema.trainer import Flags

# Values in the grammar of Hydra's overrides, in which `a,b` is a sweep and `epoch=3.ckpt` is an error.

_SURELY_PLAIN = re.compile(r"[\w./:@+%*-]*", re.ASCII)
_SURELY_TEXT = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w./:@+%*-]*", re.ASCII | re.I)


def exactly(value: Any) -> str:
    """Write a value so that Hydra reads it back with the same type."""
    from hydra.core.override_parser.types import Quote, QuotedString

    if isinstance(value, str):
        return value if _SURELY_TEXT.fullmatch(value) else QuotedString(value, Quote.single).with_quotes()
    if isinstance(value, list):
        return f"[{','.join(map(exactly, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{exactly(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float):
        return repr(value)
    return "null" if value is None else str(value)


def is_one_value(word: str) -> bool:
    """Say whether Hydra reads a word as one value. It may be a number, a list or quoted text, as its writer meant."""
    if _SURELY_PLAIN.fullmatch(word):
        return True
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        (override,) = OverridesParser.create().parse_overrides([f"key={word}"])
    except (HydraException, RecursionError):
        return False
    return not override.is_sweep_override() and word == word.strip()


# The main part.

_FLAGS = "${run.flags}"  # marks their place in a command, if that is not its end
_HYDRA_FOLDER = "hydra.run.dir"
FORWARDED_SIGNALS = ("TERM", "INT", "HUP", "QUIT")  # those that torchrun passes on without being asked


def filled_args(run: Run, values: Mapping[str, Any], extra: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the run's args with `extra` merged over them and the placeholders replaced by `values`."""

    def filled(text: str) -> Any:
        if text.startswith("${") and text.endswith("}"):  # a placeholder that stands alone keeps its value's type
            value = values.get(text.removeprefix("${").removesuffix("}"))
            if value is not None:
                return value
        return fill(text, values)

    return map_text(filled, merge_values(run.trainer.args or {}, {**run.counts, **(extra or {})}))


def command_line(run: Run, args: Mapping[str, Any], values: Mapping[str, Any]) -> list[str]:
    """Return the words that start a run. `args` are already filled in; `values` are for the other placeholders."""
    flags = spell(split_args(args)[1] if run.trainer.config else args, run.trainer.flags)
    is_given_a_folder = any(word.startswith(f"{_HYDRA_FOLDER}=") for word in (*flags, *run.trainer.command))
    if run.trainer.flags.style == "hydra" and not is_given_a_folder:
        flags.append(f"{_HYDRA_FOLDER}={exactly(values['run.dir'])}")
    is_given_a_mode = any("hydra.mode=" in word or word == "--multirun" for word in (*flags, *run.trainer.command))
    if run.trainer.flags.style == "hydra" and not is_given_a_mode:
        flags.append("++hydra.mode=RUN")  # the app's own configuration may ask for several trainings
    words: list[str] = []
    for word in run.trainer.command:
        if word == _FLAGS:
            words += flags
        else:
            words.append(fill(word, values))
    if _FLAGS not in run.trainer.command:
        words += flags
    if run.trainer.launcher.kind == "torchrun" and uses_launcher(run):
        return _under_torchrun(run, words, values)
    return words


def _under_torchrun(run: Run, words: list[str], values: Mapping[str, Any]) -> list[str]:
    program = words[0]
    if re.fullmatch(r"python[\d.]*", os.path.basename(program)):
        torchrun = [program, "-m", "torch.distributed.run"]  # the trainer's own torch, wherever that is
    else:
        torchrun = ["torchrun"]
    options = [
        f"--nnodes={run.resources.nodes}",
        f"--nproc_per_node={processes_per_node(run.trainer, run.resources)}",
        "--node_rank=${run.node}",
        "--master_addr=${run.master}",
        "--master_port=${run.port}",
    ]
    if run.trainer.stop.signal not in FORWARDED_SIGNALS:
        options.append(f"--signals-to-handle=SIGTERM,SIG{run.trainer.stop.signal}")
    if not program.endswith(".py"):
        options.append("--no_python")
    # Without `--`, torchrun takes a trainer's flag such as --n for an abbreviation of its own.
    return [*torchrun, *(fill(option, values) for option in options), "--", *words]


def uses_launcher(run: Run) -> bool:
    launcher = run.trainer.launcher
    return launcher.kind != "none" and not (launcher.skip_if_single and world_size(run.trainer, run.resources) == 1)


def by_flag(args: Mapping[str, Any], flags: Flags) -> dict[str, Any]:
    """Return the value of each flag. Nested args get dotted names, except those that are passed whole."""
    values: dict[str, Any] = {}
    for key, value in args.items():
        if key in flags.literal or flags.like_wandb:
            values[key] = value
        else:
            values.update(flatten({key: value}))
    return values


def spell(args: Mapping[str, Any], flags: Flags) -> list[str]:
    """Write args as words, in the trainer's style. A null leaves its flag out, unless `flags.nulls` is set."""
    if flags.style == "none":
        return []
    if flags.style == "json":
        return [json.dumps({_renamed(key, flags): value for key, value in by_flag(args, flags).items()})]
    words: list[str] = []
    for key, value in by_flag(args, flags).items():
        is_switch = flags.like_wandb and isinstance(value, bool)
        if (key in flags.literal or flags.like_wandb) and not is_switch:
            words += _spell_one(_renamed(key, flags), str(_plain(value)), flags, is_literal=True)
        elif value is not None or flags.nulls:
            words += _spell_one(_renamed(key, flags), value, flags)
    return words


def _renamed(key: str, flags: Flags) -> str:
    head, dot, rest = key.partition(".")
    return flags.rename.get(key) or f"{flags.rename.get(head, head)}{dot}{rest}"


def _spell_one(key: str, value: Any, flags: Flags, *, is_literal: bool = False) -> list[str]:
    if flags.style == "hydra":
        return [f"{key}={value if is_literal else exactly(value)}"]
    if not flags.style.startswith("--"):
        pluses = flags.style.removesuffix("key=value")
        needs_quotes = flags.quote and not is_literal and not is_one_value(_word(value))
        return [f"{pluses}{key}={exactly(value) if needs_quotes else _word(value)}"]
    flag = key if key.startswith("-") and not flags.like_wandb else f"--{key}"
    if isinstance(value, bool) and flags.booleans == "switches":
        return [flag] if value else []
    if isinstance(value, list):
        return [flag, *map(_word, value)]
    if flags.style == "--key value":
        return [flag, _word(value)]
    return [f"{flag}={_word(value)}"]


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, float) else value  # a WholeFloat would print without its point


def _word(value: Any) -> str:
    if value is None or isinstance(value, list | dict):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return str(_plain(value))
