"""Pre-norm blocks with RMSNorm, rotary attention and SwiGLU, and no biases."""

import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import Tensor, nn

from sweep_tool.trainers.llama import weights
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

    def forward(self, x: Tensor) -> Tensor:
        activations = self._quantized(x, "a", count=self.tokens * x.shape[-1])
        y = F.linear(activations, self._quantized(self.weight, "w", count=self.weight.numel()))
        if format := self.formats["g"]:
            return with_rounded_gradient(y, format, *self.noise)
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


def _norm(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain, weights.NORM_EPSILON)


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

    def __init__(self, settings: TorchSettings) -> None:
        super().__init__()
        self.n_heads = settings.model.n_heads
        self.qkv = Linear(settings)
        self.proj = Linear(settings)
        self.gate_up = Linear(settings)
        self.down = Linear(settings)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        fused = self.qkv(_norm(x, self.attn_norm))
        query, key, value = fused.unflatten(-1, (3, self.n_heads, -1)).unbind(2)  # (batch, position, head, channel)
        query, key, value = (part.transpose(1, 2) for part in (_rotary(query, turns), _rotary(key, turns), value))
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.proj(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(_norm(x, self.mlp_norm)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Llama(nn.Module):
    """The model. Its parameters come from `weights`, so that they match the JAX trainer's in name and value."""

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
            parameter = nn.Parameter(value, requires_grad=weights.is_trained(settings, name))
            self.get_submodule(owner).register_parameter(attribute, parameter)
        angles = torch.from_numpy(weights.rotary_angles(settings))[:, None]
        self.register_buffer("turns", torch.stack([angles.cos(), angles.sin()], -1).float(), persistent=False)
        self.to(device)
        self.linear_layers = {name: each for name, each in self.named_modules() if isinstance(each, Linear)}

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the objective to minimise, and each sequence's cross-entropy."""
        x = F.embedding(windows[:, :-1], self.embed)
        for block in self.blocks:
            if self.recompute and torch.is_grad_enabled():
                x = torch.utils.checkpoint.checkpoint(block, x, self.turns, use_reentrant=False)
            else:
                x = block(x, self.turns)
        return self.loss(x, windows[:, 1:])

    def loss(self, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        head = getattr(self, "head", self.embed)  # with tied embeddings there is no head
        logits = F.linear(_norm(x, self.norm), head).float()
        losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none").view(targets.shape)
        objective = losses.mean()
        if self.z_loss:  # keeps the softmax's normaliser near 1 (PaLM, section 5)
            objective = objective + self.z_loss * logits.logsumexp(-1).square().mean()
        return objective, losses.detach().mean(1)
