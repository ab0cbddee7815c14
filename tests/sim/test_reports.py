"""Faults that lowering could hide from the simulator, and their correct neighbours."""

import re

import numpy as np
import pytest

import tilewright
import tilewright.language as T

Vector = T.Tensor((128,), "float32")


def run(program):
    return tilewright.compile(program, out_idx=-1, target="sim")(np.arange(128, dtype=np.float32))


@pytest.mark.parametrize(("extent", "shift", "index"), [(128, 0, 64), (64, 1, 64), (64, -1, -1), (64, 64, 64)])
@pytest.mark.parametrize("use", ["store", "load", "guarded"])
def test_a_parallel_loop_that_leaves_its_fragment(use, extent, shift, index):
    @T.prim_func
    def stray(X: Vector, Y: Vector):
        with T.Kernel(1):
            tile = T.alloc_fragment((64,), "float32")
            T.clear(tile)
            for i in T.Parallel(extent):
                if use == "store":
                    tile[i + shift] = X[i]
                elif use == "load":
                    Y[i] = tile[i + shift]
                else:
                    Y[i] = T.if_then_else(X[i] >= 0, tile[i + shift], 0)
            T.copy(tile, Y[64:])

    with pytest.raises(tilewright.KernelFault, match=f"stray access to tile: index {index} is outside an axis of 64"):
        run(stray)


def test_data_may_keep_a_long_loop_within_its_fragment():
    @T.prim_func
    def guarded(X: Vector, Y: Vector):
        with T.Kernel(1):
            tile = T.alloc_fragment((64,), "float32")
            for i in T.Parallel(128):
                if X[i] < 64:
                    tile[i] = X[i] + 1
            for i in T.Parallel(128):
                Y[i] = T.if_then_else(X[i] < 64, tile[i], -1)

    assert run(guarded).tolist() == [*range(1, 65), *[-1] * 64]


def test_a_stage_that_threads_read_needs_a_proxy_fence_before_its_refill(monkeypatch):
    @T.prim_func
    def total(X: T.Tensor((3, 128), "float32"), Y: Vector):
        with T.Kernel(1, threads=256):
            stage = T.alloc_shared((128,), "float32")
            full, empty = T.alloc_barrier(128), T.alloc_barrier(128)
            with T.ws(1):
                for step in T.serial(3):
                    T.mbarrier_wait_parity(empty, step & 1 ^ 1)
                    T.tma_copy(X[step, :], stage, barrier=full)
                    T.mbarrier_arrive(full)
            with T.ws(0):
                sums = T.alloc_var("float32")
                for step in T.serial(3):
                    T.mbarrier_wait_parity(full, step & 1)
                    sums = sums + stage[T.get_thread_binding()]
                    T.mbarrier_arrive(empty)
                Y[T.get_thread_binding()] = sums

    kernel, x = tilewright.compile(total, out_idx=-1, target="sim"), np.ones((3, 128), np.float32)
    assert (kernel(x) == 3).all()
    monkeypatch.setenv("TILEWRIGHT_SIM_OMIT", "1000")
    with pytest.raises(ValueError) as listing:
        kernel(x)
    monkeypatch.setenv("TILEWRIGHT_SIM_OMIT", re.findall(r"(\d+): fence_async_proxy", str(listing.value))[-1])
    with pytest.raises(tilewright.KernelFault, match=r"stage\[0\] is overwritten by a bulk copy with no proxy fence"):
        kernel(x)


@pytest.mark.parametrize("threads", [128, 256])
def test_a_requested_bulk_load_waits_for_earlier_readers(threads):
    @T.prim_func
    def total(X: T.Tensor((3, 128), "float32"), Y: Vector):
        with T.Kernel(1, threads=threads):
            stage, sums = T.alloc_shared((128,), "float32"), T.alloc_fragment((128,), "float32")
            full = T.alloc_barrier(threads)
            T.clear(sums)
            for step in T.serial(3):
                T.tma_copy(X[step, :], stage, barrier=full)
                T.mbarrier_arrive(full)
                T.mbarrier_wait_parity(full, step & 1)
                for i in T.Parallel(128):
                    sums[i] += stage[i]
            T.copy(sums, Y)

    x = np.arange(3 * 128, dtype=np.float32).reshape(3, 128)
    assert (tilewright.compile(total, out_idx=-1, target="sim")(x) == x.sum(0)).all()


@pytest.mark.parametrize("use", ["element", "serial"])
def test_an_index_that_a_layout_would_take_for_another(use):
    @T.prim_func
    def stray(X: Vector, Y: Vector):
        with T.Kernel(3) as block:
            tile = T.alloc_fragment((128, 2), "float32")
            T.clear(tile)
            if use == "element":
                tile[0, block] = 1
            for i in T.Parallel(128):
                for k in T.serial(3 if use == "serial" else 2):
                    T.atomic_add(Y[i], tile[i, k])

    with pytest.raises(tilewright.KernelFault, match="stray access to tile: index 2 is outside an axis of 2"):
        tilewright.compile(stray, target="sim")(*np.zeros((2, 128), np.float32))


def test_dividing_by_the_zeros_past_an_edge_is_a_fault_only_if_the_result_is_used():
    def shares(length):
        @T.prim_func
        def divide(X: T.Tensor((100,), "int32"), Y: T.Tensor((length,), "int32")):
            with T.Kernel(1):
                tile = T.alloc_fragment((128,), "int32")
                T.copy(X[0], tile)
                for i in T.Parallel(128):
                    tile[i] = 1000 // tile[i]
                T.copy(tile, Y[0])

        return tilewright.compile(divide, out_idx=-1, target="sim")(np.arange(1, 101, dtype=np.int32))

    assert (shares(100) == 1000 // np.arange(1, 101)).all()
    with pytest.raises(tilewright.KernelFault, match=r"(?s)division by zero.*1000 // tile.*reaches Y\[100\]"):
        shares(101)


def test_a_wide_access_is_reported_at_its_own_line():
    @T.prim_func
    def stray(X: Vector, Y: Vector):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared(128, "float32")
            for i in T.Parallel(128):
                doubled = 2 * tile[i]
                Y[i] = doubled + X[i]

    with pytest.raises(tilewright.KernelFault, match=r"error: unwritten.*\n +Y\[i\] = .*\n.*\n.*note.*\n +doubled = "):
        run(stray)
