"""A label of -1 marks a row to ignore, but it is used as a column. The flat position is still in the tile."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def stray_fragment(
        X: T.Tensor((16, 32), "float32"), Labels: T.Tensor((16,), "int32"), Y: T.Tensor((16,), "float32")
    ):
        with T.Kernel(1, threads=128):
            scores = T.alloc_fragment((16, 32), "float32")
            T.copy(X, scores)
            for i in T.Parallel(16):
                if mended:
                    Y[i] = scores[i, Labels[i]] if Labels[i] >= 0 else 0
                else:
                    Y[i] = scores[i, Labels[i]]  # reported

    kernel = tilewright.compile(stray_fragment, out_idx=[-1], target=target)
    x = np.ones((16, 32), np.float32)
    labels = np.array([3, -1] * 8, np.int32)
    np.testing.assert_array_equal(kernel(x, labels), labels >= 0)


if __name__ == "__main__":
    run("--mended" in sys.argv)
