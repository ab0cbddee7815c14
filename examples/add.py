"""C = A + B: the smallest tile program."""

import tilewright
import tilewright.language as T


@tilewright.jit(out_idx=[-1])
def add(length, dtype="float32", block=2048, threads=256):
    @T.prim_func
    def add(A: T.Tensor((length,), dtype), B: T.Tensor((length,), dtype), C: T.Tensor((length,), dtype)):
        with T.Kernel(T.ceildiv(length, block), threads=threads) as piece:
            for i in T.Parallel(block):
                C[piece * block + i] = A[piece * block + i] + B[piece * block + i]

    return add
