"""The random numbers of stochastic rounding, which depend only on the seed and the step.

An element's number is the fractional part of its token's number plus its channel's. Any two such numbers are uniform
and independent, so the rounding is unbiased and a sum of its errors has the usual variance. Drawing so few is cheap,
and gives the same result in both frameworks, on any number of processes, and after a resume.
"""

from typing import Any, NamedTuple

import numpy as np

from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.llama.weights import matrices


class Noise(NamedTuple):
    by_token: Any  # (sequences, seq_len)
    by_channel: dict[str, Any]  # for each linear layer, a number for each output


def draw_noise(settings: Settings, step: int) -> Noise | None:
    if settings.g_format == "none" or settings.g_rounding == "nearest":
        return None
    generator = np.random.default_rng([settings.seed, step, 1])  # the 1 keeps it apart from the weights' generators
    return Noise(
        generator.random((settings.batch_size, settings.seq_len), np.float32),
        {layer: generator.random(outputs, np.float32) for layer, (outputs, _) in matrices(settings).items()},
    )
