"""Puzzle 1: copy a vector.

A kernel runs as a grid of blocks, all at once and in no fixed order. You write what one block does. It learns which
block it is from `T.Kernel`, and works on its own tile of the data:

    X  |#### tile 0 ####|#### tile 1 ####|## tile 2 ..|      n = 600, tile = 256
              |                |               |
           block 0          block 1         block 2
              v                v               v
    Y  |################|################|##########..|

`T.copy(source, destination)` moves a tile, and the block's threads share the work. Either side may be a slice, such as
`X[a : a + tile]`. The last tile hangs over the end. That is fine: reading past the end of a tensor gives zero, and
writing there does nothing.

Make Y equal to X.
"""

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"n": 1024}, {"n": 600}, {"n": 1}]
TIMED = {"n": 1 << 20}
TOLERANCE = 0


def expected(x):
    return x


@tilewright.jit
def copy(X, tile: int = 256):
    n = T.const("n")  # taken from the argument's shape
    X: T.Tensor((n,), "float32")
    Y = T.empty((n,), "float32")
    with T.Kernel(T.ceildiv(n, tile), threads=128) as block:
        # Answer
        # Hint: This block's tile starts at block * tile. One T.copy between two slices does it.
        start = block * tile
        T.copy(X[start : start + tile], Y[start : start + tile])
    return Y


if __name__ == "__main__":
    check_file(__file__)
