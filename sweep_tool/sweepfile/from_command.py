"""A first sweep file, from the command line that a user runs today."""

import json
import os
import re
from dataclasses import dataclass, field
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.language.references import escape
from sweep_tool.language.secrets import SECRET_NAME
from sweep_tool.language.values import parse_number

_RATE = re.compile(r"(.*\.)?(lr|learning[-_]rate|max[-_]lr|peak[-_]lr)")
_OUTPUT = re.compile(r"(out|output|save|ckpt|checkpoint|run|work|results?)([-_]?(dir|folder|path))?")
_FLAG = re.compile(r"--?[A-Za-z]")
_TORCHRUN_SWITCHES = ("--standalone", "--no-python", "--use-env", "--run-path", "-m", "--module")
_NUMBER = r"(-?[\d.]+(?:[eE][-+]?\d+)?|nan|inf)"
_PATTERNS = (
    r"(?i)\b(?:step|iter|iteration)\b[ :=]+(?P<step>\d+)",
    rf"(?i)\b(?:val|valid|validation|eval)[ _/]loss[ :=]+(?P<val_loss>{_NUMBER[1:]}",
    rf"(?i)(?:\btrain[ _/]|(?<![\w/])(?<!val )(?<!test )(?<!valid )(?<!validation ))loss[ :=]+(?P<loss>{_NUMBER[1:]}",
)


@dataclass
class _Command:
    env: dict[str, str] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)
    args: dict[str, Any] = field(default_factory=dict)
    style: str = "--key=value"
    torchrun: dict[str, str] | None = None


def _parse(words: list[str]) -> _Command:
    command = _Command()
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, command.env[name] = words.pop(0).partition("=")
    if operators := [word for word in words if word in ("|", "&&", ";", ">", "2>&1", "&")]:
        raise SweepError(
            f"'{operators[0]}' needs a shell; give the training command alone, since its output is kept for you"
        )
    if words[1:3] in (["-m", "torch.distributed.run"], ["-m", "torch.distributed.launch"]):
        words[:3] = ["torchrun"]
    if words and os.path.basename(words[0]) == "torchrun":
        command.torchrun = options = {}
        words.pop(0)
        while words and words[0].startswith("-"):
            name, equals, value = words.pop(0).partition("=")
            name = name.replace("_", "-")
            options[name] = value if equals or name in _TORCHRUN_SWITCHES or not words else words.pop(0)
        if words and "--no-python" not in options:
            words[:0] = ["python", *["-m"] * bool({"-m", "--module"} & set(options))]
    if not words:
        raise SweepError("give the command that trains, as in: sweep init -- python train.py --lr 3e-4")
    scripts = (
        index
        for index, word in enumerate(words)
        if re.search(r"\.(py|sh)$", word) or words[index - 1 : index] == ["-m"]
    )
    end = next(scripts, 0) + 1
    while end < len(words) and not _FLAG.match(words[end]) and "=" not in words[end]:
        end += 1
    command.words = words[:end]
    _parse_flags(command, words[end:])
    return command


def _parse_flags(command: _Command, words: list[str]) -> None:
    if words and all(re.match(r"[+\w][^=]*=", word) for word in words):
        command.style, words = "key=value", [f"--{word}" for word in words]
    values: list[Any] = []
    for word in words:
        if not (_FLAG.match(word) or command.style == "key=value"):
            if not command.args:
                raise SweepError(
                    f"cannot tell what '{word}' is, among flags of another style; write the sweep file by hand"
                )
            command.style = "--key value"
            values.append(_typed(word))
            continue
        name, equals, value = word.removeprefix("--").partition("=")
        if name in command.args and (equals or command.args[name]):
            raise SweepError(f"--{name} is given twice; keep one")
        values = command.args[name] = [_typed(value)] if equals else []
    command.args = {
        name: True if not found else found[0] if len(found) == 1 else found for name, found in command.args.items()
    }


def _typed(word: str) -> Any:
    """A number, unless the trainer could tell the difference, as with the version 3.10."""
    number = parse_number(word)
    return number if number is not None and (str(number) == word or "e-" in word.lower()) else word


def _yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if (
        isinstance(value, str)
        and re.fullmatch(r"[A-Za-z_][\w./-]*", value)
        and value.lower() not in ("true", "false", "null")
    ):
        return value
    if isinstance(value, str):
        value = escape(value)
    return json.dumps(value, ensure_ascii=False)


def sweep_from(words: list[str]) -> tuple[str, list[str]]:
    """The file's text, and notes on what was changed."""
    command, notes = _parse(list(words)), []
    lines = ["trainer:", f"  command: {_yaml(command.words)}"]
    if command.torchrun is not None:
        lines.append("  launcher: torchrun")
    lines += [f"  flags: {{style: {command.style}, booleans: switches}}", "  args:" + " {}" * (not command.args)]
    grid: list[str] = []
    for name, value in command.args.items():
        text = _yaml(value)
        if SECRET_NAME.search(name.replace("-", "_")) and isinstance(value, str) and len(value) > 19:
            raise SweepError(f"--{name} looks like a secret, which would be stored; pass it in an environment variable")
        if _RATE.fullmatch(name) and not grid and value is not True:
            number = parse_number(value) if isinstance(value, str) else value
            text, grid = "${lr}", [f"  lr: [{_yaml(value if number is None else number)}]"]
        elif _OUTPUT.fullmatch(name) and isinstance(value, str) and not os.path.splitext(value)[1][1:].isalpha():
            text = "${run.dir}"
            notes.append(f"the flag {name} now gets ${{run.dir}}, each run's own folder, in place of '{value}'")
        lines.append(f"    {_yaml(name)}: {text}")
    devices = command.env.pop("CUDA_VISIBLE_DEVICES", None)
    notes += [
        f"{name} was left out: export it, and trainers inherit it" for name in command.env if SECRET_NAME.search(name)
    ]
    if env := [f"    {name}: {_yaml(value)}" for name, value in command.env.items() if not SECRET_NAME.search(name)]:
        lines += ["  env:", *env]
    lines += [
        "  metrics:                # guesses: try them on a log with `sweep metrics FILE LOG`",
        "    dicts: true",
        "    patterns:",
    ]
    lines += [f"      - '{pattern}'" for pattern in _PATTERNS]
    lines += ["", "# To sweep another flag, write ${name} as its value above and list its values here.", "grid:", *grid]
    options = command.torchrun or {}
    gpus = options.get("--nproc-per-node") or (devices and str(len(devices.split(","))))
    resources = {"nodes": options.get("--nnodes"), "gpus": gpus, "cpus": gpus}
    given = [f"{name}: {value}" for name, value in resources.items() if value and value.isdecimal()]
    lines += [
        "",
        f"resources: {{{', '.join([*given, 'time: 1h'])}}}",
        "# metric: val_loss       # a run is done only if it reports this",
    ]
    return "\n".join(lines) + "\n", notes
