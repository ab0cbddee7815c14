"""Puzzle 10: multiply by weights of four bits.

Large models keep their weights in four bits, since reading them is what takes the time. One byte of Packed holds two
neighbouring weights of a row, each stored with 8 added:

    bit      7 6 5 4   3 2 1 0
           +---------+---------+
           |  odd j  | even j  |      B[i, j] = ((Packed[i, j // 2] >> 4 * (j % 2)) & 15) - 8
           +---------+---------+

Tensor cores want float16, so unpack each tile on its way into shared memory. The wide B never exists in global memory.
Storing an integer in a float16 tile converts it.

Past the edge a byte reads as zero, which unpacks to -8. Think about why that does no harm.

Make C equal to A @ B.
"""

import numpy as np

import tilewright
import tilewright.language as T
from tilewright.puzzles import check_file

SIZES = [{"m": 64, "k": 64, "pairs": 64}, {"m": 5, "k": 45, "pairs": 37}]
TIMED = {"m": 64, "k": 1024, "pairs": 512}
TOLERANCE = 2e-3


def expected(a, packed):
    b = np.stack([packed & 15, packed >> 4], axis=-1).reshape(len(packed), -1).astype("float32") - 8
    return a.astype("float32") @ b


@tilewright.jit
def quantized_matmul(A, Packed, tile: int = 64, depth: int = 32):
    m, k, pairs = T.const("m, k, pairs")
    A: T.Tensor((m, k), "float16")
    Packed: T.Tensor((k, pairs), "uint8")
    n = 2 * pairs
    C = T.empty((m, n), "float16")
    with T.Kernel(T.ceildiv(m, tile), T.ceildiv(n, tile), threads=128) as (row, column):
        # Answer
        # Hint: Start from puzzle 8. Copy a depth x tile // 2 tile of bytes, and fill b from it in a parallel loop.
        a = T.alloc_shared((tile, depth), "float16")
        packed = T.alloc_shared((depth, tile // 2), "uint8")
        b = T.alloc_shared((depth, tile), "float16")
        total = T.alloc_fragment((tile, tile), "float32")
        T.clear(total)
        for step in T.Pipelined(T.ceildiv(k, depth), num_stages=2):
            T.copy(A[row * tile, step * depth], a)
            T.copy(Packed[step * depth, column * (tile // 2)], packed)
            for i, j in T.Parallel(depth, tile):
                b[i, j] = ((packed[i, j // 2] >> 4 * (j % 2)) & 15) - 8
            T.gemm(a, b, total)
        T.copy(total, C[row * tile, column * tile])
    return C


if __name__ == "__main__":
    check_file(__file__)
