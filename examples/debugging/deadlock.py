"""An mbarrier counts the whole block, but only the producer's threads arrive at it."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def deadlock(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=256):
            tile = T.alloc_shared((128,), "float32")
            ready = T.alloc_barrier(128 if mended else 256)
            with T.ws(0):
                T.copy(X, tile)
                T.mbarrier_arrive(ready[0])
            with T.ws(1):
                T.mbarrier_wait_parity(ready[0], 0)  # reported
                T.copy(tile, Y)

    kernel = tilewright.compile(deadlock, out_idx=[-1], target=target)
    x = np.arange(128, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x), x)


if __name__ == "__main__":
    run("--mended" in sys.argv)
