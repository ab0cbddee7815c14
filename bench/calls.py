"""What one call of a tiny kernel costs from Python."""

import torch

import tilewright
import tilewright.language as T
from bench import triton_peers
from tilewright.profiler import Report, compare

LENGTH = 2048


@tilewright.jit
def add(A, B, C):
    n = T.const("n")
    A: T.Tensor((n,), "float32")
    B: T.Tensor((n,), "float32")
    C: T.Tensor((n,), "float32")
    with T.Kernel(1, threads=256):
        for i in T.Parallel(n):
            C[i] = A[i] + B[i]


def measure() -> Report:
    a, b, out = (torch.randn(LENGTH, device="cuda") for _ in range(3))
    compiled = add.compile(n=LENGTH)
    launch_triton = triton_peers._add.fn[(1,)]
    candidates = {
        "torch.add(out=)": lambda a, b: (torch.add(a, b, out=out), out)[1],
        "tilewright": lambda a, b: (compiled(a, b, out), out)[1],
        "tilewright, eager @jit": lambda a, b: (add(a, b, out), out)[1],
        "Triton": lambda a, b: (launch_triton(a, b, out, LENGTH), out)[1],
    }
    return compare(
        candidates, [a, b], torch.add, title="one call of a tiny kernel", backend="wall", cache_size=0, rounds=5
    )
