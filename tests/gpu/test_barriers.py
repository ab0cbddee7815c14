"""Barriers under branches and in loops that all threads take together."""

import numpy as np
from numpy.testing import assert_array_equal

import tilewright
import tilewright.language as T

VALUES = np.arange(1, 129, dtype="float32")


def test_a_branch_on_a_reduced_value_holds_barriers(target):
    @T.prim_func
    def program(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1):
            held, total = T.alloc_fragment((128,), "float32"), T.alloc_fragment((1,), "float32")
            tile = T.alloc_shared((128,), "float32")
            T.copy(X, held)
            T.reduce_sum(held, total, dim=0)
            if total[0] > 0:
                tx = T.get_thread_binding()
                tile[tx] = X[tx]
                Y[tx] = tile[127 - tx]

    assert_array_equal(tilewright.compile(program, out_idx=[1], target=target)(VALUES), VALUES[::-1])


def test_a_loop_that_ends_on_a_reduced_value_holds_barriers(target):
    @T.prim_func
    def program(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1):
            held, largest = T.alloc_fragment((128,), "float32"), T.alloc_fragment((1,), "float32")
            T.copy(X, held)
            for _ in T.serial(10):
                T.reduce_max(held, largest, dim=0)
                if largest[0] > 1000:
                    break
                for i in T.Parallel(128):
                    held[i] *= 2
            T.copy(held, Y)

    assert_array_equal(tilewright.compile(program, out_idx=[1], target=target)(VALUES), VALUES * 8)


def test_without_implicit_barriers_a_thread_reads_back_the_columns_that_it_copied(target):
    @tilewright.jit(target=target, pass_configs={"tl.disable_thread_storage_sync": True})
    def column_sums(X: T.Tensor((12, 256), "float32")):
        Y = T.empty(256, "float32")
        with T.Kernel(1, threads=64):
            S, sums = T.alloc_shared((6, 256), "float32"), T.alloc_fragment(256, "float32")
            T.clear(sums)
            for part in T.Pipelined(2, num_stages=2):
                T.copy(X[6 * part, 0], S)
                for i in range(6):
                    for j in T.Parallel(256):
                        sums[j] += S[i, j]
            T.copy(sums, Y)
        return Y

    x = np.arange(12 * 256, dtype=np.float32).reshape(12, 256)
    assert_array_equal(column_sums(x), x.sum(0))


def test_without_implicit_barriers_replicas_still_read_before_the_first_writes(target):
    @tilewright.jit(target=target, pass_configs={"tl.disable_thread_storage_sync": True})
    def add_column_sums(X: T.Tensor((32, 16), "float32"), Y: T.Tensor(16, "float32")):
        with T.Kernel(1, threads=128):
            tile, sums, old = (T.alloc_fragment(shape, "float32") for shape in [(32, 16), 16, 16])
            T.copy(X, tile)
            T.reduce_sum(tile, sums, dim=0)
            T.copy(Y, old)
            for j in T.Parallel(16):
                sums[j] += old[j]
            T.copy(sums, Y)

    x, y = np.arange(512, dtype=np.float32).reshape(32, 16), np.ones(16, np.float32)
    add_column_sums(x, y)
    assert_array_equal(y, x.sum(0) + 1)
