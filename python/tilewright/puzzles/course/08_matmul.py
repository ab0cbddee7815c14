"""Puzzle 8: multiply matrices.

A block computes one tile of C from a band of A and a band of B, a step at a time:

                       +---+--b--+---+
                       |   |  b  |   |  B
                       +---+--b--+---+
    +-------------+    +---+-----+---+
    | a    a    a |    |   |total|   |  C
    +-------------+    +---+-----+---+
           A

`T.gemm(a, b, total)` adds a @ b to `total`, on tensor cores. `total` is a fragment; keep it in float32, since sums in
float16 soon lose their digits. `a` and `b` belong in shared memory, which all of a block's threads can read:
`T.alloc_shared(shape, dtype)`.

`T.Pipelined(count, num_stages=3)` means the same as `T.serial(count)`, but lets the compiler load later steps' tiles
while this step multiplies.

Make C equal to A @ B.
"""

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"m": 64, "n": 128, "k": 96}, {"m": 70, "n": 50, "k": 45}, {"m": 1, "n": 8, "k": 8}]
TIMED = {"m": 512, "n": 512, "k": 512}
TOLERANCE = 2e-3


def expected(a, b):
    return a.astype("float32") @ b.astype("float32")


@tilewright.jit
def matmul(A, B, tile: int = 64, depth: int = 32):
    m, n, k = T.const("m, n, k")
    A: T.Tensor((m, k), "float16")
    B: T.Tensor((k, n), "float16")
    C = T.empty((m, n), "float16")
    with T.Kernel(T.ceildiv(m, tile), T.ceildiv(n, tile), threads=128) as (row, column):
        # Answer
        # Hint: a is tile x depth and b is depth x tile. Clear total; copy, copy and gemm in each step; copy total out.
        a = T.alloc_shared((tile, depth), "float16")
        b = T.alloc_shared((depth, tile), "float16")
        total = T.alloc_fragment((tile, tile), "float32")
        T.clear(total)
        for step in T.Pipelined(T.ceildiv(k, depth), num_stages=3):
            T.copy(A[row * tile, step * depth], a)
            T.copy(B[step * depth, column * tile], b)
            T.gemm(a, b, total)
        T.copy(total, C[row * tile, column * tile])
    return C


if __name__ == "__main__":
    check_file(__file__)
