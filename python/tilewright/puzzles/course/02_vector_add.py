"""Puzzle 2: add two vectors.

`for i in T.Parallel(tile)` is a loop whose iterations are shared out among the block's threads. Each runs once, in any
order, so none may depend on another. The compiler decides which thread takes which, and gives neighbours to the same
thread so that it can load them together:

    i        0 1 2 3   4 5 6 7   8 9 ...
    thread   0 0 0 0   1 1 1 1   2 2 ...

Inside the loop you read and write single elements, as in `X[k]`, with Python's operators.

Make Z[k] equal to X[k] + Y[k].
"""

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"n": 2048}, {"n": 1001}, {"n": 3}]
TIMED = {"n": 1 << 20}
TOLERANCE = 0


def expected(x, y):
    return x + y


@tilewright.jit
def vector_add(X, Y, tile: int = 512):
    n = T.const("n")
    X: T.Tensor((n,), "float32")
    Y: T.Tensor((n,), "float32")
    Z = T.empty((n,), "float32")
    with T.Kernel(T.ceildiv(n, tile), threads=128) as block:
        # Answer
        # Hint: i counts within the tile; the element of the whole vector is block * tile + i.
        for i in T.Parallel(tile):
            k = block * tile + i
            Z[k] = X[k] + Y[k]
    return Z


if __name__ == "__main__":
    check_file(__file__)
