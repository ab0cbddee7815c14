"""Copies that combine with what their tensor holds. Small integers keep sums exact in any order."""

import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T
from tests.ascend.test_cube import both, exact, matrix

OPERATIONS = {"add": np.sum, "max": np.max, "min": np.min}


def accumulate(dtype):
    @T.prim_func
    def columns(X: T.Tensor((6, 37), dtype), Y: T.Tensor((3, 37), dtype), Last: T.Tensor((2, 37), dtype)):
        with T.Kernel(2) as core:
            x = T.alloc_shared((37,), dtype)
            for step in T.Pipelined(3, num_stages=2):
                T.copy(X[step * 2 + core, :], x)
                for row, operation in enumerate(OPERATIONS):
                    T.set_atomic(operation, dtype)
                    T.copy(x, Y[row, :])
                T.set_atomic_none()
                T.copy(x, Last[core, :])

    return columns


@both
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_cores_accumulate_from_ub(device, dtype):
    x, y, last = matrix((6, 37), dtype), matrix((3, 37), dtype), matrix((2, 37), dtype)
    expected = [fold([start, *exact(x)], axis=0) for start, fold in zip(exact(y), OPERATIONS.values(), strict=True)]
    tilewright.compile(accumulate(dtype), target=device)(x, y, last)
    np.testing.assert_array_equal(exact(y), expected)
    np.testing.assert_array_equal(last, x[4:])


@both
def test_cubes_split_k(device):
    @T.prim_func
    def square(A: T.Tensor((20, 128), "float16"), C: T.Tensor((20, 20), "float32")):
        with T.Kernel(2) as core:
            a, c = T.alloc_l1((32, 32), "float16"), T.alloc_l0c((32, 32), "float32")
            T.set_atomic("add", "float32")
            for step in T.serial(2):
                T.copy(A[0, core * 64 + step * 32], a)
                T.gemm(a, a, c, transpose_B=True, clear_accum=True)
                T.copy(c, C[0, 0])

    a, c = matrix((20, 128), "float16"), np.ones((20, 20), np.float32)
    kernel = tilewright.compile(square, target=device)
    kernel(a, c)
    np.testing.assert_array_equal(c, exact(a) @ exact(a).T + 1)
    assert "asc_sync_pipe(PIPE_FIX)" not in kernel.get_kernel_source()
