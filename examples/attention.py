"""softmax(Q K^T / sqrt(d)) V in one pass over the keys, without ever storing the scores (FlashAttention)."""

import math

import numpy as np

import tilewright
import tilewright.language as T


@tilewright.jit(out_idx=[-1], pass_configs={tilewright.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def attention(
    batch, heads, length, width, causal=False, dtype="float16", block_m=128, block_n=128, stages=2, threads=256
):
    """Each block takes `block_m` queries. For each it keeps the largest score so far, and sums scaled to match."""
    shape = (batch, heads, length, width)
    scale = math.log2(math.e) / math.sqrt(width)  # so that exp2 serves for exp

    @T.prim_func
    def attention(
        Q: T.Tensor(shape, dtype), K: T.Tensor(shape, dtype), V: T.Tensor(shape, dtype), Out: T.Tensor(shape, dtype)
    ):
        with T.Kernel(T.ceildiv(length, block_m), heads, batch, threads=threads) as (block, head, item):
            q = T.alloc_shared((block_m, width), dtype)
            k = T.alloc_shared((block_n, width), dtype)
            v = T.alloc_shared((block_n, width), dtype)
            scores = T.alloc_fragment((block_m, block_n), "float32")
            weights = T.alloc_fragment((block_m, block_n), dtype)
            out = T.alloc_fragment((block_m, width), "float32")
            top = T.alloc_fragment((block_m,), "float32")
            old_top = T.alloc_fragment((block_m,), "float32")
            shrink = T.alloc_fragment((block_m,), "float32")
            tile_sum = T.alloc_fragment((block_m,), "float32")
            total = T.alloc_fragment((block_m,), "float32")

            first = block * block_m
            T.copy(Q[item, head, first, 0], q)
            T.clear(out)
            T.clear(total)
            T.fill(top, -T.infinity("float32"))

            keys = T.min(first + block_m, length) if causal else length
            for step in T.Pipelined(T.ceildiv(keys, block_n), num_stages=stages):
                T.copy(K[item, head, step * block_n, 0], k)
                for i, j in T.Parallel(block_m, block_n):
                    key = step * block_n + j
                    visible = key <= first + i if causal else key < length
                    scores[i, j] = T.if_then_else(visible, 0, -T.infinity("float32"))
                T.gemm(q, k, scores, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)

                T.copy(top, old_top)
                T.reduce_max(scores, top, dim=1, clear=False)
                for i, j in T.Parallel(block_m, block_n):
                    scores[i, j] = T.exp2(scores[i, j] * scale - top[i] * scale)
                T.reduce_sum(scores, tile_sum, dim=1)
                for i in T.Parallel(block_m):
                    shrink[i] = T.exp2((old_top[i] - top[i]) * scale)
                    total[i] = total[i] * shrink[i] + tile_sum[i]
                for i, j in T.Parallel(block_m, width):
                    out[i, j] *= shrink[i]

                T.copy(scores, weights)
                T.copy(V[item, head, step * block_n, 0], v)
                T.gemm(weights, v, out, policy=T.GemmWarpPolicy.FullRow)

            for i, j in T.Parallel(block_m, width):
                out[i, j] /= total[i]
            T.copy(out, Out[item, head, first, 0])

    return attention


def reference(q, k, v, causal=False):
    """In NumPy."""
    q, k, v = (x.astype("float32") for x in (q, k, v))
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights @ v / weights.sum(-1, keepdims=True)
