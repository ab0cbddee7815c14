"""Blocks add into an output that the call allocates. Such an output starts unwritten, not at zero."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def uncleared_output(X: T.Tensor((4, 128), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(4, threads=128) as block:
            for i in T.Parallel(128):
                T.atomic_add(Y[i], X[block, i])  # reported, noted

    kernel = tilewright.compile(uncleared_output, out_idx=[] if mended else [-1], target=target)
    x, y = np.ones((4, 128), np.float32), np.zeros(128, np.float32)
    if mended:
        kernel(x, y)
    else:
        y = kernel(x)
    np.testing.assert_array_equal(y, 4)


if __name__ == "__main__":
    run("--mended" in sys.argv)
