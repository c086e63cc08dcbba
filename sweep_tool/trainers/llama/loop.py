"""The training loop. A framework supplies the arithmetic, as an Engine."""

import math
import resource
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sweep_tool.trainers.llama.data import Mix, open_data
from sweep_tool.trainers.llama.schedule import learning_rate
from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.llama.weights import flops_per_token
from sweep_tool.trainers.protocol import STOPPED, StopRequest, refuse, report, run_dir

Batch = NDArray[np.int64]

# Dense bf16 TFLOP/s from NVIDIA's data sheets. The first name that a device's contains applies.
PEAK_TFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H200 NVL": 835, "H100": 989, "H200": 989, "A100": 312, "L40S": 362}
CALIBRATION_WINDOWS = 8


@dataclass(frozen=True)
class Hardware:
    rank: int  # of this process; only the first reports
    devices: int  # in all processes
    shards: int  # into how many parts a batch is split
    name: str
    precision: str


class Engine(Protocol):
    """Every process makes every call. A batch is always the whole one, of which each takes its part."""

    hardware: Hardware

    def restore(self, folder: Path, weights_only: bool) -> int | None:
        """The step of the checkpoint in a run's folder; None if there is none."""

    def calibrate(self, batch: Batch) -> None:
        """Set the LSQ steps from a first batch."""

    def train_step(self, batch: Batch, lr: float) -> tuple[float, float]:
        """The loss and the gradient's norm."""

    def evaluate(self, batch: Batch) -> NDArray[Any]:
        """Each sequence's mean loss."""

    def any_process(self, *flags: bool) -> list[bool]: ...

    def save(self, folder: Path, step: int) -> None: ...

    def peak_memory(self) -> int | None:
        """Bytes on the accelerator."""


def train(settings: Settings, engine: Engine, stop: StopRequest) -> int:
    """Returns the exit status."""
    hardware = engine.hardware
    if settings.batch_size % (hardware.shards * settings.grad_accum):
        refuse(f"batch_size {settings.batch_size} is no multiple of {hardware.shards} devices x grad_accum")
    data, held_out, data_version = open_data(settings.data, settings.seq_len, settings.seed)
    step = _start(settings, engine, data)
    last = settings.steps
    say = report if hardware.rank == 0 else lambda step, **_: None
    if hardware.rank == 0:
        _introduce(settings, hardware, data, step)
    log_every = settings.log_every or min(100, max(1, settings.steps // 40))
    saved = logged = time.monotonic()
    logged_step = step
    while step < last:
        rate = learning_rate(settings, step)
        loss, norm = engine.train_step(_batch(settings, data, step * settings.batch_size, settings.batch_size), rate)
        step += 1
        if not math.isfinite(loss):
            say(step, loss=loss)
            return 0  # a result, not a fault
        if step % log_every == 0 or step == last:
            speed = _speed(settings, engine, step - logged_step, time.monotonic() - logged)
            say(step, loss=loss, learning_rate=rate, grad_norm=norm, **speed)
            logged, logged_step = time.monotonic(), step
        if settings.eval_every and step % settings.eval_every == 0 and step < last:
            say(step, val_loss=validation_loss(settings, engine, held_out))
            logged, logged_step = time.monotonic(), step
        stopping, due = engine.any_process(stop.made, time.monotonic() - saved >= settings.checkpoint_seconds)
        if stopping or due or step == last:
            engine.save(run_dir(), step)
            saved = time.monotonic()
        if stopping:
            print(f"rank {hardware.rank} stopped at step {step}")
            return STOPPED
    say(
        step,
        val_loss=validation_loss(settings, engine, held_out),
        tokens_seen=step * settings.batch_size * settings.seq_len,
        epochs=max(data.epochs(step * settings.batch_size).values()),
        data_version=data_version,
        hardware=f"{hardware.name}, {hardware.precision}",
    )
    return 0


def _start(settings: Settings, engine: Engine, data: Mix) -> int:
    if (step := engine.restore(run_dir(), weights_only=False)) is not None:
        return step
    if folder := settings.continue_from or settings.init_from:
        step = engine.restore(Path(folder), weights_only=not settings.continue_from)
        if step is None:
            refuse(f"{folder} holds no checkpoint of this trainer to start from")
        if settings.continue_from:
            return step
    if settings.quantizer == "lsq" and settings.is_quantized:
        engine.calibrate(_batch(settings, data, 0, CALIBRATION_WINDOWS))
    return 0


def _introduce(settings: Settings, hardware: Hardware, data: Mix, step: int) -> None:
    print(
        f"{settings.model.n_params:,} parameters without embeddings, on {hardware.devices} x {hardware.name} "
        f"in {hardware.precision}; steps {step + 1} to {settings.steps}"
    )
    for name, epochs in data.epochs(settings.steps * settings.batch_size).items():
        if epochs > 1:
            print(f"warning: this budget repeats {name}: {epochs:.3g} epochs", file=sys.stderr)


def _batch(settings: Settings, data: Mix, start: int, count: int) -> Batch:
    batch = data.batch(range(start, start + count))
    if batch.max() >= settings.data.vocab_size:
        refuse(f"the data hold token {batch.max()}, but vocab_size is {settings.data.vocab_size}; check it and dtype")
    return batch


def validation_loss(settings: Settings, engine: Engine, data: Mix) -> float:
    """On the same windows whatever the batch size: the last batch is filled up, and the filling not counted."""
    windows = max(1, settings.eval_tokens // settings.seq_len)
    size = settings.batch_size // settings.grad_accum
    losses = [engine.evaluate(_batch(settings, data, start, size)) for start in range(0, windows, size)]
    return float(np.concatenate(losses)[:windows].mean(dtype=np.float64))


def _speed(settings: Settings, engine: Engine, steps: int, seconds: float) -> dict[str, float]:
    rate = steps * settings.batch_size * settings.seq_len / seconds
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    speed: dict[str, float] = {
        "tokens_per_second": round(rate),
        "peak_memory_mb": (engine.peak_memory() or resident) >> 20,
    }
    if (share := utilisation(settings, engine.hardware, rate)) is not None:
        speed["utilisation"] = round(share, 4)
    return speed


def utilisation(settings: Settings, hardware: Hardware, tokens_per_second: float) -> float | None:
    """The share of the devices' bf16 peak, where that is known."""
    peak = next((peak for name, peak in PEAK_TFLOPS.items() if name in hardware.name), None)
    return peak and tokens_per_second * flops_per_token(settings) / (peak * 1e12 * hardware.devices)
