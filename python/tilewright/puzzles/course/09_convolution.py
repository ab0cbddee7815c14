"""Puzzle 9: a convolution is a matrix product in disguise.

X is a signal with several channels. Each of the filters looks at `taps` neighbouring positions, across all channels:

    Y[p, f] = sum over t and c of X[p + t, c] * W[t, c, f]          X is zero past its end

For one tap t, that is a product of X, moved up by t rows, with the matrix W[t]:

    Y[p : p + tile]  =  X[p + 0 : ...] @ W[0]
                     +  X[p + 1 : ...] @ W[1]
                     +  X[p + 2 : ...] @ W[2]

A tile may start at any row. With three indices, `T.copy(W[t, 0, 0], w)` fills a two-dimensional `w` from the last two
dimensions. All the channels and filters fit in one tile here, though they may not fill it.
"""

import numpy as np

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"n": 128, "taps": 3, "channels": 32, "filters": 32}, {"n": 75, "taps": 5, "channels": 20, "filters": 9}]
TIMED = {"n": 16384, "taps": 5, "channels": 32, "filters": 32}
TOLERANCE = 2e-3


def expected(x, w):
    padded = np.pad(x.astype("float32"), [(0, len(w)), (0, 0)])
    return sum(padded[t : t + len(x)] @ w[t].astype("float32") for t in range(len(w)))


@tilewright.jit
def convolution(X, W, tile: int = 64, width: int = 32):
    n, taps, channels, filters = T.const("n, taps, channels, filters")
    X: T.Tensor((n, channels), "float16")
    W: T.Tensor((taps, channels, filters), "float16")
    Y = T.empty((n, filters), "float16")
    with T.Kernel(T.ceildiv(n, tile), threads=128) as block:
        # Answer
        # Hint: It is the last puzzle with a loop over taps: x is tile x width, and starts at row block * tile + tap.
        x = T.alloc_shared((tile, width), "float16")
        w = T.alloc_shared((width, width), "float16")
        total = T.alloc_fragment((tile, width), "float32")
        T.clear(total)
        for tap in T.Pipelined(taps, num_stages=2):
            T.copy(X[block * tile + tap, 0], x)
            T.copy(W[tap, 0, 0], w)
            T.gemm(x, w, total)
        T.copy(total, Y[block * tile, 0])
    return Y


if __name__ == "__main__":
    check_file(__file__)
