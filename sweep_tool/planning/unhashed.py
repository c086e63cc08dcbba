"""The values that a trainer receives but that its run's id leaves out: volatile args, and those at their defaults.

An id stays the same when `trainer.defaults` is edited, although it then stands for other values. Comparing what a run
received with what its row claims brings that to light.
"""

from typing import Any

from sweep_tool.names import flatten
from sweep_tool.planning.run import hashed_args, is_volatile
from sweep_tool.sweepfile.schema.trainer import Trainer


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
