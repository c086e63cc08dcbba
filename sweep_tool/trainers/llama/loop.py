"""The training loop. A framework supplies the arithmetic, as an Engine."""

import math
import sys
import time
from pathlib import Path

import numpy as np

from sweep_tool.trainers.llama.batches import read_batch, training_batches
from sweep_tool.trainers.llama.data import Corpus, Mix, open_corpus
from sweep_tool.trainers.llama.engine import Engine, Hardware, StepResult
from sweep_tool.trainers.llama.noise import draw_noise
from sweep_tool.trainers.llama.schedule import learning_rate
from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.llama.speed import speed_metrics
from sweep_tool.trainers.llama.weights import bits_per_weight, counts
from sweep_tool.trainers.protocol import STOPPED, StopRequest, refuse, report, run_dir

CALIBRATION_WINDOWS = 8


def train(settings: Settings, engine: Engine, stop: StopRequest) -> int:
    """Train until the last step, a divergence or a request to stop, and return the exit status."""
    hardware = engine.hardware
    if settings.batch_size % (hardware.shards * settings.grad_accum):
        refuse(f"batch_size {settings.batch_size} is no multiple of {hardware.shards} devices x grad_accum")
    corpus = open_corpus(settings)
    step = _restore_or_start(settings, engine, corpus.train)
    if hardware.rank == 0:
        _introduce(settings, hardware, corpus.train, step)

    def report_once(step: int, **metrics: float | str) -> None:
        if hardware.rank == 0:
            report(step, **metrics)

    log_every = settings.log_every or min(100, max(1, settings.steps // 40))
    saved_at = time.monotonic()
    timed_since, timed_since_step = saved_at, step
    batches = training_batches(settings, corpus.train, step, engine.own_rows(settings.batch_size, settings.grad_accum))
    unread: dict[int, StepResult] = {}  # by step
    while step < settings.steps:
        rate = learning_rate(settings, step)
        result = engine.train_step(next(batches), rate, draw_noise(settings, step))
        step += 1
        unread[step] = result
        is_last = step == settings.steps
        stopping, save_due = engine.any_process(stop.made, time.monotonic() - saved_at >= settings.checkpoint_seconds)
        saves, logs = stopping or save_due or is_last, step % log_every == 0 or is_last
        evaluates = settings.eval_every and step % settings.eval_every == 0 and not is_last
        for earlier in [each for each in unread if each < step or saves or logs or evaluates]:
            if not math.isfinite(loss := unread.pop(earlier).loss):
                report_once(earlier, loss=loss)
                return 0  # divergence is a result, not a fault
        if logs:
            speed = speed_metrics(settings, engine, step - timed_since_step, time.monotonic() - timed_since)
            report_once(step, loss=result.loss, learning_rate=rate, grad_norm=result.grad_norm, **speed)
            timed_since, timed_since_step = time.monotonic(), step
        if evaluates:
            report_once(step, **validation_losses(settings, engine, corpus))
            timed_since, timed_since_step = time.monotonic(), step  # evaluation does not count against the speed
        if saves:
            engine.save(run_dir(), step)
            saved_at = time.monotonic()
        if stopping:
            print(f"rank {hardware.rank} stopped at step {step}")
            return STOPPED
    sizes = counts(settings)
    report_once(
        step,
        **validation_losses(settings, engine, corpus),
        **({"n_active": sizes.active, "n_total": sizes.total} if settings.has_experts else {}),
        tokens_seen=step * settings.batch_size * settings.seq_len,
        epochs=max(corpus.train.epochs(step * settings.batch_size).values()),
        bits_per_weight=bits_per_weight(settings),
        data_version=corpus.version,
        hardware=f"{hardware.name}, {hardware.precision}",
    )
    return 0


def _restore_or_start(settings: Settings, engine: Engine, data: Mix) -> int:
    """Load the run's own checkpoint, or else the one that it starts from. Return how many steps are done."""
    if (step := engine.restore(run_dir(), weights_only=False)) is not None:
        return step
    if settings.continue_from:
        return _restore_other_run(engine, settings.continue_from, weights_only=False)
    if settings.init_from:
        _restore_other_run(engine, settings.init_from, weights_only=True)
    if settings.quantizer == "lsq" and settings.is_quantized:
        engine.calibrate(read_batch(settings, data, start=0, count=CALIBRATION_WINDOWS))
    return 0


def _restore_other_run(engine: Engine, folder: str, *, weights_only: bool) -> int:
    step = engine.restore(Path(folder), weights_only=weights_only)
    if step is None:
        refuse(f"{folder} holds no checkpoint of this trainer to start from")
    return step


def _introduce(settings: Settings, hardware: Hardware, data: Mix, step: int) -> None:
    """Print what is about to be trained, and warn of data that will be repeated."""
    print(
        f"{settings.model.n_params:,} parameters without embeddings, on {hardware.devices} x {hardware.name} "
        f"in {hardware.precision}; steps {step + 1} to {settings.steps}"
    )
    for name, epochs in data.epochs(settings.steps * settings.batch_size).items():
        if epochs > 1 and not settings.unique_tokens:
            print(f"warning: this budget repeats {name}: {epochs:.3g} epochs", file=sys.stderr)


def validation_losses(settings: Settings, engine: Engine, corpus: Corpus) -> dict[str, float]:
    """Of several sources, `val_loss` is the plain mean. Weighed as in training, it would favour the easiest source."""
    losses = [_validation_loss(settings, engine, data) for data in corpus.val]
    by_source = {f"val_loss.{name}": loss for name, loss in zip(sorted(settings.sources), losses, strict=False)}
    return {"val_loss": sum(losses) / len(losses), **by_source}


def _validation_loss(settings: Settings, engine: Engine, data: Mix) -> float:
    """Return the mean loss on `eval_tokens` tokens.

    Windows that only fill up the last batch are not counted, so every batch size is judged on the same ones.
    """
    windows = max(1, settings.eval_tokens // settings.seq_len)
    size = settings.batch_size // settings.grad_accum
    own = engine.own_rows(size)
    losses = [engine.evaluate(read_batch(settings, data, start, size, own)) for start in range(0, windows, size)]
    return float(np.concatenate(losses)[:windows].mean(dtype=np.float64))
