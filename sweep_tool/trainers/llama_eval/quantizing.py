"""Quantizing a trained model's weights in place, by rounding to the nearest or by GPTQ (Frantar et al. 2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep_tool.trainers.llama.formats import Format
from sweep_tool.trainers.llama.rounding import Scales, in_groups, scales_of, with_scales
from sweep_tool.trainers.torch_llama.formats import ARRAYS, rounded
from sweep_tool.trainers.torch_llama.linear import Linear
from sweep_tool.trainers.torch_llama.model import Block, Llama

_DAMPING = 0.01  # of the Hessian's mean diagonal, as in the paper
_LAZY_COLUMNS = 128  # whose errors reach the columns after them in one product


@torch.no_grad()
def round_to_nearest(model: Llama, format: Format) -> None:
    for layer in model.linear_layers.values():
        layer.weight.copy_(rounded(layer.weight, format, is_weight=True))


@torch.no_grad()
def gptq(model: Llama, format: Format, batches: list[Tensor]) -> None:
    """Quantize one layer after another, each for the inputs that it gets from the layers quantized before it."""
    inputs = [F.embedding(batch[:, :-1], model.embed) for batch in batches]
    for block in model.blocks:
        assert isinstance(block, Block)
        for layer in (each for each in block.modules() if isinstance(each, Linear)):
            layer.weight.copy_(gptq_matrix(layer.weight, _hessian(layer, block, inputs, model.turns), format))
        inputs = [block(x, model.turns)[0] for x in inputs]


def _hessian(layer: Linear, block: Block, inputs: list[Tensor], turns: Tensor) -> Tensor:
    """Sum the outer products of a layer's inputs."""
    size = layer.weight.shape[1]
    total = torch.zeros(size, size, dtype=torch.float64, device=layer.weight.device)

    def add(_: object, arguments: tuple[Tensor, ...]) -> None:
        rows = arguments[0].reshape(-1, size)
        total.add_(rows.T @ rows)

    with layer.register_forward_pre_hook(add):
        for x in inputs:
            block(x, turns)
    return total


def gptq_matrix(weight: Tensor, hessian: Tensor, format: Format) -> Tensor:
    """Round one column at a time, and move those that are left so as to make up for its error.

    Columns go in the order of their inputs' size. The scales are those of the original weight, so groups stay whole.
    """
    groups = in_groups(weight, format, ARRAYS)
    scales = scales_of(groups, format, ARRAYS, is_weight=True)
    order = hessian.diagonal().argsort(descending=True, stable=True)
    group_of = (order // groups.shape[-1]).tolist()
    factor = _inverse_factor(hessian[order][:, order]).float()
    columns = weight[:, order].clone()
    for start in range(0, len(order), _LAZY_COLUMNS):
        end = min(start + _LAZY_COLUMNS, len(order))
        errors = torch.empty_like(columns[:, start:end])
        for at in range(start, end):
            its_scales = Scales(*(part if part is None else part[:, group_of[at], 0] for part in scales))
            stored = with_scales(columns[:, at], its_scales, format.element, ARRAYS)
            errors[:, at - start] = (columns[:, at] - stored) / factor[at, at]
            columns[:, at] = stored
            columns[:, at + 1 : end] -= torch.outer(errors[:, at - start], factor[at, at + 1 : end])
        columns[:, end:] -= errors @ factor[start:end, end:]
    return columns[:, order.argsort()]


def _inverse_factor(hessian: Tensor) -> Tensor:
    """Return the upper Cholesky factor of the damped Hessian's inverse."""
    damping = _DAMPING * hessian.diagonal().mean().clip(min=1e-12)
    damped = hessian + damping * torch.eye(len(hessian), dtype=hessian.dtype, device=hessian.device)
    return torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(damped)), upper=True)
