"""The number formats by name: which values an element can take, and how a group of elements shares a scale."""

import math
from dataclasses import dataclass
from typing import Literal

FormatName = Literal[
    "none",
    "int2",
    "int3",
    "int4",
    "int5",
    "int6",
    "int7",
    "int8",
    "fp8_e4m3",
    "fp8_e5m2",
    "fp4_e2m1",
    "mxfp8",
    "mxfp4",
    "nvfp4",
]
SCALE_BITS = 32  # of a scale that no format prescribes


@dataclass(frozen=True)
class Element:
    bits: int
    largest: float
    mantissa_bits: int | None = None  # None for an integer
    smallest_normal: float = 1.0


E4M3 = Element(8, 448.0, mantissa_bits=3, smallest_normal=2.0**-6)
E5M2 = Element(8, 57344.0, mantissa_bits=2, smallest_normal=2.0**-14)
E2M1 = Element(4, 6.0, mantissa_bits=1, smallest_normal=1.0)


@dataclass(frozen=True)
class Format:
    element: Element
    # absmax: a float32 that takes the group's largest magnitude to the element's largest value.
    # mx: a power of two, as in the Open Compute Project's Microscaling Formats 1.0, section 6.3.
    # nv: an E4M3 number, under one float32 for the whole tensor, as in NVIDIA's NVFP4.
    scaling: Literal["absmax", "mx", "nv"] = "absmax"
    group_size: int | None = None  # None for a whole row
    may_saturate: bool = (
        True  # as mx and nv prescribe. Otherwise scales are rounded up, so that the largest value fits.
    )

    def stored_bits(self, rows: int, columns: int) -> int:
        """Count the bits of a matrix, with its scales."""
        groups = rows * math.ceil(columns / (self.group_size or columns))
        scales = groups * (SCALE_BITS if self.scaling == "absmax" else 8)
        return rows * columns * self.element.bits + scales + (SCALE_BITS if self.scaling == "nv" else 0)


_FORMATS = {
    **{f"int{bits}": Format(Element(bits, largest=2.0 ** (bits - 1) - 1)) for bits in range(2, 9)},
    "fp8_e4m3": Format(E4M3),
    "fp8_e5m2": Format(E5M2),
    "fp4_e2m1": Format(E2M1),
    "mxfp8": Format(E4M3, "mx", group_size=32),
    "mxfp4": Format(E2M1, "mx", group_size=32),
    "nvfp4": Format(E2M1, "nv", group_size=16),
}


def format_named(name: str, group_size: int | None = None) -> Format | None:
    """Return a format, with `group_size` in place of its own if that is given. `none` gives None."""
    if name == "none":
        return None
    usual = _FORMATS[name]
    return Format(usual.element, usual.scaling, group_size or usual.group_size)
