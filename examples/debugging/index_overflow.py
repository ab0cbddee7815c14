"""A position in a long recording passes 2^31, so the test of it in int32 goes wrong."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def index_overflow(hop: T.int32, length: T.int32, Inside: T.Tensor((128,), "bool")):
        with T.Kernel(1, threads=128):
            for frame in T.Parallel(128):
                Inside[frame] = False
                if frame * (T.int64(hop) if mended else hop) < length:  # reported and noted
                    Inside[frame] = True

    kernel = tilewright.compile(index_overflow, out_idx=[-1], target=target)
    np.testing.assert_array_equal(kernel(20_000_000, 2_000_000_000), np.arange(128) < 100)


if __name__ == "__main__":
    run("--mended" in sys.argv)
