"""Programs that the tests of the driver share. Run as a script, this compiles and checks `offset` for each argument."""

import sys

import numpy as np

import tilewright
import tilewright.language as T


def offset(amount):
    n = T.dynamic("n")

    @T.prim_func
    def offset(X: T.Tensor((n,), "int32"), Y: T.Tensor((n,), "int32")):
        with T.Kernel(T.ceildiv(n, 64), threads=32) as b:
            for i in T.Parallel(64):
                Y[b * 64 + i] = X[b * 64 + i] + amount

    return offset


def check_offset(amount, target="cpu"):
    x = np.arange(200, dtype="int32")
    np.testing.assert_array_equal(tilewright.compile(offset(amount), out_idx=-1, target=target)(x), x + amount)


def product(m=256, n=256, k=128):
    @T.prim_func
    def product(A: T.Tensor((m, k), "float16"), B: T.Tensor((k, n), "float16"), C: T.Tensor((m, n), "float32")):
        with T.Kernel(T.ceildiv(n, 128), T.ceildiv(m, 128), threads=128) as (x, y):
            a, b = T.alloc_shared((128, 64), "float16"), T.alloc_shared((64, 128), "float16")
            c = T.alloc_fragment((128, 128), "float32")
            T.clear(c)
            for step in T.Pipelined(T.ceildiv(k, 64), num_stages=3):
                T.copy(A[y * 128, step * 64], a)
                T.copy(B[step * 64, x * 128], b)
                T.gemm(a, b, c)
            T.copy(c, C[y * 128, x * 128])

    return product


def endless_template():
    """NVRTC would have to make 2^50 instances for this."""
    source = """
    template <int Depth, long Path>
    constexpr long leaves = leaves<Depth - 1, 2 * Path> + leaves<Depth - 1, 2 * Path + 1>;
    template <long Path>
    constexpr long leaves<0, Path> = 1;
    __device__ long count() { return leaves<50, 0>; }
    """

    @T.prim_func
    def endless_template(X: T.Tensor((1,), "int64")):
        with T.Kernel(1, threads=1, prelude=source):
            X[0] = T.call_extern("int64", "count")

    return endless_template


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        check_offset(int(argument))
