"""Values of single threads that meet tile operations: in the conditions that steer them, and in their fragments."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
import tilewright.language as T


@pytest.mark.parametrize(
    ("threads", "condition"),
    [
        (32, lambda x, t: T.any_sync(x > 30) != 0),
        (32, lambda x, t: T.warp_reduce_sum(x) > 400),
        (128, lambda x, t: T.syncthreads_or(x > 100) != 0),
        (128, lambda x, t: T.shfl_sync(t // 32, 0) < 2),
    ],
    ids=["vote", "sum", "block's vote", "warp's number"],
)
def test_a_value_that_the_program_made_common_may_steer_tile_operations(target, threads, condition):
    x = np.arange(256, dtype=np.float32)
    assert_array_equal(reversed_if(x, threads, condition, target), x[::-1])


def reversed_if(x, threads, condition, target):
    @T.prim_func
    def program(X: T.Tensor(256, "float32"), Y: T.Tensor(256, "float32")):
        with T.Kernel(1, threads=threads):
            S, t = T.alloc_shared(256, "float32"), T.get_thread_binding()
            if condition(X[t], t):
                T.copy(X, S)
                for i in T.Parallel(256):
                    Y[i] = S[255 - i]

    return tw.compile(program, out_idx=1, target=target)(x)


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_threads_that_do_not_agree_after_all_are_stopped(target):
    with pytest.raises(tw.KernelFault, match="disagree"):
        reversed_if(np.arange(256, dtype=np.float32), 128, lambda x, t: T.shfl_sync(x, 5) > 40, target)


def test_a_warp_claims_tiles_until_none_is_left(target):
    @tw.jit(target=target)
    def program(X: T.Tensor((7, 64), "float32"), Next: T.Tensor(1, "int32")):
        Y = T.empty((7, 64), "float32")
        with T.Kernel(2, threads=32) as block:
            S, row = T.alloc_shared(64, "float32"), T.alloc_var("int32", block)
            while row < 7:
                T.copy(X[row, :], S)
                for i in T.Parallel(64):
                    Y[row, i] = S[63 - i]
                if T.get_lane_idx() == 0:
                    row = T.atomic_add(Next[0], 1, return_prev=True)
                row = T.shfl_sync(row, 0)
        return Y

    x = np.arange(7 * 64, dtype=np.float32).reshape(7, 64)
    assert_array_equal(program(x, np.int32([2])), x[:, ::-1])


def test_a_fragment_in_which_each_thread_keeps_its_own_sum(target):
    @tw.jit(target=target)
    def program(X: T.Tensor(100, "float32"), Start: T.Tensor(2, "float32")):
        Y = T.empty((4, 32), "float32")
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            even, ragged, chosen = (T.alloc_fragment(count, "float32") for count in (1, 2, 1))
            T.clear(even)
            T.copy(Start, ragged)
            T.fill(chosen, 1)
            for i in range(3):
                even[0] += X[3 * t + i]
            for i in range(t, 100, 32):
                ragged[1] += X[i]
            if t == 7:
                chosen[0] += X[t]
            Y[0, t], Y[1, t], Y[2, t] = even[0], ragged[1], chosen[0]
            even[0] = T.warp_reduce_sum(even[0])
            for i in T.Parallel(32):
                Y[3, i] = even[0] + ragged[0]
        return Y

    x = np.arange(100, dtype=np.float32)
    strided = np.pad(x, (0, 28)).reshape(4, 32).sum(0)
    expected = [x[:96].reshape(32, 3).sum(1), strided + 9, np.full(32, 8), np.full(32, x[:96].sum() + 5)]
    assert_array_equal(program(x, np.float32([5, 9])), expected)


def test_such_a_fragment_may_start_from_a_reduction_or_be_set_under_a_guard(target):
    @tw.jit(target=target)
    def program(X: T.Tensor(64, "float32")):
        Y = T.empty((2, 32), "float32")
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            tile, total, best = (T.alloc_fragment(count, "float32") for count in (64, 1, 1))
            T.copy(X, tile)
            T.reduce_sum(tile, total)
            total[0] += X[t]
            best[0] = 40
            if X[2 * t] > best[0]:
                best[0] = X[2 * t]
            Y[0, t], Y[1, t] = total[0], best[0]
        return Y

    x = np.arange(64, dtype=np.float32)
    assert_array_equal(program(x), [x.sum() + x[:32], np.maximum(x[::2], 40)])
