"""One step of decoding with multi-head latent attention (MLA), in which all heads share one cache of keys.

A key has a latent part, which is also its value, and a short part that carries its position.
"""

import math

import numpy as np

import tilewright
import tilewright.language as T


@tilewright.jit(out_idx=[-1], pass_configs={tilewright.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def latent_attention(
    batch, heads, keys, latent=512, rotary=64, dtype="float16", block_h=64, block_n=64, stages=2, threads=256
):
    width = latent + rotary
    scale = math.log2(math.e) / math.sqrt(width)

    @T.prim_func
    def latent_attention(
        Q: T.Tensor((batch, heads, width), dtype),
        Cache: T.Tensor((batch, keys, width), dtype),
        Out: T.Tensor((batch, heads, latent), dtype),
    ):
        with T.Kernel(T.ceildiv(heads, block_h), batch, threads=threads) as (block, item):
            q = T.alloc_shared((block_h, width), dtype)
            cache = T.alloc_shared((block_n, width), dtype)
            weights = T.alloc_shared((block_h, block_n), dtype)
            scores = T.alloc_fragment((block_h, block_n), "float32")
            out = T.alloc_fragment((block_h, latent), "float32")
            top = T.alloc_fragment((block_h,), "float32")
            old_top = T.alloc_fragment((block_h,), "float32")
            shrink = T.alloc_fragment((block_h,), "float32")
            sums = T.alloc_fragment((block_h, block_n), "float32")  # by column, so that warps meet only at the end
            total = T.alloc_fragment((block_h,), "float32")

            T.copy(Q[item, block * block_h, 0], q)
            T.clear(out)
            T.clear(sums)
            T.fill(top, -T.infinity("float32"))
            for step in T.Pipelined(T.ceildiv(keys, block_n), num_stages=stages):
                T.copy(Cache[item, step * block_n, 0], cache)
                for i, j in T.Parallel(block_h, block_n):
                    scores[i, j] = T.if_then_else(step * block_n + j < keys, 0, -T.infinity("float32"))
                T.gemm(q, cache, scores, transpose_B=True)

                T.copy(top, old_top)
                T.reduce_max(scores, top, dim=1, clear=False)
                for i in T.Parallel(block_h):
                    shrink[i] = T.exp2((old_top[i] - top[i]) * scale)
                for i, j in T.Parallel(block_h, block_n):
                    scores[i, j] = T.exp2(scores[i, j] * scale - top[i] * scale)
                    sums[i, j] = sums[i, j] * shrink[i] + scores[i, j]
                T.copy(scores, weights)
                for i, j in T.Parallel(block_h, latent):
                    out[i, j] *= shrink[i]
                T.gemm(weights, cache[:, :latent], out)

            T.reduce_sum(sums, total, dim=1)
            for i, j in T.Parallel(block_h, latent):
                Out[item, block * block_h + i, j] = out[i, j] / total[i]

    return latent_attention


def reference(q, cache, latent):
    """In NumPy."""
    q, cache = q.astype("float32"), cache.astype("float32")
    scores = q @ cache.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights @ cache[..., :latent] / weights.sum(-1, keepdims=True)
