"""Three programs that memory limits: each reads its input once and writes its output once."""

import math

import tilewright
import tilewright.language as T

FAST_MATH = {tilewright.PassConfigKey.TL_ENABLE_FAST_MATH: True}


@tilewright.jit(out_idx=[-1])
def add(length, dtype="float32", block=2048, threads=256):
    @T.prim_func
    def add(A: T.Tensor((length,), dtype), B: T.Tensor((length,), dtype), C: T.Tensor((length,), dtype)):
        with T.Kernel(T.ceildiv(length, block), threads=threads) as piece:
            for i in T.Parallel(block):
                C[piece * block + i] = A[piece * block + i] + B[piece * block + i]

    return add


@tilewright.jit(out_idx=[-1], pass_configs=FAST_MATH)
def softmax(rows, width, dtype="float32", block_rows=1, threads=256):
    @T.prim_func
    def softmax(X: T.Tensor((rows, width), dtype), Y: T.Tensor((rows, width), dtype)):
        with T.Kernel(T.ceildiv(rows, block_rows), threads=threads) as block:
            x = T.alloc_fragment((block_rows, width), "float32")
            top = T.alloc_fragment((block_rows,), "float32")
            total = T.alloc_fragment((block_rows,), "float32")

            T.copy(X[block * block_rows, 0], x)
            T.reduce_max(x, top, dim=1)
            for i, j in T.Parallel(block_rows, width):
                x[i, j] = T.exp2((x[i, j] - top[i]) * math.log2(math.e))
            T.reduce_sum(x, total, dim=1)
            for i, j in T.Parallel(block_rows, width):
                Y[block * block_rows + i, j] = x[i, j] * (1 / total[i])

    return softmax


@tilewright.jit(out_idx=[-1], pass_configs=FAST_MATH)
def rms_norm(rows, width, dtype="float32", epsilon=1e-6, block_rows=1, threads=256):
    @T.prim_func
    def rms_norm(X: T.Tensor((rows, width), dtype), Gain: T.Tensor((width,), dtype), Y: T.Tensor((rows, width), dtype)):
        with T.Kernel(T.ceildiv(rows, block_rows), threads=threads) as block:
            x = T.alloc_fragment((block_rows, width), "float32")
            squares = T.alloc_reducer((block_rows,), "float32", "sum")

            T.copy(X[block * block_rows, 0], x)
            T.clear(squares)
            for i, j in T.Parallel(block_rows, width):
                squares[i] += x[i, j] * x[i, j]
            T.finalize_reducer(squares)
            for i, j in T.Parallel(block_rows, width):
                Y[block * block_rows + i, j] = x[i, j] * T.rsqrt(squares[i] / width + epsilon) * Gain[j]

    return rms_norm
