"""A parallel loop reverses a tile in place. Its iterations run in any order, so some read what others have written."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def shared_race(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((128,), "float32")
            spare = T.alloc_shared((128,), "float32") if mended else tile
            T.copy(X, tile)
            for i in T.Parallel(128):
                spare[i] = tile[127 - i]  # reported, noted
            T.copy(spare, Y)

    kernel = tilewright.compile(shared_race, out_idx=[-1], target=target)
    x = np.arange(128, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x), x[::-1])


if __name__ == "__main__":
    run("--mended" in sys.argv)
