"""A finished run's time, as columns of the table to which a sweep's law is fitted."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sweep_tool.choose.timing import timed_by
from sweep_tool.laws.options import Options
from sweep_tool.laws.speed import CPU
from sweep_tool.roles import Role, Roles
from sweep_tool.store.records import Ending

# They take the place of the results' own `gpu_hours`, which has start-up and lost work in it.
_HOURS, _GPUS, _KIND = "training GPU-hours", "GPUs used", "kind of GPU"


def time_columns(ending: Ending | None, steps: float | None, roles: Roles) -> dict[str, Any]:
    timed = timed_by(ending, steps, roles) if ending else None
    if timed is None:
        return {_HOURS: None}
    return {_HOURS: timed.hours, _GPUS: timed.gpus or None, _KIND: CPU if timed.gpus == 0 else timed.gpu_kind}


def with_time_roles(options: Options, columns: Collection[str]) -> Options:
    own = {_HOURS: Role.GPU_HOURS, _GPUS: Role.GPUS, _KIND: Role.GPU_KIND}
    return replace(
        options, roles={name: own[name] for name in own if name in columns} | dict(options.roles or {}) or None
    )
