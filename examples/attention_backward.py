"""The gradients of attention. The scores are computed again, from the log-sum-exp that the forward pass kept."""

import math

import numpy as np

import tilewright
import tilewright.language as T

LOG2E = math.log2(math.e)


@tilewright.jit(out_idx=[-3, -2, -1], pass_configs={tilewright.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def attention_backward(batch, heads, length, width, dtype="float16", block_m=64, block_n=128, stages=2, threads=256):
    """Each block keeps `block_n` keys, and walks over the queries. All blocks of a head add to one float32 dQ."""
    shape = (batch, heads, length, width)
    scale = 1 / math.sqrt(width)
    Tensor, PerQuery = T.Tensor(shape, dtype), T.Tensor(shape[:-1], "float32")

    @T.prim_func
    def attention_backward(
        Q: Tensor, K: Tensor, V: Tensor, Out: Tensor, dOut: Tensor, Lse: PerQuery, dQ: Tensor, dK: Tensor, dV: Tensor
    ):
        Delta = T.alloc_global(shape[:-1], "float32")
        Sums = T.alloc_global(shape, "float32")

        with T.Kernel(T.ceildiv(length, 32), heads, batch) as (block, head, item):
            terms = T.alloc_fragment((32, width), "float32")
            totals = T.alloc_fragment((32,), "float32")
            for i, j in T.Parallel(32, width):
                at = (item, head, block * 32 + i, j)
                terms[i, j] = T.float32(Out[at]) * dOut[at]
                Sums[at] = 0
            T.reduce_sum(terms, totals, dim=1)
            T.copy(totals, Delta[item, head, block * 32])

        with T.Kernel(T.ceildiv(length, block_n), heads, batch, threads=threads) as (block, head, item):
            k = T.alloc_shared((block_n, width), dtype)
            v = T.alloc_shared((block_n, width), dtype)
            q = T.alloc_shared((block_m, width), dtype)
            d_out = T.alloc_shared((block_m, width), dtype)
            lse = T.alloc_shared((block_m,), "float32")
            delta = T.alloc_shared((block_m,), "float32")
            # All that has a score's shape is transposed: a row for each key.
            weights = T.alloc_fragment((block_n, block_m), "float32")
            d_weights = T.alloc_fragment((block_n, block_m), "float32")
            narrow_weights = T.alloc_fragment((block_n, block_m), dtype)
            d_scores = T.alloc_shared((block_n, block_m), dtype)
            d_q = T.alloc_fragment((block_m, width), "float32")
            d_k = T.alloc_fragment((block_n, width), "float32")
            d_v = T.alloc_fragment((block_n, width), "float32")

            T.copy(K[item, head, block * block_n, 0], k)
            T.copy(V[item, head, block * block_n, 0], v)
            T.clear(d_k)
            T.clear(d_v)
            for step in T.Pipelined(T.ceildiv(length, block_m), num_stages=stages):
                first = step * block_m
                T.copy(Q[item, head, first, 0], q)
                T.copy(Lse[item, head, first], lse)
                T.copy(dOut[item, head, first, 0], d_out)
                T.copy(Delta[item, head, first], delta)
                T.gemm(k, q, weights, transpose_B=True, clear_accum=True)
                T.gemm(v, d_out, d_weights, transpose_B=True, clear_accum=True)
                for i, j in T.Parallel(block_n, block_m):
                    weight = T.exp2(weights[i, j] * (scale * LOG2E) - lse[j] * LOG2E)
                    weights[i, j] = T.if_then_else(block * block_n + i < length, weight, 0)
                T.copy(weights, narrow_weights)
                for i, j in T.Parallel(block_n, block_m):
                    d_weights[i, j] = weights[i, j] * (d_weights[i, j] - delta[j])
                T.copy(d_weights, d_scores)
                T.gemm(narrow_weights, d_out, d_v)
                T.gemm(d_scores, k, d_q, transpose_A=True, clear_accum=True)
                T.gemm(d_scores, q, d_k)
                T.atomic_add(Sums[item, head, first, 0], d_q)
            for i, j in T.Parallel(block_n, width):
                dK[item, head, block * block_n + i, j] = d_k[i, j] * scale
            T.copy(d_v, dV[item, head, block * block_n, 0])

        with T.Kernel(T.ceildiv(length, 32), heads, batch) as (block, head, item):
            for i, j in T.Parallel(32, width):
                dQ[item, head, block * 32 + i, j] = Sums[item, head, block * 32 + i, j] * scale

    return attention_backward


def reference(q, k, v, d_out):
    """The output and the log-sum-exp that the forward pass gives, and then dQ, dK and dV. In NumPy."""
    q, k, v, d_out = (x.astype("float32") for x in (q, k, v, d_out))
    scale = 1 / math.sqrt(q.shape[-1])
    scores = q @ k.swapaxes(-1, -2) * scale
    lse = np.logaddexp.reduce(scores, axis=-1)
    weights = np.exp(scores - lse[..., None])
    out = weights @ v
    d_scores = weights * (d_out @ v.swapaxes(-1, -2) - (out * d_out).sum(-1, keepdims=True)) * scale
    return out, lse, d_scores @ k, d_scores.swapaxes(-1, -2) @ q, weights.swapaxes(-1, -2) @ d_out
