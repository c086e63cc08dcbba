"""Number formats in JAX: rounding on the way forward, or rounding the gradient on the way back."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import bitcast_convert_type, stop_gradient

from sweep_tool.trainers.llama.formats import Format
from sweep_tool.trainers.llama.rounding import EXPONENT_BITS, spread_noise, to_format

LayerNoise = tuple[Array, Array] | None  # by token and by channel


class _Arrays:
    def largest(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.max(axes, keepdims=True)

    def power_of_two(self, x: Array) -> Array:
        return bitcast_convert_type(bitcast_convert_type(x, jnp.int32) & EXPONENT_BITS, jnp.float32)

    def floor(self, x: Array) -> Array:
        return jnp.floor(x)

    def pad(self, x: Array, count: int) -> Array:
        return jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, count)])


ARRAYS = _Arrays()


def rounded(x: Array, format: Format, *, is_weight: bool) -> Array:
    """Round to a format. The gradient passes straight through."""
    value = to_format(stop_gradient(x).astype(jnp.float32), format, ARRAYS, is_weight=is_weight)
    return value.astype(x.dtype) + (x - stop_gradient(x))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def with_rounded_gradient(format: Format, y: Array, noise: LayerNoise) -> Array:
    """Return `y`, whose gradient will be rounded: stochastically if the noise is given, and else to the nearest."""
    return y


def _forward(format: Format, y: Array, noise: LayerNoise) -> tuple[Array, LayerNoise]:
    return y, noise


def _backward(format: Format, noise: LayerNoise, gradient: Array) -> tuple[Array, Any]:
    spread = None if noise is None else spread_noise(*noise, ARRAYS)
    result = to_format(gradient.astype(jnp.float32), format, ARRAYS, is_weight=False, noise=spread)
    return result.astype(gradient.dtype), None


with_rounded_gradient.defvjp(_forward, _backward)
