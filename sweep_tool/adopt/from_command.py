"""A first sweep file, from the command line that a user runs today."""

import os
import re
from pathlib import Path
from typing import Any

from sweep_tool.adopt.draft import REFERENCE, UNKNOWN, Draft, reference, referred_to
from sweep_tool.adopt.folders import give_own_folders
from sweep_tool.adopt.frameworks import Framework, bring_description, recognise
from sweep_tool.adopt.typed_command import TypedCommand, parse_command
from sweep_tool.errors import SweepError
from sweep_tool.roles import Role
from sweep_tool.roles.guessing import has_usual_name
from sweep_tool.spec.language.values import is_number, parse_number
from sweep_tool.spec.project import may_use_hydra
from sweep_tool.spec.secrets import SECRET_NAME
from sweep_tool.store.sources import PROGRAMS

_OUTPUT_FILE = re.compile(r"(^|[-_.])(out|output|save|log|logfile|results?|metrics)($|[-_.])")
_OF_ANOTHER_LOOP = re.compile(r"eval|val|test|warm|schedul|profil|sampl|generat|checkpoint", re.I)
_SET_BY_SWEEP = re.compile(
    r"CUDA_VISIBLE_DEVICES|MASTER_(ADDR|PORT)|(LOCAL_|NODE_)?RANK|WORLD_SIZE|WANDB_(RUN_ID|NAME)"
)
_LARGEST_INPUT = 100 << 20  # bytes; an input is read whole at every plan
_SHORTEST_SECRET = 20  # a shorter value, as of --pad_token, is taken for an ordinary one

_IS = r"[ :=]+(?P<{}>-?[\d.]+(?:[eE][-+]?\d+)?|nan|inf)"
_OTHER_LOSSES = ("best", "lowest", "initial", "previous", "z", "aux", "auxiliary", "router", "balancing", "kl")
_ITSELF = "".join(f"(?<!{word} )" for word in _OTHER_LOSSES)  # so `best val loss` is not the val loss
_ITSELF += r"(?<!\D min )(?<!^min )"  # nor is `min loss`, unless min follows a number and means minutes
_NO_RATE = r"(?<!per )(?<!\bs/)(?<!\bms/)(?<!sec/)(?<!time/)(?<!tokens/)(?<!samples/)"  # as in ms/step
_VALIDATION = "(?:val|valid|validate|validation|eval|evaluation|dev)"
_KIND = "(?:(?:ce|cross_?entropy|lm)[ _]?)?"
_PATTERNS = (
    rf"(?i)^.*?{_NO_RATE}\b(?:global_step|step|iter|iteration)\b[ :=]+(?P<step>\d+(?:,\d{{3}})*k?)(?:\.0)?(?!\.?\d|\w)",
    # A plain "loss" is a validation loss if it follows such a word anywhere in its line, as in fairseq's logs.
    rf"(?i){_ITSELF}(?:\b{_VALIDATION}(?:[_/]{_KIND}|\b(?:(?!train|test|best).)*?(?<![\w/])(?<!z )(?<!aux ))loss"
    rf"|\bloss[ _/]{_VALIDATION}|\bloss train\S* \S+ val){_IS.format('val_loss')}",
    rf"(?i)(?:(?<!best )\btrain(?:ing)?[ _/]{_KIND}loss|\bloss[ _/]train"
    rf"|^(?:(?!\b(?:{_VALIDATION}|test)\b).)*?(?<![\w/]){_ITSELF}loss){_IS.format('loss')}",
)
_ORDER = "command launcher config flags args env inputs volatile steps roles metrics resume diverged stop"


def sweep_from(words: list[str], draft: Draft, env: dict[str, str] | None = None) -> Draft:
    """Complete a draft so that it runs this command, with its learning rate as an axis."""
    command = parse_command(words, draft)
    command.env = (env or {}) | command.env
    _refuse_secret_flags(command, draft)
    inputs = _inputs(command, draft)
    framework = recognise(command)
    draft.trainer["metrics"] = {"dicts": True, "rename": {"eval_loss": "val_loss"}, "patterns": list(_PATTERNS)}
    if framework:
        bring_description(framework, command, draft)
    if not command.hydra:
        _sweep_the_rate(command, framework, draft)
        _name_the_steps(command, framework, draft)
    give_own_folders(command, framework, draft)
    _ask_for_resources(command, draft)
    draft.trainer |= _for_hydra(command, draft) if command.hydra else _command_and_args(command)
    draft.trainer["env"] = _variables(command, draft)
    draft.trainer["inputs"] = [file for file in inputs if file != draft.trainer.get("config")]
    draft.trainer["volatile"] = [command.as_arg(name) for name in draft.trainer.get("volatile", [])]
    given = {key: value for key, value in draft.trainer.items() if value or key == "args"}
    draft.trainer = {key: given[key] for key in _ORDER.split() if key in given}
    if not command.hydra:
        draft.drop_unused()
    return draft


def _refuse_secret_flags(command: TypedCommand, draft: Draft) -> None:
    for name, value in (command.leading | command.args).items():
        text = str(draft.example(value))
        may_be_one = len(text) >= _SHORTEST_SECRET or REFERENCE.search(text)
        if may_be_one and SECRET_NAME.search(name.replace("-", "_")):
            raise SweepError(f"--{name} looks like a secret, which would be stored; pass it in an environment variable")


def _named(command: TypedCommand, role: Role, draft: Draft) -> list[str]:
    """List the settings that have one of a role's usual names, and a positive number."""
    numbers = {name: _number(draft.example(value)) for name, value in command.settings.items()}
    own = [name for name, number in numbers.items() if number and number > 0 and not _OF_ANOTHER_LOOP.search(name)]
    return [name for name in own if has_usual_name(name, role)]


def _number(value: Any) -> float | None:
    return parse_number(value) if isinstance(value, str) else value if is_number(value) else None


def _sweep_the_rate(command: TypedCommand, framework: Framework | None, draft: Draft) -> None:
    name = command.find(*framework.rate) if framework else None
    rates = sorted(_named(command, Role.LR, draft), key=lambda each: each.count("."))
    if not name and rates[1:]:
        draft.notes.append(f"{rates[0]} was taken for the learning rate to sweep, and not {', '.join(rates[1:])}")
    name = name or next(iter(rates), None)
    if name is None:
        return
    value = command.settings[name]
    if key := referred_to(value):
        if key in draft.params:
            draft.grid[key] = [_number(draft.params.pop(key))]
    elif (number := _number(value)) is not None:
        key = draft.new_name("lr")
        draft.grid[key] = [number]
        command.set(name, reference(key))


def _name_the_steps(command: TypedCommand, framework: Framework | None, draft: Draft) -> None:
    """With its last step known, a run that ends early is noticed. A parameter keeps the two the same."""
    counts_steps = command.settings.get("trainer.max_duration.unit") == "steps"  # OLMo-core's may be tokens
    own = command.find(*framework.steps) if framework and counts_steps else None
    for name in [own] if own else _named(command, Role.STEPS, draft)[:1]:
        value = command.settings[name]
        if not referred_to(value):
            value = draft.parameter("steps", _number(draft.example(value)))
            command.set(name, value)
        draft.trainer["steps"] = value


def _ask_for_resources(command: TypedCommand, draft: Draft) -> None:
    resources = draft.resources
    devices = draft.example(command.settings.get(command.find("trainer.devices") or ""))
    if visible := str(draft.example(command.env.get("CUDA_VISIBLE_DEVICES", ""))):
        resources.setdefault("gpus", len(visible.split(",")))
    elif isinstance(devices, int) and devices > 0 and command.settings.get("trainer.accelerator") != "cpu":
        resources.setdefault("gpus", devices)
    if resources.get("gpus") not in (None, 0, UNKNOWN):
        resources.setdefault("cpus", resources["gpus"])
    resources.setdefault("time", "1h")


def _command_and_args(command: TypedCommand) -> dict[str, Any]:
    words = list(command.program)
    for name, value in command.leading.items():
        values = value if isinstance(value, list) else [] if value is True else [value]
        words += [name if name.startswith("-") else f"--{name}", *map(str, values)]
    flags: dict[str, Any] = {"style": command.style, "booleans": "switches"}
    if command.style == "key=value":
        flags["quote"] = may_use_hydra(command.program, Path())
    args = {command.as_arg(name): value for name, value in command.args.items()} | command.changes
    if not command.changes:
        return {"command": words, "flags": flags, "args": args}
    copy = reference("run.config")
    words = [copy if word == command.config else word for word in words]
    args = {name: copy if value == command.config else value for name, value in args.items()}
    return {"command": words, "config": command.config, "flags": flags, "args": args}


def _for_hydra(command: TypedCommand, draft: Draft) -> dict[str, Any]:
    """Every parameter becomes an override, and the app writes in the run's folder."""
    assert command.hydra
    command.env = {name: str(draft.example(value)) for name, value in command.env.items()}
    draft.is_for_hydra, draft.zip, draft.derive = True, {}, {}
    draft.resources = {key: draft.example(value) for key, value in draft.resources.items()}
    draft.params = command.args
    draft.grid = {name: values for name, values in command.hydra.values.items() if len(values) > 1}
    draft.notes += command.hydra.notes
    draft.trainer["metrics"] |= {"csv": f"{reference('run.dir')}/**/metrics.csv", "returned": "objective"}
    return {"command": command.program, "flags": {"style": "hydra", "nulls": True, "rename": command.hydra.rename}}


def _variables(command: TypedCommand, draft: Draft) -> dict[str, str]:
    kept = {}
    for name, value in command.env.items():
        if SECRET_NAME.search(name):
            draft.notes.append(f"{name} was left out: export it, and trainers inherit it")
        elif not _SET_BY_SWEEP.fullmatch(name):
            kept[name] = value
    return kept


def _inputs(command: TypedCommand, draft: Draft) -> list[str]:
    """Return the existing files that the command reads. Programs are left out, as editing code redoes no run."""
    values = [*(word.partition("=")[2] or word for word in command.program[1:]), *command.env.values()]
    for name, value in (command.leading | command.args).items():
        if not _OUTPUT_FILE.search(name) and "resume" not in name:
            values += value if isinstance(value, list) else [value]
    files = (value for value in values if isinstance(value, str) and os.path.isfile(draft.settled(value)))
    inputs = []
    for file in dict.fromkeys(file for file in files if not file.endswith(tuple(PROGRAMS))):
        if os.path.getsize(draft.settled(file)) <= _LARGEST_INPUT:
            inputs.append(file)
        else:
            draft.notes.append(
                f"{file} is too large to read at every plan, so it is not under inputs; raise trainer.version if it "
                "changes"
            )
    return inputs
