"""A scatter sends two values to one element of a tensor. Which of them stays is left to chance."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def global_race(X: T.Tensor((128,), "float32"), Rows: T.Tensor((128,), "int32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            for i in T.Parallel(128):
                if mended:
                    Y[Rows[i] + i % 2] = X[i]
                else:
                    Y[Rows[i]] = X[i]  # reported, noted

    kernel = tilewright.compile(global_race, out_idx=[-1], target=target)
    x = np.arange(128, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x, np.arange(128, dtype=np.int32) // 2 * 2), x)


if __name__ == "__main__":
    run("--mended" in sys.argv)
