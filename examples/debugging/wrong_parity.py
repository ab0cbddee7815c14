"""A wait for parity 1 passes on a fresh mbarrier, so the tile is read while its copy is still in flight."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def wrong_parity(X: T.Tensor((64, 64), "float32"), Y: T.Tensor((64, 64), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((64, 64), "float32")
            loaded = T.alloc_barrier(128)
            T.tma_copy(X, tile, barrier=loaded[0])  # noted
            T.mbarrier_arrive(loaded[0])
            T.mbarrier_wait_parity(loaded[0], 0 if mended else 1)
            for i, j in T.Parallel(64, 64):
                Y[i, j] = tile[j, i]  # reported

    kernel = tilewright.compile(wrong_parity, out_idx=[-1], target=target)
    x = np.arange(4096, dtype=np.float32).reshape(64, 64)
    np.testing.assert_array_equal(kernel(x), x.T)


if __name__ == "__main__":
    run("--mended" in sys.argv)
