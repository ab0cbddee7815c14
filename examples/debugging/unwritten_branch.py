"""A flag is set when a value is negative, but is never cleared."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def unwritten_branch(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            found = T.alloc_shared((1,), "int32")
            if mended:
                T.clear(found)
            for i in T.Parallel(128):
                if X[i] < 0:
                    found[0] = 1
            for i in T.Parallel(128):
                if found[0] == 0:  # reported, noted
                    Y[i] = X[i]

    kernel = tilewright.compile(unwritten_branch, out_idx=[-1], target=target)
    x = np.arange(128, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x), x)


if __name__ == "__main__":
    run("--mended" in sys.argv)
