"""The number formats, against ml_dtypes and torchao."""

import ml_dtypes
import numpy as np
import pytest
import torch

from sweep_tool.trainers.llama import formats
from sweep_tool.trainers.llama.formats import format_named
from sweep_tool.trainers.llama.rounding import spread_noise, to_element, to_format
from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.llama.weights import bits_per_weight
from sweep_tool.trainers.torch_llama.formats import ARRAYS, rounded, with_rounded_gradient

NAMES = [name for name in formats.FormatName.__args__ if name != "none"]


def sample(rows=96, columns=256):
    """Rows of very different sizes, with outliers."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(rows, columns, generator=generator) ** 3
    return x * 10 ** (6 * torch.rand(rows, 1, generator=generator) - 4)


def ours(x, name, group_size=None):
    return rounded(x, format_named(name, group_size), is_weight=True)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        (formats.E4M3, ml_dtypes.float8_e4m3fn),
        (formats.E5M2, ml_dtypes.float8_e5m2),
        (formats.E2M1, ml_dtypes.float4_e2m1fn),
    ],
)
def test_elements_are_those_of_ml_dtypes(element, dtype):
    with np.errstate(invalid="ignore"):
        x = np.arange(1 << 16, dtype=np.uint16).view(ml_dtypes.bfloat16).astype(np.float32)  # with every tie
        x = x[np.isfinite(x)]
    x = np.concatenate([x, np.nextafter(x, np.float32(0)), np.nextafter(x, np.float32(np.inf))])
    expected = x.clip(-element.largest, element.largest).astype(dtype).astype(np.float32)
    assert to_element(torch.from_numpy(x), element, ARRAYS).numpy().tobytes() == expected.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("group", [32, 256])
def test_absmax_formats_are_torchaos(group):
    from torchao.quantization import quant_primitives as theirs

    x, block = sample(), (1, group)
    for bits in range(2, 9):
        top = 2 ** (bits - 1) - 1
        scale, zero = theirs.choose_qparams_affine(x, theirs.MappingType.SYMMETRIC, block, torch.int8, -top, top, 1e-30)
        levels = theirs.quantize_affine(x, block, scale, zero, torch.int8, -top, top)
        expected = theirs.dequantize_affine(levels, block, scale, zero, torch.int8, -top, top)
        assert torch.equal(ours(x, f"int{bits}", group), expected)
    for name, dtype in {"fp8_e4m3": torch.float8_e4m3fn, "fp8_e5m2": torch.float8_e5m2}.items():
        scale = theirs._choose_scale_float8(x, list(block), dtype)
        expected = theirs._dequantize_affine_float8(theirs._quantize_affine_float8(x, scale, dtype), scale)
        assert torch.equal(ours(x, name, group), expected)
    groups = x.reshape(-1, group).numpy()
    scale = abs(groups).max(1, keepdims=True) / np.float32(6)
    expected = (groups / scale).astype(ml_dtypes.float4_e2m1fn).astype(np.float32) * scale
    assert np.array_equal(ours(x, "fp4_e2m1", group).reshape(-1, group), expected)


@pytest.mark.slow
def test_block_formats_are_torchaos():
    from torchao.prototype.mx_formats.mx_tensor import MXTensor
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

    x = sample()
    for name, dtype in {"mxfp8": torch.float8_e4m3fn, "mxfp4": torch.float4_e2m1fn_x2}.items():
        assert torch.equal(ours(x, name), MXTensor.to_mx(x, dtype, 32).dequantize(torch.float32))
    expected = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max()))
    assert torch.equal(ours(x, "nvfp4"), expected.dequantize(torch.float32))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_jax_rounds_to_the_same_values(name):
    import jax.numpy as jnp

    from sweep_tool.trainers.jax_llama.formats import rounded as in_jax

    x = sample(columns=80)
    found = in_jax(jnp.asarray(x.numpy()), format_named(name), is_weight=True)
    np.testing.assert_allclose(found, ours(x, name), rtol=3e-7, atol=0)  # XLA may multiply where torch divides


@pytest.mark.parametrize("name", NAMES)
def test_zeros_short_groups_and_other_tokens_do_no_harm(name):
    x, format = sample(8, 40), format_named(name, 16)
    x[0] = 0
    found = rounded(x, format, is_weight=False)
    assert not found[0].any() and found.isfinite().all()
    assert torch.equal(found[3:5], rounded(x[3:5], format, is_weight=False))
    assert torch.equal(found, rounded(torch.cat([x, torch.zeros(8, 8)], 1), format, is_weight=False)[:, :40])


@pytest.mark.parametrize("name", ["int3", "fp4_e2m1", "fp8_e5m2"])
def test_stochastic_rounding_is_unbiased_where_the_nearest_is_not(name):
    generator = torch.Generator().manual_seed(0)
    row, format = torch.linspace(-1, 1, 32), format_named(name)
    noise = spread_noise(torch.rand(40_000, generator=generator), torch.rand(32, generator=generator), ARRAYS)
    found = to_format(row.expand(40_000, 32), format, ARRAYS, is_weight=False, noise=noise)
    bias_of_nearest = (rounded(row[None], format, is_weight=False) - row).abs().max()
    assert (found.mean(0) - row).abs().max() < bias_of_nearest / 20
    assert max(len(column.unique()) for column in found.T) == 2


def test_each_side_rounds_in_one_direction_only():
    x, gradient, format = sample(4, 32).requires_grad_(), sample(4, 32).flip(0), format_named("int4")
    assert torch.equal(torch.autograd.grad(rounded(x, format, is_weight=True), x, gradient)[0], gradient)
    y = with_rounded_gradient(x, format, None, None)
    assert torch.equal(y, x) and torch.equal(torch.autograd.grad(y, x, gradient)[0], ours(gradient, "int4"))


@pytest.mark.parametrize(
    ("changes", "bits"),
    [
        ({}, 16),
        ({"a_format": "int4"}, 16),
        ({"w_format": "mxfp4"}, 4.25),
        ({"w_format": "mxfp8"}, 8.25),
        ({"w_format": "nvfp4"}, 4.5 + 4 * 32 / 851_968),
        ({"w_format": "int4", "group_size": 128}, 4.25),
        ({"bits": 4}, 4 + 32 * (768 + 256 + 1536 + 256) / 851_968),
    ],
)
def test_a_weights_bits_include_the_scales(changes, bits):
    given = {"model": {"n_layers": 1, "width": 256, "n_heads": 2}, "data": {"kind": "stdlib"}, "steps": 9, "lr": 1}
    assert bits_per_weight(Settings(**given, **changes)) == pytest.approx(bits)
