"""Puzzle 4: a backward pass.

The forward pass scaled each column and cut off what was negative: Y[i, j] = max(X[i, j] * W[j], 0). Training needs the
gradient of X, given that of Y. It flows back only where the product was positive:

    forward     X --(* W)--> product --(cut off)--> Y
    backward   dX <--(* W)-- 0 or dY <--(gate)----- dY

A kernel can recompute the product more cheaply than it could read a saved one, since arithmetic is nearly free beside
memory traffic. `T.if_then_else(condition, a, b)` chooses between two values; so does Python's `a if condition else b`.

Make dX[i, j] equal to dY[i, j] * W[j] where X[i, j] * W[j] > 0, and zero elsewhere.
"""

import numpy as np

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"m": 64, "n": 128}, {"m": 19, "n": 75}]
TIMED = {"m": 1024, "n": 1024}
TOLERANCE = 1e-6


def expected(x, w, dy):
    return np.where(x * w > 0, dy * w, 0)


@tilewright.jit
def backward(X, W, dY, rows: int = 16, columns: int = 64):
    m, n = T.const("m, n")
    X: T.Tensor((m, n), "float32")
    W: T.Tensor((n,), "float32")
    dY: T.Tensor((m, n), "float32")
    dX = T.empty((m, n), "float32")
    with T.Kernel(T.ceildiv(m, rows), T.ceildiv(n, columns), threads=128) as (row, column):
        # Answer
        # Hint: Only W is used more than once, so only W is worth a fragment. The rest is one parallel loop.
        w = T.alloc_fragment((columns,), "float32")
        T.copy(W[column * columns], w)
        for i, j in T.Parallel(rows, columns):
            r, c = row * rows + i, column * columns + j
            dX[r, c] = T.if_then_else(X[r, c] * w[j] > 0, dY[r, c] * w[j], 0)
    return dX


if __name__ == "__main__":
    check_file(__file__)
