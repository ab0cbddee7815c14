"""Threads with nothing to do skip a barrier that the others wait at."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def divergent_barrier(X: T.Tensor((128,), "float32"), length: T.int32, Y: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            tx = T.get_thread_binding()
            tile = T.alloc_shared((128,), "float32")
            if mended and tx >= length:
                T.thread_return()  # barriers do not wait for a thread that has returned
            if tx < length:
                tile[tx] = X[tx]
                T.sync_threads()  # reported
                Y[tx] = tile[length - 1 - tx]

    kernel = tilewright.compile(
        divergent_barrier,
        out_idx=[-1],
        target=target,
        pass_configs={tilewright.PassConfigKey.TL_DISABLE_THREAD_STORAGE_SYNC: True},
    )
    x = np.arange(128, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x, 100)[:100], x[99::-1])


if __name__ == "__main__":
    run("--mended" in sys.argv)
