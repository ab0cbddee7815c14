"""The flags that the compiler adds, and the faults that the host model finds."""

import re

import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T

MANUAL = {tilewright.PassConfigKey.TL_ENABLE_AUTO_SCHEDULE: False}
STEPS = 4


@T.macro
def increment(x, y):
    with T.SimtVF(threads=32):
        for i in T.Parallel(64):
            y[i] = x[i] + 1


def pipelined():
    @T.prim_func
    def add(X: T.Tensor((STEPS, 64), "float32"), Y: T.Tensor((STEPS, 64), "float32")):
        with T.Kernel(1):
            x = T.alloc_shared((64,), "float32")
            y = T.alloc_shared((64,), "float32")
            for step in T.Pipelined(STEPS, num_stages=2):
                T.copy(X[step, :], x)
                increment(x, y)
                T.copy(y, Y[step, :])

    return tilewright.compile(add, out_idx=-1, target="ascend")


def test_division_never_traps():
    @T.prim_func
    def divide(Y: T.Tensor((2,), "int32"), a: T.int32, b: T.int32):
        with T.Kernel(1):
            Y[0] = a // b
            Y[1] = a % b

    kernel = tilewright.compile(divide, out_idx=0, target="ascend")
    assert kernel(7, -2).tolist() == [-4, -1] and kernel(-(2**31), -1).tolist() == [-(2**31), 0]
    with pytest.raises(tilewright.KernelFault, match="by zero"):
        kernel(1, 0)


def test_a_thread_that_overruns_a_tile_is_reported():
    @T.prim_func
    def shift(Y: T.Tensor((64,), "int32"), writers: T.int32, readers: T.int32):
        with T.Kernel(1):
            x = T.alloc_shared((40,), "int32")
            with T.SimtVF(threads=64):
                for i in T.Parallel(50):
                    if i < writers:
                        x[i] = i
                thread = T.get_thread_binding()
                Y[thread] = T.if_then_else(thread < readers, x[thread], -1)

    kernel = tilewright.compile(shift, out_idx=0, target="ascend")
    assert kernel(40, 40).tolist() == [*range(40)] + [-1] * 24
    for counts, line in [((41, 40), r"x\[i\] = i"), ((40, 41), r"Y\[thread\]")]:
        with pytest.raises(tilewright.KernelFault, match=rf"out of bounds\s+{line}"):
            kernel(*counts)


def test_a_load_waits_only_for_the_sum_of_two_steps_before():
    kernel = pipelined()
    x = np.arange(STEPS * 64, dtype=np.float32).reshape(STEPS, 64)
    np.testing.assert_array_equal(kernel(x), x + 1)

    # Two flags start set, and the one wait of MTE2 takes them in turn.
    before, loop = kernel.get_kernel_source().split("for (int32_t step")
    loop = loop.partition("\n  }\n")[0]
    assert re.findall(r"notify\(PIPE_V, PIPE_MTE2, event_t\((\d)\)", before) == ["0", "1"]
    assert re.findall(r"wait\(\w+, PIPE_MTE2, event_t\((\w+)\)", loop) == ["x_slot"]
    assert "x_turn = (x_slot + 1) % 2" in loop and "asc_sync()" not in loop
    assert "PIPE_S" not in loop


def test_a_tile_that_carries_values_does_not_rotate():
    @T.prim_func
    def carry(X: T.Tensor((STEPS, 64), "float32"), Y: T.Tensor((STEPS, 64), "float32")):
        with T.Kernel(1):
            x = T.alloc_shared((64,), "float32")
            for step in T.Pipelined(STEPS, num_stages=2):
                T.copy(X[step, : 64 - step * 16], x[: 64 - step * 16])
                T.copy(x, Y[step, :])

    x = np.arange(STEPS * 64, dtype=np.float32).reshape(STEPS, 64)
    expected = [[x[min(step, 3 - i // 16), i] for i in range(64)] for step in range(STEPS)]
    np.testing.assert_array_equal(tilewright.compile(carry, out_idx=-1, target="ascend")(x), expected)


@pytest.fixture(scope="module")
def by_hand():
    """A correct schedule, but for the flag or the mistake that `flaw` names."""

    @T.macro
    def hand_over(event, number, flaw):
        if flaw != number:
            T.ascend_set_flag(event, 0)
            T.ascend_wait_flag(event, 0)

    @T.prim_func
    def add(X: T.Tensor((2, 64), "float32"), Y: T.Tensor((2, 2, 64), "float32"), flaw: T.int32):
        with T.Kernel(2) as core:
            x = T.alloc_shared((64,), "float32")
            y = T.alloc_shared((64,), "float32")
            for step in T.serial(2):
                T.copy(X[step, :], x)
                hand_over("MTE2_V", 1, flaw)
                increment(x, y)
                hand_over("V_MTE3", 2, flaw)
                T.copy(y, Y[T.if_then_else(flaw == 5, 0, core), step, :])
                hand_over("V_MTE2", 3, flaw)
                hand_over("MTE3_V", 4, flaw)
            T.ascend_pipe_barrier("PIPE_ALL")
            if flaw == 6:
                T.ascend_wait_flag("MTE2_V", 1)
            if flaw == 7:
                T.ascend_set_flag("MTE2_V", 1)
            if flaw == 8:
                for _ in T.serial(2):
                    hand_over("MTE2_V", 0, flaw)
            if flaw == 9 and core == 0:
                T.ascend_sync_inter_arrive("PIPE_V", 0)
                T.ascend_sync_inter_wait("PIPE_S", 0)
            if flaw == 10:
                T.copy(X[0, :], x)
                T.copy(X[1, :], x)
            if flaw == 11:
                x[0] = 1
                increment(x, y)
            with T.SimdVF():
                if flaw == 12:
                    T.simd.vsts(y[0], T.simd.vld(x[core * 4]))
                if flaw == 13:
                    T.simd.vsts(x[flaw - 5], T.simd.vld(y[0]))
                if flaw == 14:
                    T.simd.vsts(x[0], T.simd.vld(y[0]))
                    T.simd.vsts(y[0], T.simd.vld(x[0]))

    return tilewright.compile(add, out_idx=1, target="ascend", pass_configs=MANUAL)


def test_a_schedule_by_hand(by_hand):
    x = np.arange(128, dtype=np.float32).reshape(2, 64)
    np.testing.assert_array_equal(by_hand(x, -1), [x + 1, x + 1])


@pytest.mark.parametrize(
    ("flaw", "message", "line"),
    [
        (1, "PIPE_(V reads|MTE2 writes) x while PIPE_(MTE2|V)", ""),
        (2, "PIPE_MTE3 reads y while PIPE_V writes", "T.copy(y, Y["),
        (3, "PIPE_MTE2 writes x while", "T.copy(X[step, :], x)"),
        (4, "PIPE_(V writes|MTE3 reads) y while|may still be set", ""),
        (5, "writes Y while PIPE_MTE3 of core 0", "T.copy(y, Y["),
        (6, "PIPE_V waits here for ever", 'T.ascend_wait_flag("MTE2_V", 1)'),
        (7, "still set when the kernel ends", 'T.ascend_set_flag("MTE2_V", 1)'),
        (8, "may still be set", "T.ascend_set_flag(event, 0)"),
        (9, "PIPE_S waits here for ever", "T.ascend_sync_inter_wait"),
        (10, "T.ascend_pipe_barrier between them", "T.copy(X[1, :], x)"),
        (11, "PIPE_V reads x while PIPE_S writes", "y[i] = x[i] + 1"),
        (12, "16 bytes past a multiple of 32", "T.simd.vld(x[core * 4])"),
        (13, "past the end of its tile", "x[flaw - 5]"),
        (14, "VST_VLD", "T.simd.vsts(y[0], T.simd.vld(x[0]))"),
    ],
)
def test_faults(by_hand, flaw, message, line):
    with pytest.raises(tilewright.KernelFault, match=message) as fault:
        by_hand(np.zeros((2, 64), np.float32), flaw)
    assert "test_model.py:" in str(fault.value) and line in str(fault.value)


@pytest.mark.parametrize("device", ["cpu", "ascend"])
def test_pipes_ordered_by_locks(device):
    @T.prim_func
    def add(X: T.Tensor((STEPS, 64), "float32"), Y: T.Tensor((STEPS, 64), "float32"), flaw: T.int32):
        with T.Kernel(1):
            x = T.alloc_shared((64,), "float32")
            for step in T.serial(STEPS):
                T.ascend_get_buf("PIPE_MTE2", 0)
                T.copy(X[step, :], x)
                T.ascend_rls_buf("PIPE_MTE2", 0)
                T.ascend_get_buf("PIPE_V", T.if_then_else(flaw == 1, 1, 0))
                increment(x, x)
                T.ascend_rls_buf("PIPE_V", T.if_then_else(flaw == 1 or flaw == 2, 1, 0))
                T.ascend_get_buf("PIPE_MTE3", 0)
                T.copy(x, Y[step, :])
                if flaw != 3 and (flaw != 4 or step < STEPS - 1):
                    T.ascend_rls_buf("PIPE_MTE3", 0)

    kernel = tilewright.compile(add, out_idx=1, target=device, pass_configs=MANUAL)
    x = np.arange(STEPS * 64, dtype=np.float32).reshape(STEPS, 64)
    np.testing.assert_array_equal(kernel(x, 0), x + 1)
    faults = {1: "which is a race", 2: "PIPE_V does not hold this lock", 3: "deadlock", 4: "still held"}
    for flaw, message in faults.items() if device == "ascend" else ():
        with pytest.raises(tilewright.KernelFault, match=message):
            kernel(x, flaw)


@pytest.mark.parametrize("device", ["cpu", "ascend"])
def test_a_register_outside_its_tile_does_not_reach_the_next(device):
    def only(i, wanted):
        return T.simd.update_mask(T.if_then_else(i == wanted, 64, 0))

    @T.prim_func
    def double(X: T.Tensor((2, 64), "float32"), Y: T.Tensor((2, 64), "float32"), chosen: T.int32, stored: T.int32):
        with T.Kernel(1):
            x, other = T.alloc_shared((64,), "float32"), T.alloc_shared((64,), "float32")
            T.copy(X[0, :], x)
            T.copy(X[1, :], other)
            with T.SimdVF():
                sums = T.simd.alloc_var("float32")
                sums = T.simd.vld(x[0])
                for i in T.serial(4):
                    sums = T.simd.vadd(sums, T.simd.vld(x[i * 64]), only(i, chosen), mode="MODE_MERGING")
                for i in T.serial(4):
                    T.simd.vsts(x[i * 64], sums, only(i, stored))
            T.copy(x, Y[0, :])
            T.copy(other, Y[1, :])

    kernel = tilewright.compile(double, out_idx=1, target=device)
    x = np.arange(128, dtype=np.float32).reshape(2, 64)
    np.testing.assert_array_equal(kernel(x, 0, 0), x * [[2], [1]])
    if device == "ascend":
        with pytest.raises(tilewright.KernelFault, match=r"(?s)depends on undefined data.*outside its tile"):
            kernel(x, 1, 0)
        with pytest.raises(tilewright.KernelFault, match="past the end of its tile"):
            kernel(x, 0, 1)
