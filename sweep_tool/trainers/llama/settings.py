"""The built-in Llama trainers' settings. A default here is part of stored runs' meaning, so it never changes."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from sweep_tool.suffixes import scaled
from sweep_tool.trainers.llama.formats import Format, FormatName, format_named
from sweep_tool.trainers.protocol import Positive, Strict

FULL_PRECISION = 16  # this many bits means "not quantized"
_LABEL_TOLERANCE = 0.005  # how far n_params may be from the true count
_DEFAULT_BETA2 = {"adamw": 0.95, "lion": 0.99, "muon": 0.95}

Share = Annotated[float, Field(ge=0, le=1)]
Bits = Literal[1, 2, 3, 4, 5, 6, 7, 8, 16]
Quantizer = Literal["ste", "clip", "trust", "hadamard_trust", "half_hadamard_trust", "lsq"]


class Shape(Strict):
    n_layers: Positive
    width: Positive
    n_heads: Positive
    mlp_multiple: Positive = 256
    hadamard_block: Positive = 128
    init: Literal["normal", "fan_in"] = "normal"

    @property
    def mlp_width(self) -> int:
        """Llama's 8/3 of the width, rounded up to a multiple of `mlp_multiple`."""
        unrounded = 8 * self.width // 3
        return math.ceil(unrounded / self.mlp_multiple) * self.mlp_multiple

    @property
    def n_params(self) -> int:
        """The number of parameters, without the embedding and the output head."""
        width = self.width
        return self.n_layers * (4 * width**2 + 3 * width * self.mlp_width + 2 * width) + width

    @model_validator(mode="after")
    def _heads_fit(self) -> "Shape":
        if self.width % (2 * self.n_heads):
            raise ValueError(f"width {self.width} does not split into {self.n_heads} heads of an even size")
        return self


class Source(Strict):
    path: str
    weight: Annotated[float, Field(gt=0)] | None = None  # without weights, sources are mixed by size


def _count(value: Any) -> Any:
    """Read `300B`, which sweep itself leaves as text under this name."""
    match = re.fullmatch(r"(\d+\.?\d*)([kMBT])", value) if isinstance(value, str) else None
    return int(scaled(*match.groups())) if match else value


def _sources(value: Any) -> Any:
    """Accept one source in place of a list, and a path in place of a source."""
    items = value if isinstance(value, list) else [value]
    return [{"path": item} if isinstance(item, str) else item for item in items]


class Data(Strict):
    kind: Literal["stdlib", "tokens"]
    train: Annotated[list[Source], BeforeValidator(_sources)] = Field(default_factory=list)
    val: Annotated[list[Source], BeforeValidator(_sources)] = Field(default_factory=list)
    dtype: Literal["uint16", "uint32"] = "uint16"
    vocab_size: Positive = 256
    part: Literal["all", "comments", "definitions", "statements"] = "all"  # which lines of the stdlib text

    @model_validator(mode="after")
    def _complete(self) -> "Data":
        if self.kind == "stdlib" and not self.model_fields_set <= {"kind", "part"}:
            raise ValueError("the stdlib text takes no other setting than part")
        if self.kind == "tokens" and self.part != "all":
            raise ValueError("part is only for the stdlib text")
        if self.kind == "tokens" and not (self.train and self.val and "vocab_size" in self.model_fields_set):
            raise ValueError("token files need train, val and vocab_size")
        for sources in (self.train, self.val):
            weighted = [source.weight is not None for source in sources]
            if any(weighted) and not all(weighted):
                raise ValueError("give every source a weight, or none")
        return self


class Ingredient(Strict):
    """One of `sources`."""

    data: Annotated[Data, BeforeValidator(lambda value: {"kind": value} if value == "stdlib" else value)]
    weight: Annotated[float, Field(ge=0)] = 1.0  # at 0 it is only evaluated on


class Settings(Strict):
    run_folders = ("init_from",)

    model: Shape
    n_params: Positive | None = None  # the label that the results will carry, checked against the model
    data: Data
    steps: Positive
    lr: Annotated[float, Field(gt=0)]
    batch_size: Positive = 16  # sequences in a step, over all processes
    seq_len: Positive = 32
    seed: Annotated[int, Field(ge=0)] = 0
    sources: dict[str, Ingredient] = Field(default_factory=dict)  # in place of `data`
    unique_tokens: Annotated[Positive | None, BeforeValidator(_count)] = None  # train on only so many, repeating them

    experts: Positive = 1
    top_k: Positive = 2  # the experts of each token, which together are as wide as the dense MLP
    balance_loss: Annotated[float, Field(ge=0)] = 0.01

    bits: Bits = 16
    w_bits: Bits | None = None
    a_bits: Bits | None = None
    quantizer: Quantizer = "half_hadamard_trust"
    w_format: FormatName = "none"
    a_format: FormatName = "none"
    g_format: FormatName = "none"  # for the gradient of each linear layer's output
    g_rounding: Literal["stochastic", "unbiased", "nearest"] = "unbiased"  # stochastic, and never saturating
    group_size: Positive | None = None  # elements that share a scale; by default the format's own block, or a row

    optimizer: Literal["adamw", "lion", "muon"] = "adamw"  # muon leaves all but the blocks' matrices to AdamW
    muon_momentum: Annotated[float, Field(ge=0, lt=1)] = 0.95
    beta1: Share = 0.9
    beta2: Share | None = None  # 0.95 for AdamW, 0.99 for Lion
    weight_decay: Annotated[float, Field(ge=0)] = 0.1
    grad_clip: Annotated[float, Field(ge=0)] = 1.0  # 0 turns clipping off
    z_loss: Annotated[float, Field(ge=0)] = 0.0
    schedule: Literal["cosine", "constant", "wsd"] = "cosine"
    warmup_steps: Annotated[int, Field(ge=0)] | None = None  # by default a tenth of the steps
    decay_steps: Annotated[int, Field(ge=0)] | None = None  # under wsd; by default a fifth of the steps
    final_lr_ratio: Share = 0.1
    tie_embeddings: bool = False
    init_from: str | None = None  # a run's folder, whose weights this run starts from
    train_only: Literal["embeddings"] | None = None
    eval_tokens: Positive = 16384
    precision: Literal["auto", "bf16", "fp32"] = "auto"  # auto is bf16 on an accelerator

    # These change how the result is reached, but not the result, beyond rounding.
    grad_accum: Positive = 1
    device: Literal["auto", "cpu"] = "auto"
    log_every: Positive | None = None
    eval_every: Positive | None = None
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 600.0
    continue_from: str | None = None  # the folder of a trunk, whose training this run continues

    @model_validator(mode="before")
    @classmethod
    def _data_of_first_source(cls, given: Any) -> Any:
        """With `sources`, `data` only says what vocabulary they share."""
        with suppress(AttributeError, KeyError, StopIteration, TypeError):
            first = next(iter(given["sources"].values()))["data"]
            return given | {"data": {"kind": first} if isinstance(first, str) else first}
        return given

    @property
    def has_experts(self) -> bool:
        return self.experts > 1

    @property
    def hidden_width(self) -> int:
        """Of the MLP, or of each expert."""
        return self.model.mlp_width // self.top_k if self.has_experts else self.model.mlp_width

    @property
    def weight_bits(self) -> int:
        return self.w_bits or self.bits

    @property
    def activation_bits(self) -> int:
        return self.a_bits or self.bits

    @property
    def is_quantized(self) -> bool:
        return min(self.weight_bits, self.activation_bits) < FULL_PRECISION

    @property
    def formats(self) -> dict[str, Format | None]:
        """The format of each side: "w" for weights, "a" for activations and "g" for gradients."""
        names = {"w": self.w_format, "a": self.a_format, "g": self.g_format}
        found = {side: format_named(name, self.group_size) for side, name in names.items()}
        if found["g"] and self.g_rounding == "unbiased":
            found["g"] = replace(found["g"], may_saturate=False)
        return found

    def without_effect(self) -> list[str]:
        matters = {
            "quantizer": self.is_quantized,
            "model.hadamard_block": self.uses_hadamard,
            "bits": None in (self.w_bits, self.a_bits),
            "group_size": any(self.formats.values()),
            "g_rounding": self.g_format != "none",
            "top_k": self.has_experts,
            "balance_loss": self.has_experts,
            "muon_momentum": self.optimizer == "muon",
        }
        return [name for name, does in matters.items() if not does]

    @property
    def uses_hadamard(self) -> bool:
        return self.is_quantized and "hadamard" in self.quantizer

    @property
    def betas(self) -> tuple[float, float]:
        beta2 = _DEFAULT_BETA2[self.optimizer] if self.beta2 is None else self.beta2
        return self.beta1, beta2

    @property
    def warmup(self) -> int:
        return self.steps // 10 if self.warmup_steps is None else self.warmup_steps

    @property
    def decay_start(self) -> int:
        """How many steps are taken before the learning rate starts to fall."""
        if self.schedule == "cosine":
            return self.warmup
        if self.schedule == "wsd":
            decay_steps = self.steps // 5 if self.decay_steps is None else self.decay_steps
            return self.steps - decay_steps
        return self.steps

    def resolved_precision(self, *, on_accelerator: bool) -> Literal["bf16", "fp32"]:
        if self.precision != "auto":
            return self.precision
        return "bf16" if on_accelerator else "fp32"

    @model_validator(mode="after")
    def _can_be_honoured(self) -> "Settings":
        shape, block = self.model, self.model.hadamard_block
        routers = shape.n_layers * self.experts * shape.width * self.has_experts  # which a label may count or not
        counts = (shape.n_params, shape.n_params + routers)
        if self.n_params is not None and all(abs(self.n_params / count - 1) > _LABEL_TOLERANCE for count in counts):
            raise ValueError(f"n_params is {self.n_params:,}, but this model has {shape.n_params:,}; correct the label")
        if self.has_experts and (self.top_k > self.experts or shape.mlp_width % self.top_k):
            raise ValueError(f"top_k must be at most {self.experts}, and divide the MLP's width of {shape.mlp_width}")
        if self.sources and not any(each.weight for each in self.sources.values()):
            raise ValueError("every one of sources has the weight 0")
        if len({each.data.vocab_size for each in self.sources.values()}) > 1:
            raise ValueError("the sources have different vocab_size; prepare them with one tokenizer")
        if self.unique_tokens is not None and self.unique_tokens < self.seq_len:
            raise ValueError(f"unique_tokens is less than one sequence of {self.seq_len}")
        is_power_of_two = block.bit_count() == 1
        divides_widths = shape.width % block == 0 and self.hidden_width % block == 0
        if self.uses_hadamard and not (is_power_of_two and divides_widths):
            raise ValueError(
                f"model.hadamard_block is {block}; it must be a power of two "
                f"that divides the widths {shape.width} and {self.hidden_width}"
            )
        if self.is_quantized and {self.w_format, self.a_format} != {"none"}:
            raise ValueError(
                "bits, w_bits and a_bits choose a quantizer, which cannot be mixed with w_format or a_format; "
                "give both sides a format, such as a_format: int8"
            )
        if self.quantizer == "lsq" and 1 in (self.weight_bits, self.activation_bits):
            raise ValueError("lsq is not defined at 1 bit; use another quantizer")
        if self.decay_steps is not None and self.schedule != "wsd":
            raise ValueError("decay_steps applies only to schedule: wsd")
        if not self.warmup <= self.decay_start <= self.steps:
            raise ValueError(f"{self.steps} steps are too few for the warm-up of {self.warmup} and the decay")
        if self.train_only and not self.init_from:
            raise ValueError("train_only would leave the other weights random; set init_from")
        return self
