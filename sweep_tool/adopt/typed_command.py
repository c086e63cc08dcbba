"""The command line that a user runs today, taken apart."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweep_tool.adopt.draft import Draft, typed
from sweep_tool.adopt.from_hydra import HydraCommand, is_hydra_app
from sweep_tool.adopt.launchers import take_launchers
from sweep_tool.errors import SweepError
from sweep_tool.names import plain
from sweep_tool.planning.config_file import SUFFIXES, values_in
from sweep_tool.planning.files import MAX_READ
from sweep_tool.text import read_text

_FLAG = re.compile(r"--?[A-Za-z]")
_OVERRIDE = re.compile(r"\+*[A-Za-z_][\w./@-]*=")
_SHELL_OPERATORS = ("|", "&&", ";", ">", "2>&1", "&")
_NAMES_ITS_SETTINGS = re.compile(r"-?c|(job|train|training|run|exp)?(config|cfg|conf|yaml|toml)s?(file|path)?|recipe")


@dataclass(kw_only=True)
class TypedCommand:
    """A setting is a flag, an override such as `optim.lr=1`, or a key of the trainer's own settings file."""

    env: dict[str, str]  # the variables set before the program
    program: list[str]  # the words before the first flag
    style: str  # how `args` are spelt
    args: dict[str, Any]  # by flag or override; True for a flag without a value
    leading: dict[str, Any] = field(default_factory=dict)  # the flags, where overrides follow them
    config: str | None = None  # the settings file
    in_config: dict[str, Any] = field(default_factory=dict)  # its plain values, by dotted key
    changes: dict[str, Any] = field(default_factory=dict)  # to those
    hydra: HydraCommand | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """All of them. The command's own come first, and win."""
        own = {**self.leading, **self.args}
        on_the_line = set(map(plain, own))
        in_file = {key.lstrip("+"): value for key, value in (self.in_config | self.changes).items()}
        return own | {key: value for key, value in in_file.items() if plain(key) not in on_the_line}

    def find(self, *names: str) -> str | None:
        """Return the command's own spelling of the first of these settings that it has."""
        spelt = {plain(name): name for name in reversed(self.settings)}
        return next((spelt[plain(name)] for name in names if plain(name) in spelt), None)

    def set(self, name: str, value: Any) -> None:
        if name in self.leading:
            self.leading[name] = value
        elif name in self.args or not self.config or self.style == "key=value":
            self.args[name] = value
        else:
            self.changes[name if name in self.in_config else f"+{name}"] = value

    def remove(self, name: str) -> None:
        if self.leading.pop(name, None) is None and self.args.pop(name, None) is None:
            self.set(name, "")  # a file's key cannot be taken out

    def as_arg(self, name: str, *, is_flag: bool = False) -> str:
        """Return how `trainer.args` names a setting. Beside a settings file or overrides, a flag keeps its hyphens."""
        beside_a_file = self.changes and (is_flag or name in self.args)
        beside_overrides = self.style == "key=value" and (is_flag or name in self.leading)
        if (beside_a_file or beside_overrides) and not name.startswith("-"):
            return f"--{name}"
        return f"+{name}" if f"+{name}" in self.changes else name


def parse_command(typed_words: list[str], draft: Draft) -> TypedCommand:
    words = list(typed_words)  # each `_take` function removes its part from the front
    env = _take_variables(words)
    for word in words:
        if word in _SHELL_OPERATORS:
            raise SweepError(
                f"'{word}' needs a shell; give the training command alone, since its output is kept for you"
            )
    launcher = take_launchers(words, draft)
    if not words:
        raise SweepError("give the command that trains, as in: sweep init -- python train.py --lr 3e-4")
    program = [*launcher, *map(draft.settled, _take_program(words))]
    if is_hydra_app(program):
        hydra = HydraCommand.parse([str(draft.example(word)) for word in words])
        args = {name: values[0] for name, values in hydra.values.items() if len(values) == 1}
        return TypedCommand(env=env, program=program + hydra.fixed, args=args, style="hydra", hydra=hydra)
    if overrides := _take_overrides(words):
        args = {name: typed(value) for name, _, value in (word.partition("=") for word in overrides)}
        command = TypedCommand(env=env, program=program, style="key=value", args=args, leading=_flags(words, draft))
    else:
        command = TypedCommand(env=env, program=program, style=_style(words), args=_flags(words, draft))
    _read_its_settings(command, program[len(launcher) :])
    return command


def _take_variables(words: list[str]) -> dict[str, str]:
    env = {}
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, value = words.pop(0).partition("=")
        env[name] = value
    return env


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
        is_a_value = index > 1 and words[index - 1].startswith("--") and "=" not in words[index - 1]
        if is_module or (re.search(r"\.(py|sh)$", word) and not word.startswith("-") and not is_a_value):
            return index
    return 0


def _take_overrides(words: list[str]) -> list[str]:
    """Take the `key=value` words from the end. A single one just after a flag is that flag's value."""
    start = len(words)
    while start and _OVERRIDE.match(words[start - 1]):
        start -= 1
    follows_a_flag = start > 0 and _FLAG.match(words[start - 1]) and "=" not in words[start - 1]
    if follows_a_flag and len(words) - start == 1 and "." not in words[start].partition("=")[0]:
        return []
    overrides = words[start:]
    del words[start:]
    return overrides


def _style(words: list[str]) -> str:
    """A parser that takes one flag with an equals sign takes them all so, and some take no other."""
    flags = [word for word in words if _FLAG.match(word)]
    has_equals = any("=" in flag for flag in flags) and all(flag.startswith("--") for flag in flags)
    return "--key=value" if has_equals or len(flags) == len(words) else "--key value"


def _flags(words: list[str], draft: Draft) -> dict[str, Any]:
    given: dict[str, list[Any]] = {}
    flag = None  # the one that a word without hyphens belongs to
    for word in words:
        if _FLAG.match(word):
            flag, equals, value = word.removeprefix("--").partition("=")
            flag = draft.settled(flag)
            if flag in given and (equals or given[flag]):
                raise SweepError(f"--{flag} is given twice; keep one")
            given[flag] = [typed(value)] if equals else []
        elif flag is None:
            raise SweepError(
                f"cannot tell what '{word}' is, among flags of another style; write the sweep file by hand"
            )
        else:
            given[flag].append(typed(word))
    return {name: _flag_value(values) for name, values in given.items()}


def _flag_value(values: list[Any]) -> Any:
    if not values:
        return True
    return values[0] if len(values) == 1 else values


def _read_its_settings(command: TypedCommand, own_words: list[str]) -> None:
    """A file that cannot be read here is still passed on, as any other arg is."""
    named = [value for name, value in command.settings.items() if _NAMES_ITS_SETTINGS.fullmatch(plain(name))]
    for file in [*named, *own_words]:
        if isinstance(file, str) and file.lower().endswith(SUFFIXES) and os.path.isfile(file):
            with suppress(SweepError):
                values = values_in(file, read_text(Path(file), MAX_READ))
                command.in_config = {
                    key: typed(value) if isinstance(value, str) else value
                    for key, value in values.items()
                    if not isinstance(value, dict | list)
                }
                command.config = file
                return
