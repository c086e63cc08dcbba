"""The quantizers of QuEST (Panferov et al. 2025) and LSQ (Esser et al. 2020). Rows are the last axis."""

import math
from typing import Any

import torch
from torch import Tensor

from sweep_tool.trainers.llama.quantization import ALPHA, EPSILON


def rotate(x: Tensor, block: Tensor) -> Tensor:
    """Multiply by a block-diagonal Hadamard matrix, one block at a time."""
    return (x.reshape(-1, len(block)) @ block).view(x.shape)


class _Grid(torch.autograd.Function):
    """Round to 2**bits evenly spaced levels that end at the clip value and have no zero.

    The gradient passes where the input lies within `reach` spacings of that range; None passes all of it.
    With a `block`, the input is rotated first: doing that here lets the rotated copy be reused in place.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, bits: int, reach: float | None, block: Tensor | None) -> Tensor:
        ctx.block = block
        x = x if block is None else rotate(x, block)
        top = 2 ** (bits - 1)
        z = x.float()  # bfloat16 cannot tell 256 levels apart
        clip = torch.linalg.vector_norm(z, dim=-1, keepdim=True) * (ALPHA[bits] / math.sqrt(z.shape[-1])) + EPSILON
        spacing = clip * (2 / (2 * top - 1))
        position = z * spacing.reciprocal() if block is None else z.mul_(spacing.reciprocal())
        position.add_(0.5)  # the levels are now the whole numbers from 1 - top to top
        ctx.range = None if reach is None else (1 - top - reach, top + reach)
        if ctx.range and ctx.needs_input_grad[0]:
            ctx.save_for_backward(position)
        return position.clamp(1 - top, top).round_().sub_(0.5).mul_(spacing).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        if ctx.range:  # compares and masks in one pass
            masked = torch.ops.aten.hardtanh_backward(gradient.float(), ctx.saved_tensors[0], *ctx.range)
            gradient = masked.to(gradient.dtype)
        return gradient if ctx.block is None else rotate(gradient, ctx.block.to(gradient.dtype).T), None, None, None


class _LearnedStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, step: Tensor, bits: int, count: int) -> Tensor:
        low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        scaled = x.float() / step.float()
        clipped = (scaled - 0.5).clamp(low, high)
        level = clipped.round() + 0.5
        inside = clipped == scaled - 0.5
        ctx.save_for_backward(inside, level - inside * scaled)
        ctx.scale = 1 / math.sqrt(count * high)
        return (level * step).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        inside, slope = ctx.saved_tensors
        return gradient * inside, (gradient * slope).sum().view(1) * ctx.scale, None, None


def quantize(x: Tensor, kind: str, bits: int, block: Tensor) -> Tensor:
    """Any kind but lsq. `half_hadamard_trust` leaves its result in the rotated basis."""
    reach = {"ste": None, "clip": 0.0}.get(kind, 0.5)
    y: Tensor = _Grid.apply(x, bits, reach, block if "hadamard" in kind else None)
    return rotate(y, block) if kind == "hadamard_trust" else y


def lsq(x: Tensor, step: Tensor, bits: int, count: int) -> Tensor:
    """`count` scales the step's gradient: the elements that share it, over the whole batch."""
    return _LearnedStep.apply(x, step, bits, count)


def lsq_first_step(x: Tensor, bits: int) -> Tensor:
    return (2 * x.detach().float().abs().mean() / math.sqrt(2 ** (bits - 1) - 1)).view(1)
