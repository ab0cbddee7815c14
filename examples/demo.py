"""Runs three tile programs, on the GPU if there is one. Each is checked against NumPy, and then timed."""

import functools
import sys

import ml_dtypes
import numpy as np

import attention
import cross_entropy
import gemm
from tilewright import env, gpu
from tilewright.profiler import compare

ON_GPU = bool(env.gpus())
rng = np.random.default_rng(0)


def normal(shape, dtype):
    return rng.standard_normal(shape, np.float32).astype(dtype)


def show(title, kernel, inputs, reference, **options):
    on_device = [gpu.DeviceArray.from_numpy(array) for array in inputs] if ON_GPU else inputs
    report = compare({"tilewright": kernel}, on_device, reference, title=title, **options)
    print(report.table(), end="\n\n", flush=True)
    return report.ok


def show_gemm():
    size, tiles = (4096, {"block_n": 256, "threads": 256}) if ON_GPU else (1024, {})
    kernel = gemm.gemm(size, size, size, **tiles)
    inputs = [normal((size, size), np.float16) for _ in range(2)]
    return show(f"float16 GEMM, {size} cubed", kernel, inputs, gemm.reference, flops=2 * size**3)


def show_attention():
    shape = _, heads, length, width = (1, 16, 4096, 128) if ON_GPU else (1, 4, 1024, 64)
    return show(
        f"Causal attention, {heads} heads of {length} x {width}",
        attention.attention(*shape, causal=True, block_n=64),
        [normal(shape, np.float16) for _ in range(3)],
        functools.partial(attention.reference, causal=True),
        flops=2 * heads * length**2 * width,
    )


def show_cross_entropy():
    rows, classes = (2048 if ON_GPU else 128), 129280
    logits, labels = normal((rows, classes), ml_dtypes.bfloat16), rng.integers(classes, size=rows)
    return show(
        f"Cross entropy, {rows} x {classes} bfloat16",
        cross_entropy.cross_entropy(rows, classes),
        [logits, labels],
        cross_entropy.reference,
        nbytes=logits.nbytes,
        rtol=1e-4,
        atol=1e-4,
    )


if __name__ == "__main__":
    if not all([show_gemm(), show_attention(), show_cross_entropy()]):
        sys.exit("A result was wrong.")
