"""The quantizers of QuEST (Panferov et al. 2025) and LSQ (Esser et al. 2020). Rows are the last axis."""

import math
from typing import Any

import torch
from torch import Tensor

from sweep_tool.trainers.llama.quantization import ALPHA, EPSILON, gradient_reach


def rotate(x: Tensor, block: Tensor) -> Tensor:
    """Multiply by a block-diagonal Hadamard matrix, one block at a time."""
    return (x.reshape(-1, len(block)) @ block).view(x.shape)


class _Grid(torch.autograd.Function):
    """Round to 2**bits evenly spaced levels that end at the clip value and have no zero.

    The gradient passes where the input lies within `reach` spacings of that range.
    With a `block`, the input is rotated first: doing that here lets the rotated copy be reused in place.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, bits: int, reach: float, block: Tensor | None) -> Tensor:
        ctx.block = block
        if block is not None:
            x = rotate(x, block)
        top = 2 ** (bits - 1)
        z = x.float()  # bfloat16 cannot tell 256 levels apart
        clip = torch.linalg.vector_norm(z, dim=-1, keepdim=True) * (ALPHA[bits] / math.sqrt(z.shape[-1])) + EPSILON
        spacing = clip * (2 / (2 * top - 1))
        position = z * spacing.reciprocal() if block is None else z.mul_(spacing.reciprocal())
        position.add_(0.5)  # the levels are now the whole numbers from 1 - top to top
        ctx.range = None if reach == math.inf else (1 - top - reach, top + reach)
        if ctx.range and ctx.needs_input_grad[0]:
            ctx.save_for_backward(position)
        return position.clamp(1 - top, top).round_().sub_(0.5).mul_(spacing).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        if ctx.range:
            (position,) = ctx.saved_tensors
            # This operator zeroes the gradient outside a range, comparing and masking in one pass.
            masked = torch.ops.aten.hardtanh_backward(gradient.float(), position, *ctx.range)
            gradient = masked.to(gradient.dtype)
        if ctx.block is not None:
            gradient = rotate(gradient, ctx.block.to(gradient.dtype).T)
        return gradient, None, None, None


class _LearnedStep(torch.autograd.Function):
    """Round to 2**bits levels that lie `step` apart and have no zero. `step` gets a gradient too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, step: Tensor, bits: int, count: int) -> Tensor:
        low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        scaled = x.float() / step.float()
        clipped = (scaled - 0.5).clamp(low, high)
        level = clipped.round() + 0.5
        inside = clipped == scaled - 0.5
        ctx.save_for_backward(inside, level - inside * scaled)  # a mask, and the output's derivative by `step`
        ctx.scale = 1 / math.sqrt(count * high)
        return (level * step).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        inside, slope = ctx.saved_tensors
        return gradient * inside, (gradient * slope).sum().view(1) * ctx.scale, None, None


def quantize(x: Tensor, kind: str, bits: int, block: Tensor) -> Tensor:
    """Quantize each row, with any kind but lsq. `half_hadamard_trust` leaves its result in the rotated basis."""
    y: Tensor = _Grid.apply(x, bits, gradient_reach(kind), block if "hadamard" in kind else None)
    return rotate(y, block) if kind == "hadamard_trust" else y


def lsq(x: Tensor, step: Tensor, bits: int, count: int) -> Tensor:
    """Quantize with a learnt step, whose gradient is scaled by `count`, the elements that share it in a whole batch."""
    return _LearnedStep.apply(x, step, bits, count)


def lsq_first_step(x: Tensor, bits: int) -> Tensor:
    """Return the step size that LSQ starts from."""
    return (2 * x.detach().float().abs().mean() / math.sqrt(2 ** (bits - 1) - 1)).view(1)
