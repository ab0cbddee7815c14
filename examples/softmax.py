"""The softmax of each row. A block holds whole rows, so each element is read once and written once."""

import numpy as np

import tilewright
import tilewright.language as T


@tilewright.jit(out_idx=[-1])
def softmax(rows, columns, dtype="float32", block_rows=1, threads=256):
    @T.prim_func
    def softmax(X: T.Tensor((rows, columns), dtype), Y: T.Tensor((rows, columns), dtype)):
        with T.Kernel(T.ceildiv(rows, block_rows), threads=threads) as block:
            x = T.alloc_fragment((block_rows, columns), "float32")
            top = T.alloc_fragment((block_rows,), "float32")
            total = T.alloc_fragment((block_rows,), "float32")

            T.copy(X[block * block_rows, 0], x)
            T.reduce_max(x, top, dim=1)
            for i, j in T.Parallel(block_rows, columns):
                x[i, j] = T.exp(x[i, j] - top[i])
            T.reduce_sum(x, total, dim=1)
            for i, j in T.Parallel(block_rows, columns):
                x[i, j] *= 1 / total[i]
            T.copy(x, Y[block * block_rows, 0])

    return softmax


def reference(x):
    """In NumPy."""
    x = x.astype("float32")
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)
