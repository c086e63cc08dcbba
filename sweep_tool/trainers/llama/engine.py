"""What the training loop needs from a framework."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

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


class StepResult:
    """Reading it waits for the device, so the loop does that only once the next step is queued."""

    def __init__(self, wait: Callable[[], list[float]]) -> None:
        self._wait = cache(wait)

    @property
    def loss(self) -> float:
        return self._wait()[0]

    @property
    def grad_norm(self) -> float:
        """Before clipping."""
        return self._wait()[1]


class Engine(Protocol):
    """A model with its optimizer. Every process makes every call, and takes its own part of the whole batch."""

    hardware: Hardware

    def restore(self, folder: Path, *, weights_only: bool) -> int | None:
        """Load the checkpoint in a run's folder and return its step, or None if there is no checkpoint."""

    def own_rows(self, count: int, passes: int = 1) -> list[int]:
        """List the rows of a batch that this process uses. The others need not be read."""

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
