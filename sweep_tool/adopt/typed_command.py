"""The command line that a user runs today, taken apart."""

import os
import re
from dataclasses import dataclass
from typing import Any

from sweep_tool.adopt.from_hydra import HydraCommand, is_hydra_app
from sweep_tool.errors import SweepError
from sweep_tool.spec.language.values import parse_number

_FLAG = re.compile(r"--?[A-Za-z]")
_SHELL_OPERATORS = ("|", "&&", ";", ">", "2>&1", "&")
_TORCHRUN_MODULES = (["-m", "torch.distributed.run"], ["-m", "torch.distributed.launch"])
_TORCHRUN_SWITCHES = ("--standalone", "--no-python", "--use-env", "--run-path", "-m", "--module")


@dataclass(frozen=True, kw_only=True)
class TypedCommand:
    env: dict[str, str]  # the variables set before the program
    torchrun: dict[str, str] | None  # torchrun's own options, if it starts the program
    program: list[str]  # the words before the first flag
    args: dict[str, Any]  # by flag; True for one without a value
    style: str  # how the flags are spelt
    hydra: HydraCommand | None = None


def parse_command(typed: list[str]) -> TypedCommand:
    words = list(typed)  # each `_take` function removes its part from the front
    env = _take_variables(words)
    for word in words:
        if word in _SHELL_OPERATORS:
            raise SweepError(
                f"'{word}' needs a shell; give the training command alone, since its output is kept for you"
            )
    torchrun = _take_torchrun(words)
    if not words:
        raise SweepError("give the command that trains, as in: sweep init -- python train.py --lr 3e-4")
    program = _take_program(words)
    if is_hydra_app(program):
        hydra = HydraCommand.parse(words)
        args = {name: values[0] for name, values in hydra.values.items()}
        return TypedCommand(
            env=env, torchrun=torchrun, program=program + hydra.fixed, args=args, style="hydra", hydra=hydra
        )
    style = _style(words)
    return TypedCommand(env=env, torchrun=torchrun, program=program, args=_parse_flags(words, style), style=style)


def _take_variables(words: list[str]) -> dict[str, str]:
    env = {}
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, value = words.pop(0).partition("=")
        env[name] = value
    return env


def _take_torchrun(words: list[str]) -> dict[str, str] | None:
    """Take torchrun and its options, and leave in their place the `python` that it would start."""
    if words[1:3] in _TORCHRUN_MODULES:
        del words[:3]
    elif words and os.path.basename(words[0]) == "torchrun":
        del words[0]
    else:
        return None
    options = {}
    while words and words[0].startswith("-"):
        name, equals, value = words.pop(0).partition("=")
        name = name.replace("_", "-")
        if words and not equals and name not in _TORCHRUN_SWITCHES:
            value = words.pop(0)
        options[name] = value
    if words and "--no-python" not in options:
        if "-m" in options or "--module" in options:
            words.insert(0, "-m")
        words.insert(0, "python")
    return options


def _take_program(words: list[str]) -> list[str]:
    """Take the words up to the script or module, and any subcommands that follow it."""
    end = _script_index(words) + 1
    while end < len(words) and not _FLAG.match(words[end]) and "=" not in words[end]:
        end += 1
    program = words[:end]
    del words[:end]
    return program


def _script_index(words: list[str]) -> int:
    """Find the script or the module. If there is neither, the first word is the program."""
    for index, word in enumerate(words):
        is_module = index > 0 and words[index - 1] == "-m"
        if is_module or re.search(r"\.(py|sh)$", word):
            return index
    return 0


def _style(words: list[str]) -> str:
    if words and all(re.match(r"[+\w][^=]*=", word) for word in words):
        return "key=value"
    if all(_FLAG.match(word) for word in words):
        return "--key=value"
    return "--key value"


def _parse_flags(words: list[str], style: str) -> dict[str, Any]:
    given: dict[str, list[Any]] = {}
    flag = None  # the one that a word without hyphens belongs to
    for word in words:
        if style == "key=value" or _FLAG.match(word):
            flag, equals, value = word.removeprefix("--").partition("=")
            if flag in given and (equals or given[flag]):
                raise SweepError(f"--{flag} is given twice; keep one")
            given[flag] = [_typed(value)] if equals else []
        elif flag is None:
            raise SweepError(
                f"cannot tell what '{word}' is, among flags of another style; write the sweep file by hand"
            )
        else:
            given[flag].append(_typed(word))
    return {name: _flag_value(values) for name, values in given.items()}


def _flag_value(values: list[Any]) -> Any:
    if not values:
        return True
    return values[0] if len(values) == 1 else values


def _typed(word: str) -> Any:
    """Read a word as a number, unless the trainer could tell the difference, as with the version 3.10."""
    number = parse_number(word)
    if number is not None and (str(number) == word or "e-" in word.lower()):
        return number
    return word
