"""Number formats in PyTorch: rounding on the way forward, or rounding the gradient on the way back."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep_tool.trainers.llama.formats import Format
from sweep_tool.trainers.llama.rounding import EXPONENT_BITS, spread_noise, to_format


class _Arrays:
    def largest(self, x: Tensor, axes: tuple[int, ...]) -> Tensor:
        return x.amax(axes, keepdim=True)

    def power_of_two(self, x: Tensor) -> Tensor:
        return (x.view(torch.int32) & EXPONENT_BITS).view(torch.float32)

    def floor(self, x: Tensor) -> Tensor:
        return x.floor()

    def pad(self, x: Tensor, count: int) -> Tensor:
        return F.pad(x, (0, count))


ARRAYS = _Arrays()


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, format: Format, is_weight: bool) -> Tensor:
        return to_format(x.float(), format, ARRAYS, is_weight=is_weight).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient, None, None


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, format: Format, by_token: Tensor | None, by_channel: Tensor | None) -> Tensor:
        ctx.format = format
        ctx.save_for_backward(by_token, by_channel)
        return y.view_as(y)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        by_token, by_channel = ctx.saved_tensors
        noise = None if by_token is None else spread_noise(by_token, by_channel, ARRAYS)
        rounded = to_format(gradient.float(), ctx.format, ARRAYS, is_weight=False, noise=noise)
        return rounded.to(gradient.dtype), None, None, None


def rounded(x: Tensor, format: Format, *, is_weight: bool) -> Tensor:
    """Round to a format. The gradient passes straight through."""
    return _Forward.apply(x, format, is_weight)


def with_rounded_gradient(y: Tensor, format: Format, by_token: Tensor | None, by_channel: Tensor | None) -> Tensor:
    """Return `y`, whose gradient will be rounded: stochastically if the noise is given, and else to the nearest."""
    return _Backward.apply(y, format, by_token, by_channel)
