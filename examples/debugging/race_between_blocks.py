"""Blocks add their shares of a sum with `+=`, which is a load and a store, not an atomic."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def race_between_blocks(X: T.Tensor((4, 128), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(4, threads=128) as block:
            for i in T.Parallel(128):
                if mended:
                    T.atomic_add(Y[i], X[block, i])
                else:
                    Y[i] += X[block, i]  # reported, noted

    kernel = tilewright.compile(race_between_blocks, target=target)
    x, y = np.ones((4, 128), np.float32), np.zeros(128, np.float32)
    kernel(x, y)
    np.testing.assert_array_equal(y, 4)


if __name__ == "__main__":
    run("--mended" in sys.argv)
