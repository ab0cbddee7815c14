"""Reducers that are filled again between their updates."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright
import tilewright.language as T


@pytest.mark.parametrize(("first", "end"), [(0, 4), (0, 2), (3, 4)])
@pytest.mark.parametrize("singly", [False, True])
def test_a_fill_starts_its_own_elements_over(target, first, end, singly):
    @T.prim_func
    def program(X: T.Tensor((4, 256), "float32"), Y: T.Tensor((4,), "float32")):
        with T.Kernel(1):
            sums = T.alloc_reducer((4,), "float32", "sum")
            T.clear(sums)
            for i, j in T.Parallel(4, 256):
                sums[i] += X[i, j]
            if singly:
                for i in T.serial(first, end):
                    sums[i] = 0
            else:
                T.clear(sums[first:end])
            for i, j in T.Parallel(4, 256):
                sums[i] += X[i, j]
            T.finalize_reducer(sums)
            T.copy(sums, Y)

    x = np.arange(1024, dtype="float32").reshape(4, 256)
    expected = x.sum(axis=1) * [1 if first <= i < end else 2 for i in range(4)]
    assert_array_equal(tilewright.compile(program, out_idx=[1], target=target)(x), expected)
