import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright
from examples import (
    add,
    attention,
    attention_backward,
    cross_entropy,
    gemm,
    grouped_gemm,
    latent_attention,
    quantize,
    rms_norm,
    softmax,
)


def build(factory, target, *arguments, **tiles):
    program = factory.get_tir(*arguments, **tiles)
    return tilewright.compile(program, factory.out_idx, target=target, pass_configs=factory.pass_configs)


def normal(*shape, seed=0, dtype="float16"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def test_add(target):
    a, b = normal(2, 2501, dtype="float32")
    assert_array_equal(build(add.add, target, 2501)(a, b), a + b)


@pytest.mark.parametrize(
    ("m", "n", "k", "transpose_b"), [(128, 256, 256, False), (130, 72, 200, True), (5, 3, 7, False)]
)
def test_gemm(target, m, n, k, transpose_b):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in [(m, k), (n, k) if transpose_b else (k, n)])
    kernel = build(gemm.gemm, target, m, n, k, transpose_b=transpose_b)
    assert_array_equal(kernel(a, b), gemm.reference(a, b, transpose_b))


@pytest.mark.parametrize(("length", "causal"), [(256, False), (150, False), (150, True)])
def test_attention(target, length, causal):
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, length, 64)).astype(np.float16)
    kernel = build(attention.attention, target, *q.shape, causal=causal, block_n=64)
    assert_allclose(kernel(q, k, v).astype(np.float32), attention.reference(q, k, v, causal), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(("classes", "dtype", "offset"), [(9001, ml_dtypes.bfloat16, 0), (5, np.float32, 1e8)])
def test_cross_entropy(target, classes, dtype, offset):
    logits = (np.random.default_rng(0).standard_normal((3, classes)) * 8 + offset).astype(dtype)
    logits[:, 1] = -np.inf
    labels = np.array([0, 2, classes - 1])
    kernel = build(cross_entropy.cross_entropy, target, *logits.shape, dtype=np.dtype(dtype).name)
    assert_allclose(kernel(logits, labels), cross_entropy.reference(logits, labels), rtol=1e-5, atol=1e-5)


def test_softmax(target):
    x = np.random.default_rng(0).standard_normal((3, 1000), np.float32) * 8
    kernel = build(softmax.softmax, target, *x.shape, block_rows=2)
    assert_allclose(kernel(x), softmax.reference(x), rtol=1e-5)


def test_rms_norm(target):
    weight, *rows = np.random.default_rng(0).standard_normal((4, 1000), np.float32)
    x = np.stack(rows)
    kernel = build(rms_norm.rms_norm, target, *x.shape, block_rows=2)
    assert_allclose(kernel(x, weight), rms_norm.reference(x, weight), rtol=1e-5)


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
