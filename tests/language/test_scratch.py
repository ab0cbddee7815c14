"""Scratch that starts as zeros, and the counters that blocks keep in it."""

import numpy as np
from numpy.testing import assert_array_equal

import tilewright
import tilewright.language as T


def test_zeroed_scratch_starts_afresh_in_each_call(target):
    n = T.dynamic("n")

    @T.prim_func
    def histogram(X: T.Tensor((n,), "int32"), Y: T.Tensor((5,), "int32")):
        Counts = T.alloc_global((5,), "int32", zeroed=True)
        Finished = T.alloc_global((1,), "int32", zeroed=True)
        with T.Kernel(T.ceildiv(n, 32), threads=32) as block:
            earlier = T.alloc_shared((1,), "int32")
            for i in T.Parallel(32):
                if block * 32 + i < n:
                    T.atomic_add(Counts[X[block * 32 + i]], 1)
            T.sync_threads()
            if T.get_thread_binding() == 0:
                earlier[0] = T.atomic_add(Finished[0], 1, memory_order="acq_rel", return_prev=True)
            if earlier[0] == T.ceildiv(n, 32) - 1:
                T.copy(Counts, Y)

    kernel = tilewright.compile(histogram, out_idx=[1], target=target)
    for count in (1, 200, 77):
        values = np.random.default_rng(count).integers(5, size=count, dtype=np.int32)
        assert_array_equal(kernel(values), np.bincount(values, minlength=5))
