"""C = A @ B. Each block computes one tile of C, while the next tiles of A and B load."""

import tilewright
import tilewright.language as T


@tilewright.jit(out_idx=[-1])
def gemm(m, n, k, dtype="float16", transpose_b=False, block_m=128, block_n=128, block_k=64, stages=3, threads=128):
    """Any size works: a copy reads zeros past the edge of a tensor, and writes nothing there."""
    out_dtype = "bfloat16" if dtype.startswith("float8") else dtype
    b_shape, b_tile_shape = ((n, k), (block_n, block_k)) if transpose_b else ((k, n), (block_k, block_n))

    @T.prim_func
    def gemm(A: T.Tensor((m, k), dtype), B: T.Tensor(b_shape, dtype), C: T.Tensor((m, n), out_dtype)):
        with T.Kernel(T.ceildiv(n, block_n), T.ceildiv(m, block_m), threads=threads) as (column, row):
            a = T.alloc_shared((block_m, block_k), dtype)
            b = T.alloc_shared(b_tile_shape, dtype)
            total = T.alloc_fragment((block_m, block_n), "float32")

            T.clear(total)
            for step in T.Pipelined(T.ceildiv(k, block_k), num_stages=stages):
                T.copy(A[row * block_m, step * block_k], a)
                if transpose_b:
                    T.copy(B[column * block_n, step * block_k], b)
                else:
                    T.copy(B[step * block_k, column * block_n], b)
                T.gemm(a, b, total, transpose_B=transpose_b)
            T.copy(total, C[row * block_m, column * block_n])

    return gemm


def reference(a, b, transpose_b=False):
    """In NumPy."""
    return a.astype("float32") @ (b.T if transpose_b else b).astype("float32")
