"""Learning-rate schedules."""

import math

from sweep_tool.trainers.llama.settings import Settings


def _half_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def learning_rate(settings: Settings, done: int) -> float:
    """Return the rate for the step that follows `done` steps.

    Under wsd the rate does not depend on the total until the decay starts, so that runs can share a trunk.
    """
    peak, final = settings.lr, settings.lr * settings.final_lr_ratio
    if done < settings.warmup:
        return _half_cosine(peak / 100, peak, done / settings.warmup)
    if done < settings.decay_start:
        return peak
    progress = (done + 1 - settings.decay_start) / (settings.steps - settings.decay_start)
    if settings.schedule == "cosine":
        return _half_cosine(peak, final, progress)
    return peak + (final - peak) * progress
