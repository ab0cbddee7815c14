"""An offset into a table of floats is added to an address without being turned into bytes."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def run(mended, target="sim"):
    @T.prim_func
    def misaligned_address(Table: T.Tensor((1,), "int64"), Y: T.Tensor((127,), "float32")):
        with T.Kernel(1, threads=128):
            rest = T.make_tensor(Table[0] + (4 if mended else 1), (127,), "float32")
            for i in T.Parallel(127):
                Y[i] = rest[i]  # reported

    kernel = tilewright.compile(misaligned_address, out_idx=[-1], target=target)
    x = np.arange(128, dtype=np.float32)
    np.testing.assert_array_equal(kernel(np.array([x.ctypes.data])), x[1:])


if __name__ == "__main__":
    run("--mended" in sys.argv)
