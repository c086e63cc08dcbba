"""A run: what a trainer is asked to do, and the id that names it."""

import hashlib
import json
import math
from typing import Any, NamedTuple

from sweep_tool.names import flatten
from sweep_tool.spec.schema.executor import Resources
from sweep_tool.spec.schema.fields import Model
from sweep_tool.spec.schema.trainer import Trainer

STORE = "store"  # the placeholder for the store's folder
_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


class Run(Model):
    id: str
    trainer: Trainer  # with its args filled in; text holds placeholders
    resources: Resources
    digests: list[str] = []  # noqa: RUF012  # of trainer.inputs, in order
    counts: dict[str, int | float] = {}  # noqa: RUF012  # args that are hashed as written, such as 250M, and passed as numbers
    picked: dict[str, Any] = {}  # noqa: RUF012  # the values in each file of conf/ whose name the trainer is given
    metric: str | None = None  # must be reported for the run to be done
    flops: float | None = None  # that it will spend
    needs: list[str] = []  # noqa: RUF012  # the runs whose folders it reads, by `from` or by `branch`
    parent: str | None = None  # the one among those that is the trunk which it continues
    is_outside_budget: bool = False
    sweep: str | None = None  # if it is launched for a later sweep of a chain, the name of its own


class Unpassed(NamedTuple):
    """A value that rows would claim, and that their trainer does not receive. No such sweep is launched."""

    name: str
    fault: str
    is_null: bool = False


def is_built_in(run: Run) -> bool:
    return any(word.startswith("sweep_tool.trainers.") for word in run.trainer.command)


def processes_per_node(trainer: Trainer, resources: Resources) -> int:
    if trainer.launcher.kind != "torchrun":
        return 1
    return trainer.launcher.processes or max(1, math.ceil(resources.gpus or 0))


def world_size(trainer: Trainer, resources: Resources) -> int:
    return 1 if trainer.launcher.kind == "none" else resources.nodes * processes_per_node(trainer, resources)


def run_id(trainer: Trainer, resources: Resources, digests: list[str]) -> str:
    """Hash what decides a run's result to 16 hex digits.

    The first is always a letter, so that no spreadsheet or YAML file takes an id for a number.
    """
    digest = hashlib.sha256(_ENCODER.encode(hashed_parts(trainer, resources, digests)).encode()).hexdigest()
    letter = "abcdef"[int(digest[-8:], 16) % 6]
    return letter + digest[:15]


def hashed_parts(trainer: Trainer, resources: Resources, digests: list[str]) -> dict[str, Any]:
    """Return all that decides a run's result. Stored runs are found by the hash of this, so it can never change.

    A part that is empty, or has its neutral value, is left out; a new part can be added on the same terms.
    """
    size = world_size(trainer, resources)
    parts = {
        "command": trainer.command,
        "args": hashed_args(trainer) or None,
        "env": _hashed_env(trainer) or None,
        "world_size": size if size > 1 else None,
        "inputs": digests or None,
        "version": _canonical(trainer.version),
    }
    return {part: value for part, value in parts.items() if value is not None}


def hashed_args(trainer: Trainer) -> dict[str, Any]:
    """Return the args by dotted key, without those that are left out, volatile or equal to the trainer's default."""
    defaults = flatten(trainer.defaults)
    volatile = frozenset(trainer.volatile)
    under_volatile = tuple(f"{name}." for name in volatile)
    args = {}
    for key, value in flatten(trainer.args or {}).items():
        if (value is None and not trainer.flags.nulls) or key in volatile or key.startswith(under_volatile):
            continue
        value = _canonical(value)
        if key not in defaults or not _same(value, _canonical(defaults[key])):
            args[key] = value
    return args


def is_volatile(trainer: Trainer, key: str) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in trainer.volatile)


def _hashed_env(trainer: Trainer) -> dict[str, str]:
    """Return the variables that are neither null nor volatile, with 4.0 written as 4."""
    env = {}
    for name, value in trainer.env.items():
        if value is not None and name not in trainer.volatile:
            whole = str(value).removesuffix(".0")
            env[name] = whole if whole.isdigit() else str(value)
    return env


def _canonical(value: Any) -> Any:
    """Make whole floats integers, so that 4.0 and 4 name the same run."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    return value


def _same(first: Any, second: Any) -> bool:
    """Whether two values are equal as JSON, in which true is not 1."""
    return first == second and (first is second or _ENCODER.encode(first) == _ENCODER.encode(second))


# The values that a trainer receives but that its run's id leaves out: volatile args, and those at their defaults.
#
# An id stays the same when `trainer.defaults` is edited, although it then stands for other values. Comparing what a run
# received with what its row claims brings that to light.


def _unhashed_args(trainer: Trainer) -> dict[str, Any]:
    if not (trainer.defaults or trainer.volatile):
        return {}
    hashed = hashed_args(trainer)
    return {key: value for key, value in flatten(trainer.args or {}).items() if value is not None and key not in hashed}


def values_received(trainer: Trainer) -> dict[str, Any]:
    """Return the unhashed values that an attempt trains with, including defaults for the args that it is not given."""
    return flatten(trainer.defaults) | _unhashed_args(trainer)


def values_claimed(trainer: Trainer) -> dict[str, Any]:
    """Return the unhashed values that a row vouches for. A volatile arg is said not to matter, so it is left out."""
    return {key: value for key, value in _unhashed_args(trainer).items() if not is_volatile(trainer, key)}
