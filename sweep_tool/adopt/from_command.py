"""A first sweep file, from the command line that a user runs today."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from sweep_tool.adopt.from_hydra import HydraCommand
from sweep_tool.adopt.typed_command import TypedCommand, parse_command
from sweep_tool.errors import SweepError
from sweep_tool.roles import Role, has_usual_name
from sweep_tool.spec.language.references import escape
from sweep_tool.spec.language.values import YAML_WORDS, parse_number
from sweep_tool.spec.project import may_use_hydra
from sweep_tool.spec.secrets import SECRET_NAME
from sweep_tool.store.sources import PROGRAMS

_OUTPUT = re.compile(r"(out|output|save|ckpt|checkpoint|run|work|results?)([-_]?(dir|folder|path))?")
_ALSO_NAMES = ("run", "work")  # these flags hold a run's name as often as its folder
_OUTPUT_FILE = re.compile(r"(^|[-_.])(out|output|save|log|logfile|results?|metrics)($|[-_.])")
_LARGEST_INPUT = 100 << 20  # bytes; an input is read whole at every plan
_SHORTEST_SECRET = 20  # a shorter value, as of --pad_token, is taken for an ordinary one
_NUMBER = r"-?[\d.]+(?:[eE][-+]?\d+)?|nan|inf"
_VALIDATION = "(?:val|valid|validation|eval|evaluation|dev)"
_PATTERNS = (
    r"(?i)\b(?:step|iter|iteration)\b[ :=]+(?P<step>\d+)",
    # A plain "loss" is a validation loss if it follows such a word anywhere in its line, as in fairseq's logs.
    rf"(?i)\b{_VALIDATION}(?:[_/]|\b(?:(?!train|test).)*?(?<![\w/]))loss[ :=]+(?P<val_loss>{_NUMBER})",
    rf"(?i)(?:\btrain(?:ing)?[ _/]|^(?:(?!\b(?:{_VALIDATION}|test)\b).)*?(?<![\w/]))loss[ :=]+(?P<loss>{_NUMBER})",
)


class Draft(NamedTuple):
    text: str  # of the sweep file
    notes: list[str]  # on what was changed from the command


def sweep_from(words: list[str]) -> Draft:
    """Write a sweep file that runs this command, with its learning rate as the one axis."""
    command = parse_command(words)
    _refuse_secret_flags(command)
    rate_flag = _rate_flag(command)
    inputs = _named_files(command)
    lines = [
        "trainer:",
        *_command_lines(command),
        *([] if command.hydra else _args_lines(command, rate_flag)),
        *_env_lines(command),
        *_inputs_lines(inputs),
        "  metrics:                # guesses: try them on a log with `sweep metrics FILE LOG`",
        "    dicts: true",
        *(["    csv: ${run.dir}/**/metrics.csv", "    returned: objective"] if command.hydra else []),
        "    patterns:",
        *(f"      - '{pattern}'" for pattern in _PATTERNS),
        "",
        *(_override_lines(command.hydra) if command.hydra else _grid_lines(command, rate_flag)),
        "",
        _resources_line(command),
        "# metric: val_loss       # a run is done only if it reports this",
    ]
    return Draft("\n".join(lines) + "\n", _notes(command) + _input_notes(inputs))


def _refuse_secret_flags(command: TypedCommand) -> None:
    for name, value in command.args.items():
        if SECRET_NAME.search(name.replace("-", "_")) and isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
            raise SweepError(f"--{name} looks like a secret, which would be stored; pass it in an environment variable")


def _rate_flag(command: TypedCommand) -> str | None:
    """Return the first flag that gives a learning rate."""
    rates = (name for name, value in command.args.items() if has_usual_name(name, Role.LR) and value is not True)
    return next(rates, None)


def _is_output_folder(name: str, value: Any) -> bool:
    if not (_OUTPUT.fullmatch(name) and isinstance(value, str)):
        return False
    if name in _ALSO_NAMES and "/" not in value and not os.path.isdir(value):
        return False
    _, extension = os.path.splitext(value)
    return not extension.removeprefix(".").isalpha()  # model.pt is a file, but run-0.1 is a folder


def _command_lines(command: TypedCommand) -> list[str]:
    lines = [f"  command: {_yaml(command.program)}"]
    if command.torchrun is not None:
        lines.append("  launcher: torchrun")
    if not command.hydra:
        quote = f", quote: {_yaml(may_use_hydra(command.program, Path()))}" if command.style == "key=value" else ""
        return [*lines, f"  flags: {{style: {command.style}, booleans: switches{quote}}}"]
    names = ", ".join(f"{_yaml(ours)}: {_yaml(theirs)}" for ours, theirs in command.hydra.rename.items())
    return [
        *lines,
        "  flags:",
        "    style: hydra          # every parameter becomes an override, and the app writes in the run's folder",
        "    nulls: true           # a null is passed as null",
        f"    rename: {{{names}}}   # the app's own names",
    ]


def _override_lines(hydra: HydraCommand) -> list[str]:
    params, grid = [], []
    for name, values in hydra.values.items():
        if len(values) > 1:
            grid.append(f"  {_yaml(name)}: {_yaml(values)}")
        else:
            params.append(f"  {_yaml(name)}: {'${run.dir}' if _is_output_folder(name, *values) else _yaml(*values)}")
    return [
        "conf: false               # the app composes its own configuration",
        "params:",
        *params,
        "",
        "# List the values to try, for any key or group of the app.",
        "grid:",
        *grid,
    ]


def _args_lines(command: TypedCommand, rate_flag: str | None) -> list[str]:
    if not command.args:
        return ["  args: {}"]
    lines = ["  args:"]
    for name, value in command.args.items():
        if name == rate_flag:
            text = "${lr}"
        elif _is_output_folder(name, value):
            text = "${run.dir}"
        else:
            text = _yaml(value)
        lines.append(f"    {_yaml(name)}: {text}")
    return lines


def _env_lines(command: TypedCommand) -> list[str]:
    """Write the command's variables, except secrets and the choice of GPUs, which the executor makes."""
    lines = [
        f"    {name}: {_yaml(value)}"
        for name, value in command.env.items()
        if name != "CUDA_VISIBLE_DEVICES" and not SECRET_NAME.search(name)
    ]
    return ["  env:", *lines] if lines else []


def _named_files(command: TypedCommand) -> list[str]:
    """Return the existing files that the command reads. Programs are left out, as editing code redoes no run."""
    values = [*command.program[1:], *command.env.values()]
    for name, value in command.args.items():
        if not _OUTPUT_FILE.search(name):
            values += value if isinstance(value, list) else [value]
    files = (value for value in values if isinstance(value, str) and os.path.isfile(value))
    return [file for file in dict.fromkeys(files) if not file.endswith(tuple(PROGRAMS))]


def _inputs_lines(files: list[str]) -> list[str]:
    small = [file for file in files if os.path.getsize(file) <= _LARGEST_INPUT]
    return [f"  inputs: {_yaml(small)}   # an edit to one of these makes new runs"] if small else []


def _input_notes(files: list[str]) -> list[str]:
    return [
        f"{file} is too large to read at every plan, so it is not under inputs; raise trainer.version if it changes"
        for file in files
        if os.path.getsize(file) > _LARGEST_INPUT
    ]


def _grid_lines(command: TypedCommand, rate_flag: str | None) -> list[str]:
    lines = ["# To sweep another flag, write ${name} as its value above and list its values here.", "grid:"]
    if rate_flag is None:
        return lines
    rate = command.args[rate_flag]
    if isinstance(rate, str) and (number := parse_number(rate)) is not None:
        rate = number
    return [*lines, f"  lr: [{_yaml(rate)}]"]


def _resources_line(command: TypedCommand) -> str:
    options = command.torchrun or {}
    gpus = options.get("--nproc-per-node")
    if not gpus and (devices := command.env.get("CUDA_VISIBLE_DEVICES")):
        gpus = str(len(devices.split(",")))
    resources = {"nodes": options.get("--nnodes"), "gpus": gpus, "cpus": gpus}
    given = [f"{name}: {value}" for name, value in resources.items() if value and value.isdecimal()]
    return f"resources: {{{', '.join([*given, 'time: 1h'])}}}"


def _notes(command: TypedCommand) -> list[str]:
    notes = list(dict.fromkeys(command.hydra.notes)) if command.hydra else []
    for name, value in command.args.items():
        if _is_output_folder(name, value):
            notes.append(f"the flag {name} now gets ${{run.dir}}, each run's own folder, in place of '{value}'")
    for name in command.env:
        if SECRET_NAME.search(name):
            notes.append(f"{name} was left out: export it, and trainers inherit it")
    return notes


def _yaml(value: Any) -> str:
    """Write a value on one line of YAML, with quotes only where text needs them."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str):
        if re.fullmatch(r"[A-Za-z_][\w./-]*", value) and value.lower() not in YAML_WORDS:
            return value
        value = escape(value)
    return json.dumps(value, ensure_ascii=False)
