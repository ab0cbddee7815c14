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
