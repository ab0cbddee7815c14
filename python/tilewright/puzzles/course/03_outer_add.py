"""Puzzle 3: add every X to every Y.

Grids and parallel loops can have two dimensions: `for i, j in T.Parallel(tile, tile)`.

             Y[0]  Y[1]  Y[2]
           +-----------------+
     X[0]  |                 |
     X[1]  |   X[i] + Y[j]   |      a block needs only `tile` values of each
     X[2]  |                 |
           +-----------------+

Each value is used `tile` times, so load it once. `T.alloc_fragment(shape, dtype)` makes a tile that lives in the
threads' registers. `T.copy(X[start], x)` fills it: a single element as the source means "the tile that starts here".
You may index a fragment with any of the loop's variables, and the compiler sees that each thread has what it needs.

Make Z[i, j] equal to X[i] + Y[j].
"""

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"m": 64, "n": 128}, {"m": 45, "n": 70}, {"m": 1, "n": 33}]
TIMED = {"m": 1024, "n": 1024}
TOLERANCE = 0


def expected(x, y):
    return x[:, None] + y


@tilewright.jit
def outer_add(X, Y, tile: int = 32):
    m, n = T.const("m, n")
    X: T.Tensor((m,), "float32")
    Y: T.Tensor((n,), "float32")
    Z = T.empty((m, n), "float32")
    with T.Kernel(T.ceildiv(m, tile), T.ceildiv(n, tile), threads=128) as (row, column):
        # Answer
        # Hint: Copy a tile of X and a tile of Y into two fragments, then write x[i] + y[j] in a loop over i and j.
        x = T.alloc_fragment((tile,), "float32")
        y = T.alloc_fragment((tile,), "float32")
        T.copy(X[row * tile], x)
        T.copy(Y[column * tile], y)
        for i, j in T.Parallel(tile, tile):
            Z[row * tile + i, column * tile + j] = x[i] + y[j]
    return Z


if __name__ == "__main__":
    check_file(__file__)
