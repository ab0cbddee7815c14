"""Scales each row to a root mean square of one, then each column by its weight."""

import numpy as np

import tilewright
import tilewright.language as T


@tilewright.jit(out_idx=[-1])
def rms_norm(rows, columns, dtype="float32", epsilon=1e-6, block_rows=1, threads=256):
    @T.prim_func
    def rms_norm(
        X: T.Tensor((rows, columns), dtype), Weight: T.Tensor((columns,), dtype), Y: T.Tensor((rows, columns), dtype)
    ):
        with T.Kernel(T.ceildiv(rows, block_rows), threads=threads) as block:
            x = T.alloc_fragment((block_rows, columns), "float32")
            squares = T.alloc_fragment((block_rows, columns), "float32")
            scale = T.alloc_fragment((block_rows,), "float32")

            T.copy(X[block * block_rows, 0], x)
            for i, j in T.Parallel(block_rows, columns):
                squares[i, j] = x[i, j] * x[i, j]
            T.reduce_sum(squares, scale, dim=1)
            for i in T.Parallel(block_rows):
                scale[i] = T.rsqrt(scale[i] / columns + epsilon)
            for i, j in T.Parallel(block_rows, columns):
                Y[block * block_rows + i, j] = x[i, j] * scale[i] * Weight[j]

    return rms_norm


def reference(x, weight, epsilon=1e-6):
    """In NumPy."""
    x = x.astype("float32")
    return x / np.sqrt((x * x).mean(1, keepdims=True) + epsilon) * weight.astype("float32")
