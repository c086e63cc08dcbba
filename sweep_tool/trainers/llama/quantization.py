"""Constants of the QuEST quantizers (Panferov et al. 2025)."""

import math

import numpy as np
from numpy.typing import NDArray

# Where to clip, in units of a row's root mean square, for the least squared error on a Gaussian. These are QuEST's
# values, which are a little off the optimum at 6 bits and above.
ALPHA = {
    1: 0.7978845587,
    2: 1.49353462,
    3: 2.0510683541,
    4: 2.5139305786,
    5: 2.9160938835,
    6: 3.2765972826,
    7: 3.6010497188,
    8: 3.8849386788,
}
EPSILON = 1e-8


def gradient_reach(kind: str) -> float:
    """Return how far beyond the clip value a quantizer lets the gradient pass, in spacings between levels."""
    if kind == "ste":
        return math.inf
    if kind == "clip":
        return 0.0
    return 0.5  # the trust quantizers: as far as the rounding error is no greater than it is inside


def hadamard(size: int) -> NDArray[np.float32]:
    """Build Sylvester's Hadamard matrix, which is its own inverse. As in QuEST, its entries are rounded to bfloat16."""
    signs = np.ones((1, 1), np.float32)
    while len(signs) < size:
        signs = np.block([[signs, signs], [signs, -signs]])
    mantissa, exponent = np.frexp(size**-0.5)
    scale = np.ldexp(np.round(mantissa * 256) / 256, exponent)  # bfloat16 has 8 significant bits
    return signs * np.float32(scale)
