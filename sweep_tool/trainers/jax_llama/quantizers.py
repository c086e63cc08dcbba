"""The quantizers of the PyTorch trainer, with their gradients written through stop_gradient."""

import math

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from sweep_tool.trainers.llama.quantization import ALPHA, EPSILON, gradient_reach, hadamard


def rotate(x: Array, block: int) -> Array:
    """Multiply by a block-diagonal Hadamard matrix, one block at a time."""
    return (x.reshape(-1, block) @ jnp.asarray(hadamard(block), x.dtype)).reshape(x.shape)


def _with_slope(value: Array, x: Array, slope: Array | float) -> Array:
    """Return `value` exactly, with `slope` as its derivative by x."""
    return stop_gradient(value) + stop_gradient(slope) * (x - stop_gradient(x))


def quantize(x: Array, kind: str, bits: int, block: int) -> Array:
    """Quantize each row, with any kind but lsq. `half_hadamard_trust` leaves its result in the rotated basis."""
    z = (rotate(x, block) if "hadamard" in kind else x).astype(jnp.float32)
    top = 2 ** (bits - 1)
    clip = ALPHA[bits] * jnp.sqrt(jnp.mean(stop_gradient(z) ** 2, -1, keepdims=True)) + EPSILON
    spacing = clip * (2 / (2 * top - 1))
    position = stop_gradient(z) / spacing + 0.5  # the levels are the whole numbers from 1 - top to top
    reach = gradient_reach(kind)
    passes = (position > 1 - top - reach) & (position < top + reach)
    y = _with_slope((jnp.round(jnp.clip(position, 1 - top, top)) - 0.5) * spacing, z, passes).astype(x.dtype)
    return rotate(y, block) if kind == "hadamard_trust" else y


def lsq(x: Array, step: Array, bits: int, count: int) -> Array:
    """Quantize with a learnt step, whose gradient is scaled by `count`, the elements that share it in a whole batch."""
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    z = x.astype(jnp.float32)
    scaled = stop_gradient(z / step)
    level = jnp.round(jnp.clip(scaled - 0.5, low, high)) + 0.5
    inside = (scaled - 0.5 >= low) & (scaled - 0.5 <= high)
    by_step = _with_slope(jnp.zeros(()), step, (level - inside * scaled) / math.sqrt(count * high))
    return (_with_slope(level * step, z, inside) + by_step).astype(x.dtype)


def lsq_first_step(x: Array, bits: int) -> Array:
    """Return the step size that LSQ starts from."""
    return (2 * jnp.abs(x.astype(jnp.float32)).mean() / math.sqrt(2 ** (bits - 1) - 1)).reshape(1)
