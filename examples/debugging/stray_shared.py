"""A histogram of values from 0 to 1 puts the value 1 in a bin past the last."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def stray_shared(X: T.Tensor((128,), "float32"), Counts: T.Tensor((10,), "int32")):
        with T.Kernel(1, threads=128):
            bins = T.alloc_shared((10,), "int32")
            T.clear(bins)
            for i in T.Parallel(128):
                place = T.cast(X[i] * 10, "int32")
                T.atomic_add(bins[T.min(place, 9) if mended else place], 1)  # reported
            T.copy(bins, Counts)

    kernel = tilewright.compile(stray_shared, out_idx=[-1], target=target)
    x = np.linspace(0, 1, 128, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x), np.histogram(x, 10)[0])


if __name__ == "__main__":
    run("--mended" in sys.argv)
