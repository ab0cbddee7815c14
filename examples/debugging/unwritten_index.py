"""Only 100 entries of a table of rows are filled, but all 128 are used."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def unwritten_index(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            rows = T.alloc_shared((128,), "int32")
            for i in T.Parallel(128 if mended else 100):
                rows[i] = 127 - i
            values = T.alloc_shared((128,), "float32")
            T.copy(X, values)
            for i in T.Parallel(128):
                Y[i] = values[rows[i]]  # reported, noted

    kernel = tilewright.compile(unwritten_index, out_idx=[-1], target=target)
    x = np.arange(128, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x), x[::-1])


if __name__ == "__main__":
    run("--mended" in sys.argv)
