"""Narrow numbers: a cast to FP8 with a scale for each group, and a product with four-bit weights."""

import numpy as np

import tilewright
import tilewright.language as T

FP8_MAX = 448.0


@tilewright.jit(out_idx=[-2, -1], pass_configs={tilewright.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def cast_to_fp8(tokens, width, dtype="bfloat16", group=128, block=32, threads=128):
    """Scales each `group` values of a token so that the largest is the largest in FP8."""
    assert width % group == 0
    groups = tokens * width // group

    @T.prim_func
    def cast_to_fp8(
        X: T.Tensor((tokens, width), dtype),
        Y: T.Tensor((tokens, width), "float8_e4m3fn"),
        Scales: T.Tensor((tokens, width // group), "float32"),
    ):
        with T.Kernel(T.ceildiv(groups, block), threads=threads) as piece:
            x = T.alloc_fragment((block, group), "float32")
            scale = T.alloc_fragment((block,), "float32")

            T.copy(T.reshape(X, (groups, group))[piece * block, 0], x)
            T.reduce_absmax(x, scale, dim=1)
            for i in T.Parallel(block):
                scale[i] = T.max(scale[i], 1e-4) / FP8_MAX
            for i, j in T.Parallel(block, group):
                x[i, j] *= 1 / scale[i]
            T.copy(x, T.reshape(Y, (groups, group))[piece * block, 0])
            T.copy(scale, T.reshape(Scales, (groups,))[piece * block])

    return cast_to_fp8


def pack(weights):
    """Packs whole numbers in [-8, 8), N x K, eight to a word, in the order that `dequantizing_gemm` reads them."""
    n, k = weights.shape
    codes = (weights + 8).astype("uint32").reshape(n, k // 128, 4, 4, 4, 2)  # word, nibble, lane, half
    shifts = 4 * np.arange(4, dtype="uint32")[:, None, None] + 16 * np.arange(2, dtype="uint32")
    return np.bitwise_or.reduce(codes << shifts, axis=(3, 5)).swapaxes(-1, -2).reshape(n, k // 8).view("int32")


@tilewright.jit(out_idx=[-1])
def dequantizing_gemm(m, n, k, block_n=64, block_k=512, stages=4, threads=128):
    """C = A @ (W * Scales).T for a few rows of float16 A, with W packed by `pack`.

    The weights are the product's left operand, so that they go from shared memory to the tensor cores through
    registers. The packing gives each thread whole words.
    """
    assert k % 128 == 0 and block_k % 128 == 0
    block_m = max(tilewright.next_power_of_2(m), 8)

    @T.prim_func
    def dequantizing_gemm(
        A: T.Tensor((m, k), "float16"),
        W: T.Tensor((n, k // 8), "int32"),
        Scales: T.Tensor((n,), "float32"),
        C: T.Tensor((m, n), "float16"),
    ):
        with T.Kernel(T.ceildiv(n, block_n), threads=threads) as block:
            a = T.alloc_shared((block_m, block_k), "float16")
            packed = T.alloc_shared((block_n, block_k // 8), "int32")
            w = T.alloc_fragment((block_n, block_k), "float16")
            total = T.alloc_fragment((block_n, block_m), "float32")

            T.clear(total)
            for step in T.Pipelined(T.ceildiv(k, block_k), num_stages=stages):
                T.copy(A[0, step * block_k], a)
                T.copy(W[block * block_n, step * (block_k // 8)], packed)
                for i, j in T.Parallel(block_n, block_k):
                    word = packed[i, j // 128 * 16 + j // 2 % 4 * 4 + j // 32 % 4]
                    # Under this exponent, a float16's low bits count from 1024 in ones.
                    pair = (word >> (j // 8 % 4 * 4)) & 0x000F000F | 0x64006400
                    w[i, j] = T.reinterpret(T.uint16(pair >> (j % 2 * 16)), "float16") - T.float16(1032)
                T.gemm(w, a, total, transpose_B=True)
            for i, j in T.Parallel(block_n, block_m):
                C[j, block * block_n + i] = total[i, j] * Scales[block * block_n + i]

    return dequantizing_gemm
