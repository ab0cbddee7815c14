"""Puzzle 5: sum each row.

`total[i] += x[i, j]` inside `T.Parallel` would be a race: many threads would update one element at once. A reduction
does it properly: `T.reduce_sum(x, total, dim=1)` sums a fragment's rows into another fragment. With `clear=False` it
adds to what `total` holds.

A row may be longer than a tile, so walk along it with `for step in T.serial(count)`, an ordinary loop:

    step       0        1        2
           +--------+--------+-----...+
    rows   |  tile  |  tile  | tile 0 |  -->  total
           +--------+--------+-----...+

A new fragment holds garbage, and `T.clear` zeroes it. Past the edge a copy brings zeros, which suits a sum.

Make S[i] equal to the sum of X[i, :].
"""

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"m": 16, "n": 256}, {"m": 11, "n": 300}, {"m": 3, "n": 5}]
TIMED = {"m": 1024, "n": 1024}
TOLERANCE = 1e-4


def expected(x):
    return x.sum(1, dtype="float64")


@tilewright.jit
def row_sum(X, rows: int = 8, columns: int = 128):
    m, n = T.const("m, n")
    X: T.Tensor((m, n), "float32")
    S = T.empty((m,), "float32")
    with T.Kernel(T.ceildiv(m, rows), threads=128) as block:
        # Answer
        # Hint: Clear `total` once. In each of T.ceildiv(n, columns) steps, copy a tile and reduce with clear=False.
        x = T.alloc_fragment((rows, columns), "float32")
        total = T.alloc_fragment((rows,), "float32")
        T.clear(total)
        for step in T.serial(T.ceildiv(n, columns)):
            T.copy(X[block * rows, step * columns], x)
            T.reduce_sum(x, total, dim=1, clear=False)
        T.copy(total, S[block * rows])
    return S


if __name__ == "__main__":
    check_file(__file__)
