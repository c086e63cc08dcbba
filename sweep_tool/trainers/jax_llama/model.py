"""The model as a function of its named parameters."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sweep_tool.trainers.jax_llama.formats import rounded, with_rounded_gradient
from sweep_tool.trainers.jax_llama.quantizers import lsq, lsq_first_step, quantize, rotate
from sweep_tool.trainers.llama.noise import Noise
from sweep_tool.trainers.llama.settings import FULL_PRECISION, Settings
from sweep_tool.trainers.llama.weights import NORM_EPSILON, rotary_angles

Params = dict[str, Array]


@dataclass
class Llama:
    settings: Settings
    params: Params
    dtype: Any  # of the matrix products
    calibrating: bool = False  # sets the LSQ steps in `params` on the way
    noise: Noise | None = None

    def _quantized(self, x: Array, layer: str, side: str, bits: int, count: int) -> Array:
        """Quantize one side of a layer's product: "w" for its weight, or "a" for its activations."""
        kind, block = self.settings.quantizer, self.settings.model.hadamard_block
        if format := self.settings.formats[side]:
            return rounded(x, format, is_weight=side == "w")
        if not self.settings.is_quantized:
            return x
        if bits == FULL_PRECISION:  # the half form's rotations cancel only if both sides have one
            return rotate(x, block) if kind == "half_hadamard_trust" else x
        if kind != "lsq":
            return quantize(x, kind, bits, block)
        if self.calibrating:
            self.params[f"{layer}.{side}_step"] = lsq_first_step(x, bits)
        return lsq(x, self.params[f"{layer}.{side}_step"], bits, count)

    def _linear(self, x: Array, layer: str) -> Array:
        settings, weight = self.settings, self.params[f"{layer}.weight"]
        tokens = settings.batch_size * settings.seq_len
        x = self._quantized(x, layer, "a", settings.activation_bits, count=tokens * x.shape[-1])
        weight = self._quantized(weight, layer, "w", settings.weight_bits, count=weight.size)
        y = x.astype(self.dtype) @ weight.astype(self.dtype).T
        if format := settings.formats["g"]:
            noise = (self.noise.by_token, self.noise.by_channel[layer]) if self.noise else None
            return with_rounded_gradient(format, y, noise)
        return y

    def _norm(self, x: Array, name: str) -> Array:
        return x * jax.lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + NORM_EPSILON) * self.params[name]

    def _rotary(self, x: Array) -> Array:
        angles = rotary_angles(self.settings)[:, None]
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        first, second = x[..., ::2], x[..., 1::2]
        return jnp.stack([first * cos - second * sin, first * sin + second * cos], -1).reshape(x.shape).astype(x.dtype)

    def _block(self, x: Array, name: str) -> Array:
        fused = self._linear(self._norm(x, f"{name}.attn_norm"), f"{name}.qkv")
        query, key, value = jnp.moveaxis(fused.reshape(*x.shape[:2], 3, self.settings.model.n_heads, -1), 2, 0)
        attended = jax.nn.dot_product_attention(self._rotary(query), self._rotary(key), value, is_causal=True)
        x = x + self._linear(attended.reshape(x.shape), f"{name}.proj")
        gate, up = jnp.split(self._linear(self._norm(x, f"{name}.mlp_norm"), f"{name}.gate_up"), 2, -1)
        return x + self._linear(jax.nn.silu(gate) * up, f"{name}.down")

    def __call__(self, windows: Array) -> tuple[Array, Array]:
        """Return the objective to minimise, and each sequence's cross-entropy."""
        x = self.params["embed"][windows[:, :-1]]
        for layer in range(self.settings.model.n_layers):
            x = self._block(x, f"blocks.{layer}")
        head = self.params.get("head", self.params["embed"])  # with tied embeddings there is no head
        logits = (self._norm(x, "norm").astype(self.dtype) @ head.astype(self.dtype).T).astype(jnp.float32)
        normaliser = jax.nn.logsumexp(logits, -1)
        losses = normaliser - jnp.take_along_axis(logits, windows[:, 1:, None], -1)[..., 0]
        return losses.mean() + self.settings.z_loss * jnp.mean(normaliser**2), losses.mean(1)
