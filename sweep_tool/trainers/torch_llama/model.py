"""Pre-norm blocks with RMSNorm, rotary attention and SwiGLU, and no biases."""

import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import Tensor, nn

from sweep_tool.trainers.llama import weights
from sweep_tool.trainers.llama.quantization import hadamard
from sweep_tool.trainers.llama.settings import FULL_PRECISION
from sweep_tool.trainers.torch_llama.quantizers import lsq, lsq_first_step, quantize, rotate
from sweep_tool.trainers.torch_llama.settings import TorchSettings


class Linear(nn.Module):
    weight: Tensor
    block: Tensor

    def __init__(self, settings: TorchSettings) -> None:
        super().__init__()
        self.kind = settings.quantizer if settings.is_quantized else None
        self.bits = {"w": settings.weight_bits, "a": settings.activation_bits}
        self.tokens = settings.batch_size * settings.seq_len
        self.calibrating = False
        size = settings.model.hadamard_block if "hadamard" in (self.kind or "") else 1
        self.register_buffer("block", torch.from_numpy(hadamard(size)), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.kind is None:
            return F.linear(x, self.weight)
        activations = self._quantized(x, "a", self.tokens * x.shape[-1])
        return F.linear(activations, self._quantized(self.weight, "w", self.weight.numel()))

    def _quantized(self, x: Tensor, side: str, count: int) -> Tensor:
        assert self.kind
        bits = self.bits[side]
        if bits == FULL_PRECISION:  # the half form's rotations cancel only if both sides have one
            return rotate(x, self.block) if self.kind == "half_hadamard_trust" else x
        if self.kind != "lsq":
            return quantize(x, self.kind, bits, self.block)
        step = getattr(self, f"{side}_step")
        if self.calibrating:
            step.copy_(lsq_first_step(x, bits))
        return lsq(x, step, bits, count)


def _norm(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain, weights.NORM_EPSILON)


def _rotary(x: Tensor, turns: Tensor) -> Tensor:
    """Rotate adjacent pairs. `turns` holds each angle's cosine and sine."""
    pairs = x.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # it fuses the real form, and has no complex numbers
        (first, second), (cos, sin) = pairs.unbind(-1), turns.unbind(-1)
        turned = torch.stack([first * cos - second * sin, first * sin + second * cos], -1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(turns))
    return turned.flatten(-2).to(x.dtype)


class Block(nn.Module):
    attn_norm: Tensor
    mlp_norm: Tensor

    def __init__(self, settings: TorchSettings) -> None:
        super().__init__()
        self.n_heads = settings.model.n_heads
        self.qkv, self.proj, self.gate_up, self.down = (Linear(settings) for _ in weights.LINEAR)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        query, key, value = self.qkv(_norm(x, self.attn_norm)).unflatten(-1, (3, self.n_heads, -1)).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in (_rotary(query, turns), _rotary(key, turns), value))
        x = x + self.proj(F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2))
        gate, up = self.gate_up(_norm(x, self.mlp_norm)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Llama(nn.Module):
    embed: Tensor
    norm: Tensor
    turns: Tensor

    def __init__(self, settings: TorchSettings, device: torch.device) -> None:
        super().__init__()
        self.recompute = settings.activation_checkpointing
        self.z_loss = settings.z_loss
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.model.n_layers))
        for name, shape in weights.shapes(settings).items():
            owner, _, attribute = name.rpartition(".")
            value = torch.from_numpy(weights.initial(settings, name, shape)).to(device)
            self.get_submodule(owner).register_parameter(
                attribute, nn.Parameter(value, weights.is_trained(settings, name))
            )
        angles = torch.from_numpy(weights.rotary_angles(settings))[:, None]
        self.register_buffer("turns", torch.stack([angles.cos(), angles.sin()], -1).float(), persistent=False)
        self.to(device)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """What to minimise, and each sequence's cross-entropy."""
        x = F.embedding(windows[:, :-1], self.embed)
        for block in self.blocks:
            if self.recompute and torch.is_grad_enabled():
                x = torch.utils.checkpoint.checkpoint(block, x, self.turns, use_reentrant=False)
            else:
                x = block(x, self.turns)
        return self.loss(x, windows[:, 1:])

    def loss(self, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits = F.linear(_norm(x, self.norm), getattr(self, "head", self.embed)).float()
        losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none").view(targets.shape)
        objective = losses.mean()
        if self.z_loss:  # keeps the softmax's normaliser near 1 (PaLM, section 5)
            objective = objective + self.z_loss * logits.logsumexp(-1).square().mean()
        return objective, losses.detach().mean(1)
