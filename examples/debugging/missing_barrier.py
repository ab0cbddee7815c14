"""With implicit barriers turned off, a loop refills a tile while slower threads still read the last one."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def missing_barrier(X: T.Tensor((4, 128), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            tx = T.get_thread_binding()
            tile = T.alloc_shared((128,), "float32")
            total = T.alloc_var("float32")
            for step in T.serial(4):
                tile[tx] = X[step, tx]  # noted
                T.sync_threads()
                total += tile[127 - tx]  # reported
                if mended:
                    T.sync_threads()
            Y[tx] = total

    kernel = tilewright.compile(
        missing_barrier,
        out_idx=[-1],
        target=target,
        pass_configs={tilewright.PassConfigKey.TL_DISABLE_THREAD_STORAGE_SYNC: True},
    )
    x = np.arange(512, dtype=np.float32).reshape(4, 128)
    np.testing.assert_array_equal(kernel(x), x.sum(0)[::-1])


if __name__ == "__main__":
    run("--mended" in sys.argv)
