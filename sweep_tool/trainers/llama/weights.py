"""The model's parameters by name, and their first values, which are the same in every framework and world size."""

import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sweep_tool.trainers.llama.settings import FULL_PRECISION, Settings
from sweep_tool.trainers.protocol import refuse

NORM_EPSILON = 1e-5
LINEAR = ("qkv", "proj", "gate_up", "down")


def shapes(settings: Settings) -> dict[str, tuple[int, ...]]:
    """Matrices are (outputs, inputs)."""
    width, hidden, vocabulary = settings.model.width, settings.model.mlp_width, settings.data.vocab_size
    found: dict[str, tuple[int, ...]] = {"embed": (vocabulary, width), "norm": (width,)}
    if not settings.tie_embeddings:
        found["head"] = (vocabulary, width)
    matrices = zip(LINEAR, [(3 * width, width), (width, width), (2 * hidden, width), (width, hidden)], strict=True)
    block: dict[str, tuple[int, ...]] = {"attn_norm": (width,), "mlp_norm": (width,)}
    for name, shape in matrices:
        block[f"{name}.weight"] = shape
        for side, bits in (("w", settings.weight_bits), ("a", settings.activation_bits)):
            if settings.quantizer == "lsq" and bits < FULL_PRECISION:
                block[f"{name}.{side}_step"] = (1,)
    for layer in range(settings.model.n_layers):
        found |= {f"blocks.{layer}.{name}": shape for name, shape in block.items()}
    return found


def initial(settings: Settings, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    if len(shape) == 1:  # a gain, or an LSQ step that calibration will set
        return np.ones(shape, np.float32)
    if settings.model.init == "normal":
        deviation = 0.02
    else:  # narrow models learn too slowly from 0.02
        deviation = 1.0 if name == "embed" and not settings.tie_embeddings else 1 / math.sqrt(shape[1])
    if name.endswith(("proj.weight", "down.weight")):  # these add to the residual stream
        deviation /= math.sqrt(2 * settings.model.n_layers)
    generator = np.random.default_rng([settings.seed, zlib.crc32(name.encode())])
    return generator.standard_normal(shape, np.float32) * np.float32(deviation)


def check_fits(settings: Settings, saved: dict[str, tuple[int, ...]], folder: Path) -> list[str]:
    """The names to load from a checkpoint. It may differ from this model in its LSQ steps alone."""
    wanted = shapes(settings)
    for name in sorted(wanted.keys() | saved.keys()):
        if wanted.get(name) != saved.get(name) and not name.endswith("_step"):
            refuse(
                f"the checkpoint in {folder} is of another model: {name} is {saved.get(name)}, not {wanted.get(name)}"
            )
    return [name for name in wanted if name in saved]


def decays(name: str) -> bool:
    return name.endswith(".weight")


def is_trained(settings: Settings, name: str) -> bool:
    return settings.train_only is None or name in ("embed", "head")


def rotary_angles(settings: Settings) -> NDArray[np.float64]:
    """(position, pair) for adjacent pairs of a head's channels."""
    size = settings.model.width // settings.model.n_heads
    return np.outer(np.arange(settings.seq_len), 10000.0 ** (-np.arange(0, size, 2) / size))


def flops_per_token(settings: Settings) -> int:
    """Forwards and backwards, with the head and attention: the count of the PaLM paper's appendix B."""
    shape = settings.model
    return (
        6 * (shape.n_params + settings.data.vocab_size * shape.width)
        + 12 * shape.n_layers * shape.width * settings.seq_len
    )
