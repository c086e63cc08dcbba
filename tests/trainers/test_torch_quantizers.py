"""The PyTorch quantizers, against vectors from QuEST's own classes."""

import numpy as np
import pytest
import torch
from conftest import outside

from sweep_tool.trainers.llama.quantization import ALPHA, hadamard
from sweep_tool.trainers.torch_llama.quantizers import lsq, lsq_first_step, quantize

CLASSES = {
    "ste": "STEQuantizer",
    "clip": "ClipQuantizer",
    "trust": "TrustQuantizer",
    "half_hadamard_trust": "HalfHadamardTrustQuantizer",
    "hadamard_trust": "HadamardTrustQuantizer",
}


@pytest.fixture(scope="module")
def vectors():
    return np.load(outside("quantizer_vectors.npz"))


def test_constants(vectors):
    published = dict(zip(vectors["alpha_bits"].tolist(), vectors["alpha"].tolist(), strict=True))
    assert pytest.approx({bits: published[bits] for bits in range(1, 9)}, abs=1e-9) == ALPHA
    assert hadamard(128)[0, 0] == vectors["hadamard_entry"]


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("kind", CLASSES)
def test_forwards_and_backwards(vectors, kind, bits):
    x = torch.tensor(vectors["x"], requires_grad=True)
    y = quantize(x, kind, bits, torch.from_numpy(hadamard(128)))
    y.backward(torch.tensor(vectors["g"]))
    np.testing.assert_allclose(y.detach(), vectors[f"{CLASSES[kind]}.b{bits}.y"], atol=2e-5)
    np.testing.assert_allclose(x.grad, vectors[f"{CLASSES[kind]}.b{bits}.dx"], atol=2e-6)


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_lsq(vectors, bits):
    x = torch.tensor(vectors["x"], requires_grad=True)
    step = lsq_first_step(x, bits).requires_grad_()
    y = lsq(x, step, bits, x.numel())
    y.backward(torch.tensor(vectors["g"]))
    for name, found in {"y": y, "dx": x.grad, "step": step, "dstep": step.grad}.items():
        np.testing.assert_allclose(found.detach(), vectors[f"LSQQuantizer.b{bits}.{name}"], atol=2e-5, rtol=1e-5)
