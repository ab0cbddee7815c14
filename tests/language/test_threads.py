"""Warp operations, atomics, barriers, warp roles and printing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
import tilewright.language as T


def test_warp_operations(target):
    x = np.random.default_rng(0).integers(0, 5, 64).astype(np.int32)
    warps, lane, t = x.reshape(2, 32), np.arange(64) % 32, np.arange(64)
    own_warp = warps.repeat(32, 0)
    cases = {
        lambda v: T.shfl_sync(v, 3, width=8): x[t // 8 * 8 + 3],
        lambda v: T.shfl_xor(v, 5): x[t ^ 5],
        lambda v: T.shfl_up(v, 2): x[np.where(lane >= 2, t - 2, t)],
        lambda v: T.call_extern("int32", "__shfl_down_sync", 0xFFFFFFFF, v, 2): x[np.where(lane < 30, t + 2, t)],
        lambda v: T.ballot(v > 2): (own_warp > 2) @ 2 ** np.arange(32),
        lambda v: T.call_extern("__popc", v, dtype="int32"): np.array([0, 1, 1, 2, 1])[x],
        T.match_any_sync: (own_warp == x[:, None]) @ 2 ** np.arange(32),
        lambda v: T.any_sync(v == 4) + 2 * T.all_sync(v == 4): np.ones(64),
        T.warp_reduce_sum: own_warp.sum(1),
        lambda v: T.warp_reduce_max(v * T.get_lane_idx()): (own_warp * np.arange(32)).max(1),
        lambda v: T.syncthreads_count(v == 1): np.full(64, (x == 1).sum()),
        lambda v: T.syncthreads_and(v < 5) + 2 * T.syncthreads_or(v == 5): np.ones(64),
    }

    @tw.jit(target=target)
    def program(X: T.Tensor((64,), "int32")):
        Y = T.empty((len(cases), 64), "int64")
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            for row, function in enumerate(cases):
                Y[row, t] = function(X[t])
        return Y

    assert_array_equal(program(x), list(cases.values()))


@pytest.mark.parametrize(("threads", "axis"), [((8, 4), 0), ((96, 2), 0), ((4, 16), 1), ((3, 5), 1), ((6, 6), 0)])
def test_allreduce_folds_over_one_thread_index(target, threads, axis):
    @tw.jit(target=target)
    def fold(X: T.Tensor(threads, "int32")):
        Y = T.empty(threads, "int32")
        with T.Kernel(1, threads=threads):
            x, y, _ = T.get_thread_bindings()
            total = T.alloc_local(1, "int32")
            with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", T.reinterpret(T.uint64(0), "handle")):
                T.evaluate(T.tvm_thread_allreduce(T.uint32(1), X[x, y], True, total[0], (x, y)[axis], dtype="handle"))
            Y[x, y] = total[0]
        return Y

    x = np.random.default_rng(0).integers(0, 99, threads).astype(np.int32)
    assert_array_equal(fold(x), np.broadcast_to(x.sum(axis, keepdims=True), threads))


def test_an_atomic_happens_once_for_a_tile_and_once_in_each_thread_for_an_element(target):
    @tw.jit(target=target)
    def count(X: T.Tensor((8,), "float32"), Y: T.Tensor((5, 8), "float32"), Ticket: T.Tensor((65,), "int32")):
        with T.Kernel(2, threads=32):
            tile, one = T.alloc_fragment(8, "float32"), T.alloc_local(1, "float32")
            T.copy(X, tile)
            one[0] = 1
            T.atomic_add(Y[0, 0], tile)
            T.atomic_add(Y[1, :], 3)
            T.atomic_add(Y[2, 0], 1)
            T.atomic_add(Y[2, 1:2], one)
            T.atomic_max(Y[3, :], X[0])
            for i in T.Parallel(2):
                T.atomic_addx4(Y[4, 4 * i], X[4 * i])
            Ticket[1 + T.atomic_add(Ticket[0], 1, return_prev=True)] = 5

    x, y, ticket = np.arange(8, dtype=np.float32) - 2, np.zeros((5, 8), np.float32), np.zeros(65, np.int32)
    count(x, y, ticket)
    assert_array_equal(y, [2 * x, [6] * 8, [64, 2] + [0] * 6, np.maximum(x, 0), 2 * x])
    assert ticket.tolist() == [64] + [5] * 64


def test_dp4a_any_of_and_thread_return(target):
    @tw.jit(target=target)
    def dots(A: T.Tensor((32, 4), "int8"), B: T.Tensor((4,), "int8"), C: T.Tensor((32,), "int32")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            if T.all_of(A[t, :]) or not T.any_of(A[t, :]):
                T.thread_return()
            T.dp4a(A[t, 0], B, C[t])

    a, b = np.random.default_rng(0).integers(-1, 2, (32, 4)).astype(np.int8), np.array([100, -128, 3, 7], np.int8)
    c = np.ones(32, np.int32)
    dots(a, b, c)
    assert_array_equal(c, 1 + np.where(a.all(1), 0, a.astype(int) @ b))


def test_a_producer_and_a_consumer_meet_at_mbarriers(target):
    if "sm_80" in target:
        pytest.skip("explicit Hopper code")

    @tw.jit(target=target)
    def total(X: T.Tensor((5, 16, 64), "float32")):
        Y = T.empty((16, 64), "float32")
        with T.Kernel(1, threads=256):
            tiles, sums = T.alloc_shared((2, 16, 64), "float32"), T.alloc_fragment((16, 64), "float32")
            full, free = T.alloc_barrier([128, 128]), T.alloc_barrier([128, 128])
            with T.ws(1):
                for k in range(5):
                    filled = full[k % 2]
                    T.barrier_wait(free[k % 2], (k // 2 + 1) % 2)
                    T.tma_copy(X[k, :, :], tiles[k % 2, :, :], barrier=filled)
                    T.barrier_arrive(filled)
            with T.ws(0):
                T.clear(sums)
                for k in range(5):
                    T.barrier_wait(full[k % 2], k // 2 % 2)
                    for i, j in T.Parallel(16, 64):
                        sums[i, j] += tiles[k % 2, i, j]
                    T.barrier_arrive(free[k % 2])
                T.copy(sums, Y)
        return Y

    x = np.arange(5 * 16 * 64, dtype=np.float32).reshape(5, 16, 64)
    assert_array_equal(total(x), x.sum(0))


def test_printed_lines(target, capfd):
    if target.startswith("cuda"):
        pytest.skip("a GPU prints when it next synchronises")

    @tw.jit(target=target)
    def show(X: T.Tensor((2,), "float16")):
        with T.Kernel(1, 2, threads=(32, 2)) as (_, by):
            part = T.alloc_fragment(2, "float16")
            T.copy(X, part)
            if by == 1:
                T.print(part, warp_id=1)
                if T.get_lane_idx() == 3 and T.get_warp_idx() == 0:
                    T.print(by + 6)
                    T.print(by > 0, msg='100% "sure" %s')
                    T.print(msg="done")

    show(np.array([1.5, -2], np.float16))
    one, other = "BlockIdx=(0, 1, 0), ThreadIdx=(3, 0, 0)", "BlockIdx=(0, 1, 0), ThreadIdx=(0, 1, 0)"
    assert set(capfd.readouterr().out.splitlines()) == {
        f"msg='buffer<part, float16>' {other}: buffer=part, index=0, dtype=half_t value=1.500000",
        f"msg='buffer<part, float16>' {other}: buffer=part, index=1, dtype=half_t value=-2.000000",
        f"msg='expr<by + 6>' {one}: dtype=int value=7",
        f"""msg='100% "sure" %s' {one}: dtype=bool value=true""",
        f"msg='done' {one}",
    }


def test_assertions_and_assumptions_about_parameters_are_checked(target):
    @tw.jit(target=target)
    def checked(X, limit: T.int32):
        n = T.dynamic("n")
        X: T.Tensor((n,), "int32")
        assert limit > 0, "limit must be positive"
        with T.Kernel(1, threads=1):
            T.assume(n % 2 == 0)
            assert X[0] < limit, "too large"

    x = np.full(4, 5, np.int32)
    checked(x, 6)
    with pytest.raises(ValueError, match="limit must be positive"):
        checked(x, 0)
    with pytest.raises(ValueError, match="n % 2 == 0"):
        checked(x[:3], 6)
    if not target.startswith("cuda"):  # where a failed assertion spoils the process's context
        with pytest.raises(tw.KernelFault, match="too large"):
            checked(x, 5)


@T.prim_func
def own_cuda(X: T.Tensor((1,), "float16"), Y: T.Tensor((1,), "uint32")):
    with T.Kernel(1, threads=1):
        T.import_source("TL_DEVICE uint32_t widen(const half_t* x, uchar by) { return uint(float(*x)) << by; }")
        Y[0] = T.call_extern("uint32", "widen", T.address_of(X[0]), 4)


def test_a_program_s_own_cuda_runs_only_on_a_gpu(target):
    if target.startswith("cuda"):
        assert tw.compile(own_cuda, 1, target=target)(np.array([3], np.float16)).tolist() == [48]
    else:
        with pytest.raises(tw.CompileError, match="(?s)widen.*cuda"):
            tw.compile(own_cuda, 1, target=target)


def test_a_program_s_own_cuda_may_use_nvcc_s_names_and_flags():
    flags = ["-O3", "--ptxas-options=-v,--register-usage-level=10"]
    assert "widen(" in tw.compile(own_cuda, target="cuda", compile_flags=flags).get_kernel_source()


def test_warps_under_a_branch_on_the_thread_still_get_implicit_barriers(target):
    @tw.jit(target=target)
    def rotate(X: T.Tensor((128,), "int32")):
        with T.Kernel(1, threads=128):
            t = T.get_thread_binding()
            shared = T.alloc_shared(128, "int32")
            T.copy(X, shared)
            if t < 96:
                taken = shared[(t + 40) % 96]
                shared[t] = taken * 2
                X[t] = shared[95 - t]

    x = np.arange(128, dtype=np.int32)
    rotate(x)
    assert_array_equal(x, [*2 * np.roll(np.arange(96), -40)[::-1], *range(96, 128)])


def test_tile_operations_order_their_own_scratch_where_implicit_barriers_are_off(target):
    @tw.jit(target=target, pass_configs={"tl.disable_thread_storage_sync": True})
    def sums(X: T.Tensor((256,), "int32")):
        Running, Total = T.empty(256, "int32"), T.empty(1, "int32")
        with T.Kernel(1, threads=128):
            shared, held, total = (
                T.alloc_shared(256, "int32"),
                T.alloc_fragment(256, "int32"),
                T.alloc_fragment(1, "int32"),
            )
            T.copy(X, shared)
            T.sync_threads()
            T.cumsum(shared)
            T.sync_threads()
            T.copy(shared, Running)
            T.copy(X, held)
            T.reduce_sum(held, total)
            T.copy(total, Total)
        return Running, Total

    x = np.arange(256, dtype=np.int32)
    running, total = sums(x)
    assert_array_equal(running, x.cumsum())
    assert total[0] == x.sum()


def test_an_unread_result_of_a_call_is_not_asked_for():
    @T.prim_func
    def program(Y: T.Tensor((1,), "float16")):
        with T.Kernel(1, threads=1):
            T.call_extern("decode", T.address_of(Y[0]), dtype="float16")
            Y[0] = T.call_extern("float16", "measure", T.address_of(Y[0]))

    lines = {name: line for line in str(program).splitlines() for name in ("decode", "measure") if name in line}
    assert "=" not in lines["decode"]
    assert "=" in lines["measure"]


def test_a_fragment_that_one_thread_sets_is_seen_by_all(target):
    @tw.jit(target=target)
    def program(X: T.Tensor(64, "float32")):
        Y = T.empty((6, 64), "float32")
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            named, last, otherwise, per_warp, warps_sum, found = (T.alloc_fragment(1, "float32") for _ in range(6))
            for fragment in (named, last, otherwise, per_warp, warps_sum, found):
                T.clear(fragment)
            leader = t == 3
            if leader:
                named[0] = X[t]
            if X[1] > 0 and t >= 63:
                last[0] = X[t]
            if t > 0:
                Y[2, t] = 0
            else:
                otherwise[0] += X[9]
            if t % 32 == 0:  # two threads, so each has its own
                per_warp[0] += X[t + 1]
            Y[0, t], Y[1, t], Y[2, t], Y[3, t] = named[0], last[0], otherwise[0], per_warp[0]
            if t < 32:
                warps_sum[0] = T.warp_reduce_sum(X[t])
            if X[t] > 4.5 and X[t] < 5.5:
                found[0] = t
            for i in T.Parallel(64):
                Y[4, i], Y[5, i] = warps_sum[0], found[0]
        return Y

    x = np.arange(64, dtype=np.float32)
    expected = np.broadcast_arrays(3, 63, 9, np.where(x % 32 == 0, x + 1, 0), x[:32].sum(), 5)
    assert_array_equal(program(x), expected)


def test_a_fragment_of_each_threads_own_may_steer_tile_operations(target):
    @tw.jit(target=target)
    def program(X: T.Tensor((4, 128), "float32"), Rows: T.Tensor(32, "int32")):
        Y = T.empty(128, "float32")
        with T.Kernel(1, threads=64):
            rows, total = T.alloc_fragment(1, "int32"), T.alloc_fragment(128, "float32")
            S = T.alloc_shared(128, "float32")
            T.clear(rows)
            T.clear(total)
            rows[0] = T.warp_reduce_max(Rows[T.get_thread_binding() % 32])
            for k in T.Pipelined(rows[0], num_stages=2):
                T.copy(X[k, :], S)
                for i in T.Parallel(128):
                    total[i] += S[127 - i]
            T.copy(total, Y)
        return Y

    x = np.arange(512, dtype=np.float32).reshape(4, 128)
    assert_array_equal(program(x, np.arange(32, dtype=np.int32) % 4), x[:3, ::-1].sum(0))


def test_a_warp_may_return_from_a_loop_of_tile_operations(target):
    @tw.jit(target=target)
    def program(X: T.Tensor((2, 64), "float32"), Y: T.Tensor(64, "float32")):
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            S = T.alloc_shared(64, "float32")
            for k in T.serial(2):
                T.copy(X[k, :], S)
                if T.any_sync(S[t] > 100):
                    T.thread_return()
                Y[t] += S[t]

    x, y = np.arange(128, dtype=np.float32).reshape(2, 64), np.zeros(64, np.float32)
    program(x, y)
    assert_array_equal(y, x[0] + x[1] * (x[0] < 32))


def test_a_warp_number_from_a_shuffle_picks_a_warp_and_not_one_thread(target):
    @tw.jit(target=target)
    def program(X: T.Tensor(64, "float32")):
        Y = T.empty(64, "float32")
        with T.Kernel(1, threads=64):
            t = T.get_thread_binding()
            own = T.alloc_fragment(1, "float32")
            T.clear(own)
            warp = T.shfl_sync(t // 32, 0)
            if warp == 1:
                own[0] += X[t]
            Y[t] = own[0]
        return Y

    x = np.arange(64, dtype=np.float32)
    assert_array_equal(program(x), np.where(x >= 32, x, 0))


def test_an_equality_that_many_threads_meet_does_not_choose_one(target):
    @tw.jit(target=target)
    def program(X: T.Tensor(64, "float32"), At: T.Tensor(2, "int32")):
        Y = T.empty((6, 64), "float32")
        with T.Kernel(1, threads=64) as block:
            t = T.get_thread_binding()
            beside_data, unequal, warp, moved, lane, equal = (T.alloc_fragment(1, "float32") for _ in range(6))
            for fragment in (beside_data, unequal, warp, moved, lane, equal):
                T.clear(fragment)
            if t // 32 == 1 and X[1] > 0:
                beside_data[0] += X[t]
            if X[t] == 5:
                Y[1, t] = 0
            else:
                unequal[0] += X[t]
            if t // 32 + block == 1:
                moved[0] += X[t]
            if t // 32 == At[0]:
                warp[0] += X[t]
                if t % 32 == At[1]:  # one thread, by both conditions together
                    lane[0] += X[t]
            if X[t] != 9:
                Y[5, t] = 0
            else:
                equal[0] += X[t]
            for row, fragment in enumerate((beside_data, unequal, warp, moved, lane, equal)):
                Y[row, t] = fragment[0]
        return Y

    x = np.arange(64, dtype=np.float32)
    second_warp = np.where(x >= 32, x, 0)
    expected = np.broadcast_arrays(second_warp, np.where(x == 5, 0, x), second_warp, second_warp, 39, 9)
    assert_array_equal(program(x, np.array([1, 7], np.int32)), expected)
