"""The model as a function of its named parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sweep_tool.trainers.jax_llama.experts import Groups, grouped, route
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
    attention: Literal["cudnn"] | None = None
    calibrating: bool = False  # sets the LSQ steps in `params` on the way
    noise: Noise | None = None
    shards: int = 1  # among which the batch is split

    def _quantized(self, x: Array, side: str, count: int, step: Callable[[Array], Array]) -> Array:
        """Quantize one side of a layer's product: "w" for its weight, or "a" for its activations."""
        settings = self.settings
        kind, block = settings.quantizer, settings.model.hadamard_block
        bits = settings.weight_bits if side == "w" else settings.activation_bits
        if format := settings.formats[side]:
            return rounded(x, format, is_weight=side == "w")
        if not settings.is_quantized:
            return x
        if bits == FULL_PRECISION:  # the half form's rotations cancel only if both sides have one
            return rotate(x, block) if kind == "half_hadamard_trust" else x
        return lsq(x, step(x), bits, count) if kind == "lsq" else quantize(x, kind, bits, block)

    def _step(self, layer: str, side: str, x: Array) -> Array:
        if self.calibrating:
            bits = self.settings.weight_bits if side == "w" else self.settings.activation_bits
            self.params[f"{layer}.{side}_step"] = lsq_first_step(x, bits)
        return self.params[f"{layer}.{side}_step"]

    def _weight(self, layer: str) -> Array:
        weight = self.params[f"{layer}.weight"]
        return self._quantized(weight, "w", weight.size, partial(self._step, layer, "w")).astype(self.dtype)

    def _input(self, x: Array, step: Callable[[Array], Array]) -> Array:
        count = self.settings.batch_size * self.settings.seq_len * x.shape[-1]
        return self._quantized(x, "a", count, step).astype(self.dtype)

    def _linear(self, x: Array, layer: str) -> Array:
        y = self._input(x, partial(self._step, layer, "a")) @ self._weight(layer).T
        if format := self.settings.formats["g"]:
            noise = (self.noise.by_token, self.noise.by_channel[layer]) if self.noise else None
            return with_rounded_gradient(format, y, noise)
        return y

    def _grouped_linear(self, x: Array, layers: list[str], groups: Groups, by_token: Array | None) -> Array:
        """Multiply each group of tokens by its own expert's layer."""

        def by_group(of_layer: Callable[[str], Array]) -> Array:
            return jnp.stack(list(map(of_layer, layers)))[groups.experts]

        x = self._input(x, lambda _: by_group(lambda layer: self.params[f"{layer}.a_step"])[:, None])
        y = jnp.einsum("gti,goi->gto", x, by_group(self._weight))
        if format := self.settings.formats["g"]:
            noise = None
            if self.noise and by_token is not None:
                noise = groups.gather(by_token), by_group(self.noise.by_channel.__getitem__)[:, None]
            return with_rounded_gradient(format, y, noise)
        return y

    def _mlp(self, x: Array, name: str) -> Array:
        gate, up = jnp.split(self._linear(x, f"{name}.gate_up"), 2, -1)
        return self._linear(jax.nn.silu(gate) * up, f"{name}.down")

    def _routed(self, experts: list[str], tokens: Array, chosen: Array, by_token: Array | None) -> Array:
        """Return a row for each choice of each token."""
        groups = grouped(chosen, len(experts))
        fused = self._grouped_linear(groups.gather(tokens), [f"{each}.gate_up" for each in experts], groups, by_token)
        gate, up = jnp.split(fused, 2, -1)
        outputs = self._grouped_linear(jax.nn.silu(gate) * up, [f"{each}.down" for each in experts], groups, by_token)
        return outputs.reshape(-1, tokens.shape[-1])[groups.places]

    def _experts(self, x: Array, name: str) -> tuple[Array, Array]:
        gates, chosen, imbalance = route(x, self.params[f"{name}.router"], self.settings.top_k)
        experts = [f"{name}.experts.{number}" for number in range(self.settings.experts)]
        if self.calibrating:  # on every token, so that none is calibrated on no token
            everything = jnp.stack([self._mlp(x, expert) for expert in experts], -2)
            outputs = jnp.take_along_axis(everything, chosen[..., None], -2)
        else:
            shards = math.gcd(self.shards, len(x))  # each device groups its own tokens, so none is sent anywhere
            by_token = self.noise.by_token.reshape(shards, -1) if self.noise else None
            tokens = x.reshape(shards, -1, x.shape[-1])
            outputs = jax.vmap(partial(self._routed, experts))(tokens, chosen.reshape(*tokens.shape[:2], -1), by_token)
            outputs = outputs.reshape(*gates.shape, -1)
        return (outputs * gates[..., None]).sum(-2), imbalance

    def _norm(self, x: Array, name: str) -> Array:
        return x * jax.lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + NORM_EPSILON) * self.params[name]

    def _rotary(self, x: Array) -> Array:
        angles = rotary_angles(self.settings)[:, None]
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        first, second = x[..., ::2], x[..., 1::2]
        return jnp.stack([first * cos - second * sin, first * sin + second * cos], -1).reshape(x.shape).astype(x.dtype)

    def _block(self, x: Array, name: str) -> tuple[Array, Array | float]:
        """Also return how unevenly its experts were used."""
        fused = self._linear(self._norm(x, f"{name}.attn_norm"), f"{name}.qkv")
        query, key, value = jnp.moveaxis(fused.reshape(*x.shape[:2], 3, self.settings.model.n_heads, -1), 2, 0)
        query, key = self._rotary(query), self._rotary(key)
        attended = jax.nn.dot_product_attention(query, key, value, is_causal=True, implementation=self.attention)
        x = x + self._linear(attended.reshape(x.shape), f"{name}.proj")
        normed = self._norm(x, f"{name}.mlp_norm")
        mixed, imbalance = self._experts(normed, name) if self.settings.has_experts else (self._mlp(normed, name), 0.0)
        return x + mixed, imbalance

    def __call__(self, windows: Array) -> tuple[Array, Array]:
        """Return the objective to minimise, and each sequence's cross-entropy."""
        x = self.params["embed"][windows[:, :-1]]
        penalty: Array | float = 0.0
        for layer in range(self.settings.model.n_layers):
            x, imbalance = self._block(x, f"blocks.{layer}")
            penalty += self.settings.balance_loss * imbalance / self.settings.model.n_layers
        head = self.params.get("head", self.params["embed"])  # with tied embeddings there is no head
        logits = (self._norm(x, "norm").astype(self.dtype) @ head.astype(self.dtype).T).astype(jnp.float32)
        normaliser = jax.nn.logsumexp(logits, -1)
        losses = normaliser - jnp.take_along_axis(logits, windows[:, 1:, None], -1)[..., 0]
        return losses.mean() + penalty + self.settings.z_loss * jnp.mean(normaliser**2), losses.mean(1)
