"""What this environment's torch cannot do. Its version is read without importing it, which takes seconds."""

import importlib.metadata
from functools import cache
from typing import TYPE_CHECKING

from sweep_tool.errors import SweepError
from sweep_tool.language.values import parse_duration
from sweep_tool.planning.command import FORWARDED_SIGNALS, uses_launcher
from sweep_tool.planning.run import Run

if TYPE_CHECKING:  # importing it would slow the launches of every other trainer
    from sweep_tool.trainers.torch_llama.settings import TorchSettings

_BUILT_IN_GRACE = 30  # seconds, after which an older torchrun kills its ranks


@cache
def _installed() -> str | None:
    try:
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return None


def _release(version: str) -> tuple[int, int]:
    major, minor, *_ = version.split(".")
    return int(major), int(minor)


def check_torch_version(settings: "TorchSettings", devices: int) -> None:
    """Raise SweepError for a setting that would fail only once the run has waited in the queue."""
    version = _installed()
    if version is None:
        return
    release = _release(version)
    if settings.optimizer == "muon" and release < (2, 9):
        raise SweepError(f"optimizer: muon needs torch 2.9 or newer, and this is {version}")
    if devices == 1 or release >= (2, 6):
        return
    if settings.fsdp:
        raise SweepError(f"fsdp: needs torch 2.6 or newer, and this is {version}")
    if settings.compile and (settings.is_quantized or any(settings.formats.values())):
        raise SweepError(f"compile: torch {version} crashes on a quantized model with several ranks; use 2.6 or newer")


def torchrun_limits(runs: list[Run]) -> list[str]:
    stops = {run.trainer.stop for run in runs if run.trainer.launcher.kind == "torchrun" and uses_launcher(run)}
    version = _installed() if stops else None
    if version is None:
        return []
    found = []
    if _release(version) < (2, 10) and any(stop.signal not in FORWARDED_SIGNALS for stop in stops):
        found.append(
            "the torchrun installed here cannot pass on this stop.signal, and would refuse to start; "
            f"use one of {', '.join(FORWARDED_SIGNALS)}, or torch 2.10 or newer"
        )
    is_too_long = any(parse_duration(stop.grace) > _BUILT_IN_GRACE for stop in stops)
    if _release(version) < (2, 12) and is_too_long:
        found.append(
            f"the torchrun installed here kills its ranks {_BUILT_IN_GRACE} s after the stop signal, whatever "
            "stop.grace says; if a save takes longer, use torch 2.12 or newer"
        )
    return found
