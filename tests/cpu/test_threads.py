"""Threads, warps and scopes, which the CPU turns into loops."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tl
import tilewright.language as T


def run(program, *inputs):
    return tl.compile(program, out_idx=[-1], target="cpu")(*inputs)


def test_statements_that_all_threads_agree_on_take_effect_once():
    @T.prim_func
    def program(X: T.Tensor((5,), "int32"), Out: T.Tensor((3, 40), "int32")):
        with T.Kernel(1, threads=40):
            tx = T.get_thread_binding()
            S = T.alloc_shared((2,), "int32")
            total = T.alloc_local((1,), "int32")
            T.clear(S)
            total[0] = 0
            for k in T.serial(5):
                total[0] += X[k]
                S[0] += 1
                T.atomic_add(S[1], 1)
                Out[0, tx] = total[0] + tx
            Out[1, tx] = S[0]
            Out[2, tx] = S[1]

    out = run(program, np.arange(5, dtype=np.int32))
    assert_array_equal(out, [10 + np.arange(40), [5] * 40, [200] * 40])


def test_tree_reduction_in_shared_memory():
    @T.prim_func
    def program(X: T.Tensor((3, 128), "float32"), Out: T.Tensor((3,), "float32")):
        with T.Kernel(3, threads=128) as row:
            tx = T.get_thread_binding()
            S = T.alloc_shared((128,), "float32")
            S[tx] = X[row, tx]
            for level in T.serial(7):
                if tx < (64 >> level):
                    S[tx] += S[tx + (64 >> level)]
            if tx == 0:
                Out[row] = S[0]

    x = np.arange(384, dtype=np.float32).reshape(3, 128)
    assert_array_equal(run(program, x), x.sum(1))


def test_warp_operations():
    @T.prim_func
    def program(Out: T.Tensor((8, 64), "int64")):
        with T.Kernel(1, threads=64):
            tx = T.get_thread_binding()
            Out[0, tx] = T.shfl_sync(tx, 5, 8)
            Out[1, tx] = T.shfl_up(tx, 3, 16)
            Out[2, tx] = T.shfl_down(tx, 3)
            Out[3, tx] = T.shfl_xor(tx, 9)
            Out[4, tx] = T.ballot(tx % 5 == 0)
            Out[5, tx] = T.any_sync(tx == 40) * 2 + T.all_sync(tx < 50)
            Out[6, tx] = T.warp_reduce_sum(tx)
            Out[7, tx] = T.match_any_sync(tx // 4)

    t = np.arange(64)
    ballots = [sum(1 << (i % 32) for i in range(w, w + 32) if i % 5 == 0) for w in (0, 32)]
    expected = [
        t // 8 * 8 + 5,
        np.where(t % 16 >= 3, t - 3, t),
        np.where(t % 32 < 29, t + 3, t),
        t ^ 9,
        np.repeat(ballots, 32),
        np.repeat([1, 2], 32),
        np.repeat([t[:32].sum(), t[32:].sum()], 32),
        15 << (t % 32 // 4 * 4),
    ]
    assert_array_equal(run(program), expected)


def test_parallel_loop_deals_iterations_round_the_threads():
    @T.prim_func
    def program(X: T.Tensor((7, 11), "int32"), Out: T.Tensor((2, 32), "int32")):
        with T.Kernel(1, threads=32):
            tx = T.get_thread_binding()
            own = T.alloc_var("int32")
            gain = X[0, tx % 11]
            for i, j in T.Parallel(7, 11):
                own += X[i, j] * gain
            Out[0, tx] = own
            for i in T.Parallel(32, loop_layout=T.Fragment((32,), lambda i: (31 - i, 0))):
                Out[1, i] = own

    x = np.arange(77, dtype=np.int32).reshape(7, 11)
    sums = np.array([x.ravel()[t::32].sum() * (t % 11) for t in range(32)])
    assert_array_equal(run(program, x), [sums, sums[::-1]])


def test_scopes_share_tile_operations_among_their_own_threads():
    @T.prim_func
    def program(Out: T.Tensor((2, 96), "int32")):
        with T.Kernel(1, threads=96):
            tx = T.get_thread_binding()
            count = T.alloc_var("int32")
            if tx < 32:
                count += 100
            else:
                for i in T.Parallel(96):
                    Out[0, i] = tx
                    count += 1
            Out[1, tx] = count

    assert_array_equal(run(program), [32 + np.arange(96) % 64, np.repeat([100, 2, 1], 32)])


def test_threads_leave_a_loop_and_the_kernel_at_different_times():
    @T.prim_func
    def program(Out: T.Tensor((64,), "int32")):
        with T.Kernel(1, threads=64):
            tx = T.get_thread_binding()
            left = T.alloc_var("int32", tx % 5)
            Out[tx] = 0
            if tx >= 32:
                T.sync_threads()
                if tx >= 60:
                    T.thread_return()
            while left > 0:
                Out[tx] += T.cast(T.popcount(T.activemask()), "int32")
                left -= 1

    rounds = np.where(np.arange(64) < 60, np.arange(64) % 5, 0).reshape(2, 32)
    assert_array_equal(run(program), np.minimum(rounds[:, :, None], rounds[:, None, :]).sum(2).ravel())


def test_each_thread_has_its_own_local_through_any_view():
    @T.prim_func
    def program(Out: T.Tensor((32, 4), "uint8")):
        with T.Kernel(1, threads=32):
            tx = T.get_thread_binding()
            word = T.alloc_local((1,), "uint32")
            word[0] = tx * 0x01010101 + 0x03020100
            T.sync_threads()
            for k in T.serial(4):
                Out[tx, k] = T.view(word, (4,), "uint8")[k]

    assert_array_equal(run(program), np.arange(32)[:, None] + np.arange(4))


def test_cuda_functions_are_refused_by_name():
    @T.prim_func
    def program(Out: T.Tensor((1,), "int32")):
        with T.Kernel(1, threads=1):
            Out[0] = T.call_extern("int32", "my_device_function", 1)

    with pytest.raises(tl.CompileError, match=r"(?s)test_threads.py:\d+.*my_device_function.*`cuda`"):
        run(program)


def test_warp_roles_that_wait_for_each_other_still_run():
    @T.prim_func
    def program(X: T.Tensor((128,), "int32"), Out: T.Tensor((128,), "int32")):
        with T.Kernel(1, threads=256):
            S = T.alloc_shared((128,), "int32")
            ready = T.alloc_barrier(128)
            with T.ws(0):
                T.mbarrier_wait_parity(ready, 0)
                T.copy(S, Out)
            with T.ws(1):
                T.copy(X, S)
                T.mbarrier_arrive(ready)

    x = np.arange(128, dtype=np.int32)
    assert_array_equal(run(program, x), x)
