"""One description of each of the model's parameters, which both frameworks read."""

import math
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep_tool.trainers.llama.formats import SCALE_BITS, Format
from sweep_tool.trainers.llama.settings import FULL_PRECISION, Settings
from sweep_tool.trainers.protocol import refuse

NORM_EPSILON = 1e-5
ROTARY_BASE = 10000.0
TORCH_CHECKPOINT = "checkpoint.pt"
JAX_CHECKPOINTS = "checkpoints"
_NORMAL_DEVIATION = 0.02


@dataclass(frozen=True, kw_only=True)
class Weight:
    shape: tuple[int, ...]  # a matrix is (outputs, inputs)
    deviation: float | None = None  # of its first values. Without one they are 1.
    is_trained: bool = True
    is_block_matrix: bool = False  # only these decay, are quantized, and are left to Muon
    is_last_of_layer: bool = False  # its product is added to the residual stream
    is_embedding: bool = False  # or the output head. Counts of parameters leave these out.
    active_share: float = 1.0  # of the tokens that use it

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def describe(settings: Settings) -> dict[str, Weight]:
    width, vocabulary, is_normal = settings.model.width, settings.data.vocab_size, settings.model.init == "normal"
    head = Weight(shape=(vocabulary, width), deviation=_deviation(settings, width), is_embedding=True)
    found = {
        "embed": head if is_normal or settings.tie_embeddings else replace(head, deviation=1.0),
        "norm": Weight(shape=(width,)),
    }
    if not settings.tie_embeddings:
        found["head"] = head
    block = _block(settings)
    for layer in range(settings.model.n_layers):
        found |= {f"blocks.{layer}.{name}": weight for name, weight in block.items()}
    if settings.train_only:
        return {name: replace(weight, is_trained=weight.is_embedding) for name, weight in found.items()}
    return found


def _block(settings: Settings) -> dict[str, Weight]:
    width, hidden = settings.model.width, settings.hidden_width
    found = {"attn_norm": Weight(shape=(width,)), "mlp_norm": Weight(shape=(width,))}
    found |= _linear(settings, "qkv", (3 * width, width)) | _linear(settings, "proj", (width, width), is_last=True)
    prefixes, share = [""], 1.0
    if settings.has_experts:
        found["router"] = Weight(shape=(settings.experts, width), deviation=_NORMAL_DEVIATION)
        prefixes = [f"experts.{number}." for number in range(settings.experts)]
        share = settings.top_k / settings.experts
    for prefix in prefixes:
        found |= _linear(settings, f"{prefix}gate_up", (2 * hidden, width), share=share)
        found |= _linear(settings, f"{prefix}down", (width, hidden), share=share, is_last=True)
    return found


def _linear(
    settings: Settings, name: str, shape: tuple[int, int], *, share: float = 1.0, is_last: bool = False
) -> dict[str, Weight]:
    """Describe a layer's matrix, and the LSQ steps that calibration will set."""
    _outputs, inputs = shape
    deviation = _deviation(settings, inputs) / (math.sqrt(2 * settings.model.n_layers) if is_last else 1)
    matrix = Weight(
        shape=shape, deviation=deviation, is_block_matrix=True, is_last_of_layer=is_last, active_share=share
    )
    found = {f"{name}.weight": matrix}
    for side, bits in (("w", settings.weight_bits), ("a", settings.activation_bits)):
        if settings.quantizer == "lsq" and bits < FULL_PRECISION:
            found[f"{name}.{side}_step"] = Weight(shape=(1,), active_share=share)
    return found


def _deviation(settings: Settings, inputs: int) -> float:
    """fan_in is for narrow models, which learn too slowly from the usual deviation."""
    return _NORMAL_DEVIATION if settings.model.init == "normal" else 1 / math.sqrt(inputs)


class Counts(NamedTuple):
    """Of parameters, without the embedding and the output head."""

    active: int
    total: int


def counts(settings: Settings) -> Counts:
    own = [weight for weight in describe(settings).values() if not weight.is_embedding and weight.size > 1]
    return Counts(round(sum(weight.size * weight.active_share for weight in own)), sum(weight.size for weight in own))


def matrices(settings: Settings) -> dict[str, tuple[int, ...]]:
    """Return the shape of each linear layer of the blocks, by the layer's name."""
    described = describe(settings).items()
    return {name.removesuffix(".weight"): weight.shape for name, weight in described if weight.is_block_matrix}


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


def initial(seed: int, name: str, weight: Weight) -> NDArray[np.float32]:
    """Draw a parameter's first value, which is the same in every framework and world size."""
    if weight.deviation is None:
        return np.ones(weight.shape, np.float32)
    generator = np.random.default_rng([seed, zlib.crc32(name.encode())])
    return generator.standard_normal(weight.shape, np.float32) * np.float32(weight.deviation)


def loadable_names(settings: Settings, saved: dict[str, tuple[int, ...]], folder: Path) -> list[str]:
    """Return the parameters to load from a checkpoint. Refuse one that differs in more than its LSQ steps."""
    wanted = {name: weight.shape for name, weight in describe(settings).items()}
    for name in sorted(wanted.keys() | saved.keys()):
        if wanted.get(name) != saved.get(name) and not name.endswith("_step"):
            refuse(
                f"the checkpoint in {folder} is of another model: {name} is {saved.get(name)}, not {wanted.get(name)}"
            )
    return [name for name in wanted if name in saved]


def rotary_angles(settings: Settings) -> NDArray[np.float64]:
    """Return the rotary angles, with a row for each position and a column for each pair of a head's channels."""
    size = settings.model.width // settings.model.n_heads
    return np.outer(np.arange(settings.seq_len), ROTARY_BASE ** (-np.arange(0, size, 2) / size))
