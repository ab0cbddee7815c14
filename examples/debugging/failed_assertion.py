"""The last block of a ragged row loads zeros past the edge, which the kernel did not expect."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def failed_assertion(X: T.Tensor((100,), "float32"), Y: T.Tensor((100,), "float32")):
        with T.Kernel(2, threads=64) as block:
            for i in T.Parallel(64):
                at = block * 64 + i
                if not mended or at < 100:
                    T.device_assert(X[at] > 0, "the logarithm needs a positive number")  # reported
                    Y[at] = T.log2(X[at])

    kernel = tilewright.compile(failed_assertion, out_idx=[-1], target=target)
    np.testing.assert_array_equal(kernel(np.full(100, 8, np.float32)), 3)


if __name__ == "__main__":
    run("--mended" in sys.argv)
