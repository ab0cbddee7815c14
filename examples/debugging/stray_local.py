"""Each thread gathers its positive values into an array that is too short when all are positive."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def stray_local(X: T.Tensor((32, 8), "float32"), Last: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            tx = T.get_thread_binding()
            kept = T.alloc_local((8 if mended else 6,), "float32")
            count = T.alloc_var("int32")
            for j in T.serial(8):
                if X[tx, j] > 0:
                    kept[count] = X[tx, j]  # reported
                    count += 1
            Last[tx] = kept[count - 1]

    kernel = tilewright.compile(stray_local, out_idx=[-1], target=target)
    x = np.arange(256, dtype=np.float32).reshape(32, 8)
    np.testing.assert_array_equal(kernel(x), x[:, -1])


if __name__ == "__main__":
    run("--mended" in sys.argv)
