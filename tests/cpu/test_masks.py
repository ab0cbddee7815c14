"""Vectors whose lanes part ways. Tensors end at a page that cannot be touched, so a lane that strays is fatal."""

import ctypes
import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tl
import tilewright.language as T


def fenced(values):
    """A copy that is followed at once by a forbidden page."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    copy = memory[size - values.nbytes : size].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_branches_and_ragged_loops(dtype):
    n = T.dynamic("n")

    @T.prim_func
    def program(X: T.Tensor((n,), dtype), Order: T.Tensor((n,), "int32"), Out: T.Tensor((4, n), dtype)):
        with T.Kernel(1, threads=32):
            tx = T.get_thread_binding()
            seen = T.alloc_var("int32")
            for i in T.serial(tx, n, 32):
                if X[i] > 0:
                    seen += 1
                    if X[i] > 20:
                        Out[0, i] = X[Order[i]]
                    else:
                        Out[1, n - 1 - i] = X[i + 3]
                elif Order[i] < n:
                    Out[2, i] = X[0] if X[i] < -20 else X[n - 1 - i]
                Out[3, i] = seen

    kernel = tl.compile(program, target="cpu")
    random = np.random.default_rng(0)
    for count in (0, 1, 37, 203):
        x = random.integers(-40, 40, count).astype(dtype)
        order = random.integers(-count - 1, 2 * count + 1, count, dtype="int32")
        expected, seen = np.full((4, count), 99, dtype), [0] * 32
        for i in range(count):
            seen[i % 32] += x[i] > 0
            if x[i] > 20:
                expected[0, i] = x[order[i]] if 0 <= order[i] < count else 0
            elif x[i] > 0:
                expected[1, count - 1 - i] = x[i + 3] if i + 3 < count else 0
            elif order[i] < count:
                expected[2, i] = x[0] if x[i] < -20 else x[count - 1 - i]
            expected[3, i] = seen[i % 32]
        out = fenced(np.full((4, count), 99, dtype))
        kernel(fenced(x), fenced(order), out)
        assert_array_equal(out, expected)


def test_only_the_lanes_that_take_a_branch_update_and_accumulate():
    @T.prim_func
    def program(X: T.Tensor((250,), "int32"), Counts: T.Tensor((9,), "int32"), Out: T.Tensor((250,), "int32")):
        with T.Kernel(1, threads=64):
            total = T.alloc_reducer((1,), "int32", op="sum")
            T.clear(total)
            for i in T.Parallel(256):
                if X[i] % 3 == 1:
                    total[0] += X[i]
                    T.atomic_add(Counts[X[i] % 8], 1)
                    Out[i] = 100_000 // X[i]
                else:
                    Out[i] = X[i] % (X[249 - i] | 1)
            T.finalize_reducer(total)
            Counts[8] = total[0]

    x = np.random.default_rng(0).integers(-1000, 1000, 250, dtype="int32")
    counts, out = np.zeros(9, np.int32), fenced(np.zeros(250, np.int32))
    tl.compile(program, target="cpu")(fenced(x), counts, out)
    taken = x % 3 == 1
    assert_array_equal(counts, [*np.bincount(x[taken] % 8, minlength=8), x[taken].sum()])
    assert_array_equal(out, np.where(taken, 100_000 // np.where(taken, x, 1), x % (x[::-1] | 1)))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_constant_that_fills_only_the_first_lanes(dtype):
    """With AVX-512, g++ 12.2 repeats the start of such a constant if it takes it for one wide integer."""

    @T.prim_func
    def steps(Y: T.Tensor((16, 16), dtype)):
        with T.Kernel(1, threads=16):
            for row in list(range(16)):
                for i in T.Parallel(16):
                    Y[row, i] = T.if_then_else(i < row, 1, 0)

    y = tl.compile(steps, out_idx=-1, target="cpu")()
    assert_array_equal(y, np.tri(16, k=-1))
