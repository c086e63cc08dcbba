"""The quantized matrix product of which the blocks are made."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sweep_tool.trainers.llama.quantization import hadamard
from sweep_tool.trainers.llama.settings import FULL_PRECISION
from sweep_tool.trainers.torch_llama.formats import rounded, with_rounded_gradient
from sweep_tool.trainers.torch_llama.quantizers import lsq, lsq_first_step, quantize, rotate
from sweep_tool.trainers.torch_llama.settings import TorchSettings


class Linear(nn.Module):
    """A matrix product whose input and weight are quantized. `Llama` registers its parameters."""

    weight: Tensor
    block: Tensor  # the Hadamard matrix

    def __init__(self, settings: TorchSettings) -> None:
        super().__init__()
        self.is_quantized = settings.is_quantized
        self.kind = settings.quantizer
        self.bits = {"w": settings.weight_bits, "a": settings.activation_bits}  # by side: weight or activations
        self.tokens = settings.batch_size * settings.seq_len
        self.formats = settings.formats
        self.noise: tuple[Tensor | None, Tensor | None] = (None, None)  # by token and by channel, for the next pass
        self.calibrating = False
        size = settings.model.hadamard_block if settings.uses_hadamard else 1
        self.register_buffer("block", torch.from_numpy(hadamard(size)), persistent=False)

    def forward(self, x: Tensor, places: Tensor | None = None) -> Tensor:
        """If `x` has only some of the pass's tokens, as in an expert, `places` says which."""
        activations = self._quantized(x, "a", count=self.tokens * x.shape[-1])
        y = F.linear(activations, self._quantized(self.weight, "w", count=self.weight.numel()))
        if format := self.formats["g"]:
            by_token, by_channel = self.noise
            if by_token is not None and places is not None:
                by_token = by_token.flatten()[places]
            return with_rounded_gradient(y, format, by_token, by_channel)
        return y

    def _quantized(self, x: Tensor, side: str, count: int) -> Tensor:
        if format := self.formats[side]:
            return rounded(x, format, is_weight=side == "w")
        if not self.is_quantized:
            return x
        bits = self.bits[side]
        if bits == FULL_PRECISION:  # the half form's rotations cancel only if both sides have one
            return rotate(x, self.block) if self.kind == "half_hadamard_trust" else x
        if self.kind != "lsq":
            return quantize(x, self.kind, bits, self.block)
        step = getattr(self, f"{side}_step")
        if self.calibrating:
            step.copy_(lsq_first_step(x, bits))
        return lsq(x, step, bits, count)
