import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import tilewright
from examples import attention_backward, grouped_gemm, latent_attention, quantize, rows


def build(factory, target, *arguments, **tiles):
    program = factory.get_tir(*arguments, **tiles)
    return tilewright.compile(program, factory.out_idx, target=target, pass_configs=factory.pass_configs)


def normal(*shape, seed=0, dtype="float16"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def test_row_programs(target):
    x, gain = normal(5, 300, dtype="float32"), normal(300, seed=1, dtype="float32")
    assert_array_equal(build(rows.add, target, 1500)(x.ravel(), x.ravel()), 2 * x.ravel())
    softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    assert_allclose(build(rows.softmax, target, 5, 300, block_rows=2)(x), softmax, rtol=1e-5)
    normed = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * gain
    assert_allclose(build(rows.rms_norm, target, 5, 300, block_rows=2)(x, gain), normed, rtol=1e-5)


def test_attention_backward(target):
    q, k, v, d_out = (normal(1, 2, 152, 64, seed=seed) for seed in range(4))
    out, lse, *expected = attention_backward.reference(q, k, v, d_out)
    kernel = build(attention_backward.attention_backward, target, 1, 2, 152, 64)
    for got, wanted in zip(kernel(q, k, v, out.astype("float16"), d_out, lse), expected):
        assert_allclose(got, wanted, atol=2e-3)


def test_latent_attention(target):
    q, cache = normal(2, 70, 192), normal(2, 150, 192, seed=1)
    kernel = build(latent_attention.latent_attention, target, 2, 70, 150, latent=128)
    assert_allclose(kernel(q, cache), latent_attention.reference(q, cache, 128), atol=2e-3)


def test_grouped_gemm_with_an_empty_group(target):
    starts = np.int32([0, 70, 70, 134, 141])
    a, b = normal(141, 48).round(), normal(4, 48, 72, seed=1).round()
    kernel = build(grouped_gemm.grouped_gemm, target, 4, 72, 48, block_m=64, block_n=64, block_k=32, threads=128)
    assert_array_equal(kernel(a, b, starts), grouped_gemm.reference(a, b, starts))


def test_cast_to_fp8(target):
    x = normal(21, 256, dtype=ml_dtypes.bfloat16)
    codes, scales = build(quantize.cast_to_fp8, target, 21, 256)(x)
    groups = x.astype("float32").reshape(21, 2, 128)
    assert_allclose(scales, np.abs(groups).max(2) / quantize.FP8_MAX, rtol=1e-6)
    assert_allclose(codes.astype("float32").reshape(21, 2, 128), groups / scales[..., None], rtol=2**-4, atol=2**-10)


def test_dequantizing_gemm(target):
    a, weights = normal(5, 384).round(), np.random.default_rng(1).integers(-8, 8, (80, 384))
    scales = np.float32([0.5, 0.25]).repeat(40)
    kernel = build(quantize.dequantizing_gemm, target, 5, 80, 384, block_k=256)
    assert_array_equal(kernel(a, quantize.pack(weights), scales), a @ weights.T * scales)
