"""Refusing settings of torch_llama that need a newer torch. The version is read without importing torch."""

import importlib.metadata
from functools import cache
from typing import TYPE_CHECKING

from sweep_tool.errors import SweepError

if TYPE_CHECKING:  # importing it would slow the launches of every other trainer
    from sweep_tool.trainers.torch_llama.settings import TorchSettings


@cache
def _installed() -> str | None:
    try:
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return None


def check_torch_version(settings: "TorchSettings", devices: int) -> None:
    """Raise SweepError for a setting that would fail only once the run has waited in the queue."""
    version = _installed()
    if version is None:
        return
    major, minor, *_ = version.split(".")
    release = int(major), int(minor)
    if settings.optimizer == "muon" and release < (2, 9):
        raise SweepError(f"optimizer: muon needs torch 2.9 or newer, and this is {version}")
    if devices == 1 or release >= (2, 6):
        return
    if settings.fsdp:
        raise SweepError(f"fsdp: needs torch 2.6 or newer, and this is {version}")
    if settings.compile and (settings.is_quantized or any(settings.formats.values())):
        raise SweepError(f"compile: torch {version} crashes on a quantized model with several ranks; use 2.6 or newer")
