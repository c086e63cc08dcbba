"""The model's parameters by name, and their first values, which are the same in every framework and world size."""

import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sweep_tool.trainers.llama.formats import SCALE_BITS, Format
from sweep_tool.trainers.llama.settings import FULL_PRECISION, Settings
from sweep_tool.trainers.protocol import refuse

NORM_EPSILON = 1e-5
ROTARY_BASE = 10000.0
TORCH_CHECKPOINT = "checkpoint.pt"
JAX_CHECKPOINTS = "checkpoints"


def shapes(settings: Settings) -> dict[str, tuple[int, ...]]:
    """Return the shape of every parameter. Matrices are (outputs, inputs)."""
    width, hidden, vocabulary = settings.model.width, settings.model.mlp_width, settings.data.vocab_size
    found: dict[str, tuple[int, ...]] = {"embed": (vocabulary, width), "norm": (width,)}
    if not settings.tie_embeddings:
        found["head"] = (vocabulary, width)
    linear = {
        "qkv": (3 * width, width),
        "proj": (width, width),
        "gate_up": (2 * hidden, width),
        "down": (width, hidden),
    }
    block: dict[str, tuple[int, ...]] = {"attn_norm": (width,), "mlp_norm": (width,)}
    for name, shape in linear.items():
        block[f"{name}.weight"] = shape
        if settings.quantizer == "lsq" and settings.weight_bits < FULL_PRECISION:
            block[f"{name}.w_step"] = (1,)
        if settings.quantizer == "lsq" and settings.activation_bits < FULL_PRECISION:
            block[f"{name}.a_step"] = (1,)
    for layer in range(settings.model.n_layers):
        found |= {f"blocks.{layer}.{name}": shape for name, shape in block.items()}
    return found


def matrices(settings: Settings) -> dict[str, tuple[int, ...]]:
    """Return the shape of each linear layer of the blocks, by the layer's name. Only these are ever quantized."""
    return {name.removesuffix(".weight"): shape for name, shape in shapes(settings).items() if decays(name)}


def bits_per_weight(settings: Settings, format: Format | None = None) -> float:
    """Return the bits that a weight of the blocks takes, with its share of the scales, in `format` or as trained."""
    format, bits = format or settings.formats["w"], settings.weight_bits
    total = 0
    for rows, columns in matrices(settings).values():
        if format:
            total += format.stored_bits(rows, columns)
        else:
            scales = 0 if bits == FULL_PRECISION else 1 if settings.quantizer == "lsq" else rows
            total += rows * columns * bits + scales * SCALE_BITS
    return total / sum(map(math.prod, matrices(settings).values()))


def initial(settings: Settings, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Draw a parameter's first value, which depends only on the settings and the parameter's name."""
    if len(shape) == 1:  # a gain, or an LSQ step that calibration will set
        return np.ones(shape, np.float32)
    _outputs, inputs = shape
    if settings.model.init == "normal":
        deviation = 0.02
    elif name == "embed" and not settings.tie_embeddings:
        deviation = 1.0
    else:  # fan_in, for narrow models, which learn too slowly from 0.02
        deviation = 1 / math.sqrt(inputs)
    if adds_to_residual(name):
        deviation /= math.sqrt(2 * settings.model.n_layers)
    generator = np.random.default_rng([settings.seed, zlib.crc32(name.encode())])
    return generator.standard_normal(shape, np.float32) * np.float32(deviation)


def loadable_names(settings: Settings, saved: dict[str, tuple[int, ...]], folder: Path) -> list[str]:
    """Return the parameters to load from a checkpoint. Refuse one that differs in more than its LSQ steps."""
    wanted = shapes(settings)
    for name in sorted(wanted.keys() | saved.keys()):
        if wanted.get(name) != saved.get(name) and not name.endswith("_step"):
            refuse(
                f"the checkpoint in {folder} is of another model: {name} is {saved.get(name)}, not {wanted.get(name)}"
            )
    return [name for name in wanted if name in saved]


def adds_to_residual(name: str) -> bool:
    """Tell whether a parameter is the last matrix of an attention layer or of an MLP."""
    return name.endswith(("proj.weight", "down.weight"))


def decays(name: str) -> bool:
    """Tell whether weight decay applies to a parameter. It does only to the blocks' matrices."""
    return name.endswith(".weight")


def is_trained(settings: Settings, name: str) -> bool:
    return settings.train_only is None or name in ("embed", "head")


def rotary_angles(settings: Settings) -> NDArray[np.float64]:
    """Return the rotary angles, with a row for each position and a column for each pair of a head's channels."""
    size = settings.model.width // settings.model.n_heads
    return np.outer(np.arange(settings.seq_len), ROTARY_BASE ** (-np.arange(0, size, 2) / size))
