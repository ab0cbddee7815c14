"""Puzzle 6: softmax.

softmax(x)[j] = exp(x[j] - top) / sum(exp(x - top)), where top is the row's maximum. Subtracting it changes nothing, but
keeps `exp` from overflowing. Here a whole row fits in one tile:

    x  --reduce_max--> top --+
    |                        v
    +----------------> exp(x - top) --reduce_sum--> total --> divide

The tile is wider than the row, and this time the zeros past the edge do harm: exp(0 - top) would join the sum. Put
`-T.infinity("float32")` there, which loses every maximum and whose `T.exp` is zero. `T.reduce_max` works as
`T.reduce_sum` does.

Make each row of Y the softmax of that row of X.
"""

import numpy as np

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"m": 8, "n": 128}, {"m": 7, "n": 100}, {"m": 2, "n": 3}]
SPREADS = [1, 100]  # of the inputs; the second overflows a bare exp
TIMED = {"m": 1024, "n": 1000}
TOLERANCE = 1e-5


def expected(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@tilewright.jit
def softmax(X, rows: int = 4):
    m, n = T.const("m, n")
    X: T.Tensor((m, n), "float32")
    Y = T.empty((m, n), "float32")
    width = T.ceildiv(n, 128) * 128
    with T.Kernel(T.ceildiv(m, rows), threads=128) as block:
        # Answer
        # Hint: Load with a parallel loop and T.if_then_else(j < n, ...). Then: reduce_max, exp, reduce_sum, divide.
        x = T.alloc_fragment((rows, width), "float32")
        top = T.alloc_fragment((rows,), "float32")
        total = T.alloc_fragment((rows,), "float32")
        for i, j in T.Parallel(rows, width):
            x[i, j] = T.if_then_else(j < n, X[block * rows + i, j], -T.infinity("float32"))
        T.reduce_max(x, top, dim=1)
        for i, j in T.Parallel(rows, width):
            x[i, j] = T.exp(x[i, j] - top[i])
        T.reduce_sum(x, total, dim=1)
        for i, j in T.Parallel(rows, width):
            Y[block * rows + i, j] = x[i, j] / total[i]
    return Y


if __name__ == "__main__":
    check_file(__file__)
