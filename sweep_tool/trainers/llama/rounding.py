"""Rounding a float32 array to a number format. It is written once, for the arrays of both frameworks.

Groups lie along the last axis. The order of the operations is torchao's, so that the values agree bit for bit.
"""

import math
from typing import Any, NamedTuple, Protocol

from sweep_tool.trainers.llama.formats import E4M3, Element, Format

Array = Any
EXPONENT_BITS = 0x7F800000  # of a float32
_NEARLY_ONE, _NEARLY_TWO = 1 - 1e-5, 2 - 1e-6  # for rounding up
_TINY = 1e-30  # stands in for the largest magnitude of a group of zeros


class Arrays(Protocol):
    """The operations that torch and JAX spell differently."""

    def largest(self, x: Array, axes: tuple[int, ...]) -> Array:
        """Return the maximum over these axes, which are kept with length 1."""

    def power_of_two(self, x: Array) -> Array:
        """Return the largest power of two that is not above each magnitude."""

    def floor(self, x: Array) -> Array: ...

    def pad(self, x: Array, count: int) -> Array:
        """Add zeros to the end of the last axis."""


class Scales(NamedTuple):
    """One for each group."""

    step: Array  # what an element of 1 stands for
    inverse: Array | None = None  # to multiply by, in the formats that do not divide by `step`


def in_groups(x: Array, format: Format, arrays: Arrays) -> Array:
    """Split the last axis into groups. If the last group is short, it is filled up with zeros."""
    length = x.shape[-1]
    size = min(format.group_size or length, length)
    if length % size:
        x = arrays.pad(x, -length % size)
    return x.reshape(*x.shape[:-1], -1, size)


def scales_of(groups: Array, format: Format, arrays: Arrays, *, is_weight: bool) -> Scales:
    element = format.element
    largest = arrays.largest(abs(groups), (-1,)).clip(min=_TINY)
    if format.scaling == "mx" and not format.may_saturate:
        return Scales(arrays.power_of_two(largest / element.largest * _NEARLY_TWO))
    if format.scaling == "mx":
        return Scales(arrays.power_of_two(largest) / 2.0 ** math.floor(math.log2(element.largest)))
    if format.scaling == "nv":
        # Each token has an outer scale of its own. One for the batch would let a token see later ones, and would
        # make the result depend on how the batch is split.
        outer = arrays.largest(largest, (-3, -2) if is_weight else (-2,)) / (E4M3.largest * element.largest)
        wanted = (largest / element.largest / outer).clip(min=E4M3.smallest_normal)
        inner = to_element(wanted, E4M3, arrays, noise=None if format.may_saturate else _NEARLY_ONE)
        return Scales(outer * inner, 1.0 / outer / inner)
    step = largest / element.largest
    return Scales(step, 1.0 / step if element.mantissa_bits is None else None)


def to_element(x: Array, element: Element, arrays: Arrays, noise: Array | None = None) -> Array:
    """Round to the nearest value, ties to even, or stochastically by `noise` in [0, 1). What is too large saturates."""

    def to_whole(x: Array) -> Array:
        return x.round() if noise is None else arrays.floor(x + noise)

    if element.mantissa_bits is None:
        return to_whole(x).clip(-element.largest, element.largest)
    spacing = arrays.power_of_two(x).clip(min=element.smallest_normal) * 2.0**-element.mantissa_bits
    return (to_whole(x / spacing) * spacing).clip(-element.largest, element.largest)


def with_scales(x: Array, scales: Scales, element: Element, arrays: Arrays, noise: Array | None = None) -> Array:
    scaled = x / scales.step if scales.inverse is None else x * scales.inverse
    return to_element(scaled, element, arrays, noise) * scales.step


def to_format(x: Array, format: Format, arrays: Arrays, *, is_weight: bool, noise: Array | None = None) -> Array:
    """Return the values that `x` has once it is stored in a format."""
    groups = in_groups(x, format, arrays)
    if noise is not None:
        noise = in_groups(noise, format, arrays)
    scales = scales_of(groups, format, arrays, is_weight=is_weight)
    rounded = with_scales(groups, scales, format.element, arrays, noise)
    return rounded.reshape(*x.shape[:-1], -1)[..., : x.shape[-1]]


def spread_noise(by_token: Array, by_channel: Array, arrays: Arrays) -> Array:
    """Give each element of a gradient its random number. `noise.py` explains why a sum will do."""
    total = by_token[..., None] + by_channel
    return total - arrays.floor(total)
