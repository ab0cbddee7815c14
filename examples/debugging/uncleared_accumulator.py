"""A product adds to a fragment that was never cleared. On a GPU the result depends on what the registers held."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def uncleared_accumulator(
        A: T.Tensor((64, 32), "float16"), B: T.Tensor((32, 64), "float16"), C: T.Tensor((64, 64), "float32")
    ):
        with T.Kernel(1, threads=128):
            a = T.alloc_shared((64, 32), "float16")
            b = T.alloc_shared((32, 64), "float16")
            total = T.alloc_fragment((64, 64), "float32")
            T.copy(A, a)
            T.copy(B, b)
            T.gemm(a, b, total, clear_accum=mended)  # noted
            T.copy(total, C)  # reported

    kernel = tilewright.compile(uncleared_accumulator, out_idx=[-1], target=target)
    np.testing.assert_array_equal(kernel(np.ones((64, 32), np.float16), np.ones((32, 64), np.float16)), 32)


if __name__ == "__main__":
    run("--mended" in sys.argv)
