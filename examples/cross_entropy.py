"""The cross entropy of each row of logits, log(sum(exp(row))) - row[label], reading every logit once."""

import math

import numpy as np

import tilewright
import tilewright.language as T

LOG2E = math.log2(math.e)


@tilewright.jit(out_idx=[-1], pass_configs={tilewright.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def cross_entropy(rows, classes, dtype="bfloat16", lanes=2048, depth=4, threads=256):
    """A block reads its row `depth` x `lanes` logits at a time. Each lane keeps a maximum and a sum of its own, so
    threads need not meet until the row is done."""

    @T.prim_func
    def cross_entropy(
        Logits: T.Tensor((rows, classes), dtype), Labels: T.Tensor((rows,), "int64"), Loss: T.Tensor((rows,), "float32")
    ):
        with T.Kernel(rows, threads=threads) as row:
            x = T.alloc_fragment((depth, lanes), "float32")
            top = T.alloc_fragment((lanes,), "float32")
            old_top = T.alloc_fragment((lanes,), "float32")
            tile_sum = T.alloc_fragment((lanes,), "float32")
            total = T.alloc_fragment((lanes,), "float32")
            row_top = T.alloc_fragment((1,), "float32")
            row_total = T.alloc_fragment((1,), "float32")

            T.fill(top, T.min_value("float32"))  # finite, since infinity minus infinity is NaN
            T.clear(total)
            for step in T.serial(T.ceildiv(classes, depth * lanes)):
                for i, j in T.Parallel(depth, lanes):
                    at = (step * depth + i) * lanes + j
                    x[i, j] = T.if_then_else(at < classes, Logits[row, at], -T.infinity("float32"))
                T.copy(top, old_top)
                T.reduce_max(x, top, dim=0, clear=False)
                # Subtract before scaling: the other order loses everything when logits are huge.
                for i, j in T.Parallel(depth, lanes):
                    x[i, j] = T.exp2((x[i, j] - top[j]) * LOG2E)
                T.reduce_sum(x, tile_sum, dim=0)
                for j in T.Parallel(lanes):
                    total[j] = total[j] * T.exp2((old_top[j] - top[j]) * LOG2E) + tile_sum[j]

            T.reduce_max(top, row_top, dim=0)
            for j in T.Parallel(lanes):
                total[j] *= T.exp2((top[j] - row_top[0]) * LOG2E)
            T.reduce_sum(total, row_total, dim=0)
            for i in T.Parallel(1):
                Loss[row] = T.log(row_total[i]) - (Logits[row, Labels[row]] - row_top[i])

    return cross_entropy


def reference(logits, labels):
    """In NumPy."""
    x = logits.astype("float32")
    x -= x.max(1, keepdims=True)
    return np.log(np.exp(x).sum(1)) - x[np.arange(len(x)), labels]
