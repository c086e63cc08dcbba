"""What the training loop needs from a framework."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sweep_tool.trainers.llama.noise import Noise

Batch = NDArray[np.int64]  # (sequences, seq_len + 1)


@dataclass(frozen=True)
class Hardware:
    rank: int  # of this process; only rank 0 reports
    devices: int  # in all processes
    shards: int  # into how many parts a batch is split
    name: str
    precision: str


class StepResult(NamedTuple):
    loss: float
    grad_norm: float  # before clipping


class Engine(Protocol):
    """A model with its optimizer. Every process makes every call, and takes its own part of the whole batch."""

    hardware: Hardware

    def restore(self, folder: Path, *, weights_only: bool) -> int | None:
        """Load the checkpoint in a run's folder and return its step, or None if there is no checkpoint."""

    def calibrate(self, batch: Batch) -> None:
        """Set the LSQ step sizes from a first batch."""

    def train_step(self, batch: Batch, lr: float, noise: Noise | None = None) -> StepResult:
        """Update the model once. With `noise`, its gradients are rounded stochastically."""

    def evaluate(self, batch: Batch) -> NDArray[Any]:
        """Return each sequence's mean loss."""

    def any_process(self, *flags: bool) -> list[bool]:
        """Tell for each flag whether it is true in any process, so that all of them take the same branch."""

    def save(self, folder: Path, step: int) -> None:
        """Replace the checkpoint in a run's folder, atomically."""

    def peak_memory(self) -> int | None:
        """Return the most bytes that have been in use on the accelerator, or None on a CPU."""
