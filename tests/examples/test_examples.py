import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, target, *sizes, **options):
    """The example's kernel for the target, and its reference."""
    module = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    factory = module[name]
    kernel = tilewright.compile(
        factory.get_tir(*sizes, **options), [-1], target=target, pass_configs=factory.pass_configs
    )
    return kernel, module["reference"]


@pytest.mark.parametrize(
    ("m", "n", "k", "transpose_b"), [(128, 256, 256, False), (130, 72, 200, True), (5, 3, 7, False)]
)
def test_gemm(target, m, n, k, transpose_b):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in [(m, k), (n, k) if transpose_b else (k, n)])
    kernel, reference = example("gemm", target, m, n, k, transpose_b=transpose_b)
    assert_array_equal(kernel(a, b), reference(a, b, transpose_b))


@pytest.mark.parametrize(("length", "causal"), [(256, False), (150, False), (150, True)])
def test_attention(target, length, causal):
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, length, 64)).astype(np.float16)
    kernel, reference = example("attention", target, *q.shape, causal=causal, block_n=64)
    assert_allclose(kernel(q, k, v).astype(np.float32), reference(q, k, v, causal), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(("classes", "dtype", "offset"), [(9001, ml_dtypes.bfloat16, 0), (5, np.float32, 1e8)])
def test_cross_entropy(target, classes, dtype, offset):
    logits = (np.random.default_rng(0).standard_normal((3, classes)) * 8 + offset).astype(dtype)
    logits[:, 1] = -np.inf
    labels = np.array([0, 2, classes - 1])
    kernel, reference = example("cross_entropy", target, *logits.shape, dtype=np.dtype(dtype).name)
    assert_allclose(kernel(logits, labels), reference(logits, labels), rtol=1e-5, atol=1e-5)


def test_softmax(target):
    x = np.random.default_rng(0).standard_normal((3, 1000), np.float32) * 8
    kernel, reference = example("softmax", target, *x.shape, block_rows=2)
    assert_allclose(kernel(x), reference(x), rtol=1e-5)


def test_rms_norm(target):
    weight, *rows = np.random.default_rng(0).standard_normal((4, 1000), np.float32)
    x = np.stack(rows)
    kernel, reference = example("rms_norm", target, *x.shape, block_rows=2)
    assert_allclose(kernel(x, weight), reference(x, weight), rtol=1e-5)
