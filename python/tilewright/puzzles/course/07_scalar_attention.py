"""Puzzle 7: attention, with one number for each query, key and value.

Out[i] is the mean of V, weighted by softmax(Q[i] * K). There may be too many keys for one tile, so the maximum is not
known until the end. The trick of FlashAttention is to use the maximum so far, and to repair the sums when it grows:

    new_top  = max(top, the tile's largest score)
    shrink   = exp(top - new_top)                           what was summed so far is too large by this
    total    = total    * shrink + sum(exp(score - new_top))
    weighted = weighted * shrink + sum(exp(score - new_top) * value)

After the last tile, Out = weighted / total. Start `top` at minus infinity with `T.fill`, and mask the keys past the end
as in the last puzzle.
"""

import numpy as np

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"m": 32, "n": 128}, {"m": 21, "n": 150}, {"m": 2, "n": 1}]
SPREADS = [1, 8]  # of the inputs; the second overflows a bare exp
TIMED = {"m": 1024, "n": 1024}
TOLERANCE = 1e-4


def expected(q, k, v):
    scores = np.outer(q, k)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights @ v / weights.sum(1)


@tilewright.jit
def scalar_attention(Q, K, V, queries: int = 16, keys: int = 64):
    m, n = T.const("m, n")
    Q: T.Tensor((m,), "float32")
    K: T.Tensor((n,), "float32")
    V: T.Tensor((n,), "float32")
    Out = T.empty((m,), "float32")
    with T.Kernel(T.ceildiv(m, queries), threads=128) as block:
        # Answer
        # Hint: Keep top, total and weighted as fragments of one value for each query, and a copy of the old top.
        # Hint: Shrink the two sums first; then reduce into them with clear=False.
        x = T.alloc_fragment((queries, keys), "float32")
        top = T.alloc_fragment((queries,), "float32")
        old_top = T.alloc_fragment((queries,), "float32")
        total = T.alloc_fragment((queries,), "float32")
        weighted = T.alloc_fragment((queries,), "float32")
        T.fill(top, -T.infinity("float32"))
        T.clear(total)
        T.clear(weighted)
        for step in T.serial(T.ceildiv(n, keys)):
            for i, j in T.Parallel(queries, keys):
                key = step * keys + j
                x[i, j] = T.if_then_else(key < n, Q[block * queries + i] * K[key], -T.infinity("float32"))
            T.copy(top, old_top)
            T.reduce_max(x, top, dim=1, clear=False)
            for i in T.Parallel(queries):
                shrink = T.exp(old_top[i] - top[i])
                total[i] *= shrink
                weighted[i] *= shrink
            for i, j in T.Parallel(queries, keys):
                x[i, j] = T.exp(x[i, j] - top[i])
            T.reduce_sum(x, total, dim=1, clear=False)
            for i, j in T.Parallel(queries, keys):
                x[i, j] *= V[step * keys + j]
            T.reduce_sum(x, weighted, dim=1, clear=False)
        for i in T.Parallel(queries):
            Out[block * queries + i] = weighted[i] / total[i]
    return Out


if __name__ == "__main__":
    check_file(__file__)
