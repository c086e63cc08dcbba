"""Pre-norm blocks with RMSNorm, rotary attention and SwiGLU, and no biases."""

import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import Tensor, nn

from sweep_tool.trainers.llama import weights
from sweep_tool.trainers.torch_llama.experts import Expert, Routing
from sweep_tool.trainers.torch_llama.linear import Linear
from sweep_tool.trainers.torch_llama.settings import TorchSettings


def _norm(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain.to(x.dtype), weights.NORM_EPSILON)


def _rotary(x: Tensor, turns: Tensor) -> Tensor:
    """Rotate adjacent pairs. `turns` holds each angle's cosine and sine."""
    pairs = x.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # the compiler fuses the real form, and has no complex numbers
        (first, second), (cos, sin) = pairs.unbind(-1), turns.unbind(-1)
        turned = torch.stack([first * cos - second * sin, first * sin + second * cos], -1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(turns))
    return turned.flatten(-2).to(x.dtype)


class Block(nn.Module):
    attn_norm: Tensor
    mlp_norm: Tensor
    router: Tensor

    def __init__(self, settings: TorchSettings) -> None:
        super().__init__()
        self.n_heads = settings.model.n_heads
        self.qkv = Linear(settings)
        self.proj = Linear(settings)
        self.routing = Routing(settings)
        self.experts = nn.ModuleList(Expert(settings) for _ in range(settings.experts) if settings.has_experts)
        if not self.experts:
            self.gate_up = Linear(settings)
            self.down = Linear(settings)

    def forward(self, x: Tensor, turns: Tensor) -> tuple[Tensor, Tensor | None]:
        """Also return how unevenly its experts were used, if it has any."""
        fused = self.qkv(_norm(x, self.attn_norm))
        query, key, value = fused.unflatten(-1, (3, self.n_heads, -1)).unbind(2)  # (batch, position, head, channel)
        query, key, value = (part.transpose(1, 2) for part in (_rotary(query, turns), _rotary(key, turns), value))
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.proj(attended.transpose(1, 2).flatten(2))
        if self.experts:
            mixed, imbalance = self.routing(_norm(x, self.mlp_norm), self.router, self.experts)
            return x + mixed, imbalance
        gate, up = self.gate_up(_norm(x, self.mlp_norm)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up), None


class Llama(nn.Module):
    """The model. Its parameters come from `weights`, so that they match the JAX trainer's in name and value."""

    embed: Tensor
    norm: Tensor
    turns: Tensor

    def __init__(self, settings: TorchSettings, device: torch.device) -> None:
        super().__init__()
        self.recompute = settings.activation_checkpointing
        self.z_loss = settings.z_loss
        self.balance_loss = settings.balance_loss
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.model.n_layers))
        for name, weight in weights.describe(settings).items():
            owner, _, attribute = name.rpartition(".")
            value = torch.from_numpy(weights.initial(settings.seed, name, weight)).to(device)
            parameter = nn.Parameter(value, requires_grad=weight.is_trained)
            self.get_submodule(owner).register_parameter(attribute, parameter)
        angles = torch.from_numpy(weights.rotary_angles(settings))[:, None]
        self.register_buffer("turns", torch.stack([angles.cos(), angles.sin()], -1).float(), persistent=False)
        self.to(device)
        self.linear_layers = {name: each for name, each in self.named_modules() if isinstance(each, Linear)}

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the objective to minimise, and each sequence's cross-entropy."""
        x = F.embedding(windows[:, :-1], self.embed)
        imbalances = []
        for block in self.blocks:
            if self.recompute and torch.is_grad_enabled():
                x, imbalance = torch.utils.checkpoint.checkpoint(block, x, self.turns, use_reentrant=False)
            else:
                x, imbalance = block(x, self.turns)
            if imbalance is not None:
                imbalances.append(imbalance)
        objective, losses = self.loss(x, windows[:, 1:])
        if imbalances:
            objective = objective + self.balance_loss * torch.stack(imbalances).mean()
        return objective, losses

    def loss(self, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        head = getattr(self, "head", self.embed)  # with tied embeddings there is no head
        logits = F.linear(_norm(x, self.norm), head).float()
        losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none").view(targets.shape)
        objective = losses.mean()
        if self.z_loss:  # keeps the softmax's normaliser near 1 (PaLM, section 5)
            objective = objective + self.z_loss * logits.logsumexp(-1).square().mean()
        return objective, losses.detach().mean(1)
