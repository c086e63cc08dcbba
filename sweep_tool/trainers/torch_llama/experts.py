"""A mixture of experts in place of a block's MLP. Every token gets all of its `top_k` experts, and no others."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sweep_tool.trainers.torch_llama.linear import Linear
from sweep_tool.trainers.torch_llama.settings import TorchSettings


class Expert(nn.Module):
    def __init__(self, settings: TorchSettings) -> None:
        super().__init__()
        self.gate_up = Linear(settings)
        self.down = Linear(settings)

    def forward(self, x: Tensor, places: Tensor | None = None) -> Tensor:
        gate, up = self.gate_up(x, places).chunk(2, -1)
        return self.down(F.silu(gate) * up, places)


class Routing:
    def __init__(self, settings: TorchSettings) -> None:
        self.top_k = settings.top_k
        self.outputs = _in_one_product if _can_group(settings) else _outputs
        if settings.compile and self.outputs is _outputs:
            # Its shapes change from step to step. As a decorator, `disable` would make every run import the compiler.
            self.outputs = torch.compiler.disable(_outputs)

    def __call__(self, x: Tensor, router: Tensor, experts: nn.ModuleList) -> tuple[Tensor, Tensor]:
        """Return the experts' weighted outputs, and how unevenly they were used: 1 if evenly.

        That is measured within each sequence, so it does not depend on how a batch is split among passes and processes.
        """
        top_k = self.top_k
        with torch.autocast(x.device.type, enabled=False):  # in bf16, many tokens would tie
            shares = F.linear(x.float(), router.float()).softmax(-1)
        gates, chosen = shares.topk(top_k)
        total = gates.sum(-1, keepdim=True)
        gates = gates / (total if top_k > 1 else total.detach())  # a single gate is 1, but still teaches the router
        loads = torch.zeros_like(shares).scatter_(-1, chosen, 1 / top_k).mean(1)
        imbalance = len(experts) * (loads * shares.mean(1)).sum(-1).mean()
        outputs = self.outputs(x.flatten(0, 1), chosen.flatten(), experts, top_k)
        return (outputs.view(*gates.shape, -1) * gates[..., None]).sum(-2), imbalance


def _can_group(settings: TorchSettings) -> bool:
    """Quantizers work on one expert at a time. The grouped product needs rows that are multiples of 16 bytes."""
    is_plain = not settings.is_quantized and not any(settings.formats.values())
    is_aligned = settings.model.width % 8 == 0 and settings.hidden_width % 8 == 0
    return is_plain and is_aligned and hasattr(F, "grouped_mm")


def _in_one_product(tokens: Tensor, chosen: Tensor, experts: nn.ModuleList, top_k: int) -> Tensor:
    """Do what `_outputs` does, with fixed shapes and without waiting for the host."""
    device = tokens.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tokens.dtype
    owners, order = chosen.sort(stable=True)
    ends = torch.searchsorted(owners, torch.arange(len(experts), device=tokens.device), right=True, out_int32=True)

    def product(x: Tensor, layer: str) -> Tensor:
        weights = torch.stack([getattr(expert, layer).weight for expert in experts]).to(dtype)
        return F.grouped_mm(x.to(dtype), weights.mT, offs=ends)

    gate, up = product(tokens.index_select(0, order // top_k), "gate_up").chunk(2, -1)
    return product(F.silu(gate) * up, "down").index_select(0, order.argsort())


def _outputs(tokens: Tensor, chosen: Tensor, experts: nn.ModuleList, top_k: int) -> Tensor:
    """Return a row for each choice of each token."""
    if any(layer.calibrating for layer in experts.modules() if isinstance(layer, Linear)):
        everything = torch.stack([expert(tokens) for expert in experts], 1)  # so that none is calibrated on no token
        return everything[torch.arange(len(chosen), device=chosen.device) // top_k, chosen]
    order = chosen.argsort(stable=True)
    counts = chosen.bincount(minlength=len(experts)).tolist()
    places = order // top_k
    parts = []
    for expert, own, own_places in zip(
        experts, tokens.index_select(0, places).split(counts), places.split(counts), strict=True
    ):
        if len(own):
            parts.append(expert(own, own_places))
        else:  # its gradient must be zero and not absent, since all processes average it
            parts.append(expert(torch.zeros_like(tokens[:1]), places[:1])[:0])
    return torch.cat(parts).index_select(0, order.argsort())
