"""Whole programs, as native code and in the host model."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T
import tilewright.language as common
from tilewright import ops

both = pytest.mark.parametrize("device", ["cpu", "ascend"])
rng = np.random.default_rng(0)


@pytest.mark.parametrize(("name", "call"), [("softmax", "asc_exp_sub("), ("gemm_epilogue", "asc_copy_l0c2ub(")])
def test_examples(capsys, name, call):
    runpy.run_path(str(Path(__file__).parents[2] / f"examples/ascend/{name}.py"), run_name="__main__")
    assert call in capsys.readouterr().out


@both
def test_copies_stop_at_edges_and_pad(device):
    @T.prim_func
    def edges(X: T.Tensor((5, 13), "float32"), Y: T.Tensor((2, 4, 16), "float32"), row: T.int32):
        with T.Kernel(1):
            clipped = T.alloc_shared((4, 16), "float32")
            padded = T.alloc_shared((4, 16), "float32")
            with T.SimdVF():
                T.fill(clipped, 7)
                T.fill(padded, 7)
            T.copy(X[row, 5], clipped)
            T.copy(X[0:4, 0:3], padded[:, 0:3], pad_value=-1)
            T.copy(clipped, Y[0, :, :])
            T.copy(padded, Y[1, :, :])

    x = rng.normal(size=(5, 13)).astype(np.float32)
    kernel = tilewright.compile(edges, out_idx=1, target=device)
    for row in (3, -1, 9):
        expected = np.full((2, 4, 16), 7, np.float32)
        for i in range(4):
            expected[0, i, :8] = x[row + i, 5:] if 0 <= row + i < 5 else 7
        expected[1, :, :3], expected[1, :, 3:8] = x[:4, :3], -1
        np.testing.assert_array_equal(kernel(x, row), expected)


@both
def test_data_select_pads_with_the_value_last_set(device):
    @T.prim_func
    def padded(X: T.Tensor((3,), "float16"), Y: T.Tensor((3, 16), "float16")):
        with T.Kernel(1):
            x = T.alloc_shared((16,), "float16")
            T.ascend_set_copy_pad_value(-1.5, "float16")
            for step in T.serial(3):
                T.copy(X, x[:3], data_select=True)
                T.copy(x, Y[step, :])
                if step == 1:
                    T.ascend_set_copy_pad_value(step + 6, "float16")

    result = tilewright.compile(padded, out_idx=1, target=device)(np.ones(3, np.float16))
    np.testing.assert_array_equal(result, [[1] * 3 + [pad] * 13 for pad in (-1.5, -1.5, 7)])


@both
def test_cores_meet_after_nested_guarded_loops(device):
    n, cores = T.dynamic("n", dtype="int64"), 3

    @T.prim_func
    def total(X: T.Tensor((n, 256), "int32"), Parts: T.Tensor((cores,), "int64"), Y: T.Tensor((1,), "int64")):
        with T.Kernel(cores) as core:
            x = T.alloc_shared((128,), "int32")
            carried = T.alloc_shared((1,), "int64")
            carried[0] = 0
            for wave in T.serial(T.ceildiv(n, cores)):
                row = wave * cores + core
                if row < n:
                    for part in T.Pipelined(row % 3, num_stages=2):
                        T.copy(X[row, part * 128], x)
                        with T.SimtVF(threads=64):
                            sums = T.alloc_reducer((1,), "int64", op="sum")
                            T.reducer_init(sums)
                            for i in T.Parallel(128):
                                T.reducer_update(sums[0], x[i])
                            T.finalize_reducer(sums)
                            for _ in T.Parallel(1):
                                carried[0] += sums[0]
            T.copy(carried, Parts[core : core + 1])
            T.ascend_sync_inter_arrive("PIPE_MTE3", 3)
            T.ascend_sync_inter_wait("PIPE_S", 3)
            if core == 0:
                Y[0] = Parts[0] + Parts[1] + Parts[2]

    kernel = tilewright.compile(total, out_idx=[1, 2], target=device)
    for rows in (1, 11):
        x = rng.integers(0, 2**30, (rows, 256)).astype(np.int32)
        assert kernel(x)[1] == sum(x[row, : row % 3 * 128].sum(dtype=np.int64) for row in range(rows))


@both
def test_each_thread_has_its_own_fragment_and_scalar_code_may_jump(device):
    @T.prim_func
    def threads(Y: T.Tensor((4, 32), "int32")):
        with T.Kernel(1):
            y = T.alloc_shared((32,), "int32")
            row = T.alloc_var("int32")
            while row < 4:
                with T.SimtVF(threads=(8, 4)):
                    x = T.get_thread_binding(1) * 8 + T.get_thread_binding()
                    y[x] = 0
                    if x < 20:
                        own = T.alloc_fragment((1,), "int32")
                        own[0] = x * row
                        y[x] = own[0]
                T.copy(y, Y[row, :])
                row += 1

    expected = np.outer(np.arange(4), np.arange(32) * (np.arange(32) < 20))
    np.testing.assert_array_equal(tilewright.compile(threads, out_idx=0, target=device)(), expected)


@both
def test_tile_operations_beside_registers(device):
    @T.prim_func
    def centred(X: T.Tensor((3, 64), "float32"), Y: T.Tensor((4, 64), "float32")):
        with T.Kernel(1):
            x, y = T.alloc_shared((3, 64), "float32"), T.alloc_shared((4, 64), "float32")
            peaks = T.alloc_shared((3,), "float32")
            T.copy(X, x)
            with T.SimdVF():
                held, peak = T.alloc_fragment((3, 64), "float32"), T.alloc_fragment((3,), "float32")
                two = T.simd.vdup(2, "float32")
                T.fill(y, 7)
                T.copy(x, held)
                T.reduce_max(held, peak, dim=1)
                T.copy(peak, peaks)
                for row in T.serial(3):
                    gap = T.simd.vsub(T.simd.vld(x[row, 0]), T.simd.vld(peaks[row], dist="BRC_B32"))
                    T.simd.vsts(y[row, 0], T.simd.vmul(gap, two))
                for i, j in T.Parallel(4, 64):
                    y[i, j] += j
            T.copy(y, Y)

    x = rng.integers(-99, 99, (3, 64)).astype(np.float32)
    expected = np.vstack([2 * (x - x.max(axis=1, keepdims=True)), np.full(64, 7)]) + np.arange(64)
    np.testing.assert_array_equal(tilewright.compile(centred, out_idx=1, target=device)(x), expected)


@both
def test_a_core_prints_once_and_each_thread_does(device, capsys):
    @T.prim_func
    def talk(X: T.Tensor((2,), "int32")):
        with T.Kernel(1):
            x = T.alloc_shared((2,), "int32")
            T.copy(X, x)
            T.print(x, "tile")
            with T.SimtVF(threads=3):
                T.print(x[1], "thread")

    tilewright.compile(talk, target=device)(np.array([5, 7], np.int32))
    lines = [(line.split("'")[1], line.rpartition("=")[2]) for line in capsys.readouterr().out.splitlines()]
    assert lines == [("tile", "5"), ("tile", "7")] + [("thread", "7")] * 3


def test_the_common_language_runs_as_simt_functions():
    @common.prim_func
    def product(A: T.Tensor((40, 32), "float16"), B: T.Tensor((32, 32), "float16"), Y: T.Tensor((2, 40), "float32")):
        with common.Kernel(3, 2, threads=64) as (bx, by):
            a = common.alloc_shared((16, 16), "float16")
            b = common.alloc_shared((16, 16), "float16")
            c = common.alloc_fragment((16, 16), "float32")
            peak = common.alloc_fragment((16,), "float32")
            common.clear(c)
            for k in common.Pipelined(2, num_stages=2):
                common.copy(A[bx * 16, k * 16], a)
                common.copy(B[k * 16, by * 16], b)
                common.gemm(a, b, c)
            common.reduce_max(c, peak, dim=1)
            common.copy(peak, Y[by, bx * 16])

    a, b = rng.integers(-4, 4, (40, 32)).astype(np.float16), rng.integers(-4, 4, (32, 32)).astype(np.float16)
    kernel = tilewright.compile(product, out_idx=-1, target="ascend")
    np.testing.assert_array_equal(kernel(a, b), (a @ b).reshape(40, 2, 16).max(axis=2).T)


def test_float64_is_refused_by_name():
    @common.prim_func
    def double(X: T.Tensor((1,), "float64")):
        with common.Kernel(1, threads=1):
            X[0] = 1

    with pytest.raises(tilewright.CompileError, match="`ascend` target does not support float64"):
        tilewright.compile(double, target="ascend")


@pytest.mark.parametrize(("shape", "reduction"), [((5, 300), "none"), ((3, 20000), "mean")])
def test_the_cross_entropy_operator(monkeypatch, shape, reduction):
    monkeypatch.setenv("TILEWRIGHT_DEVICE", "ascend")
    logits, targets = rng.normal(size=shape).astype(np.float32), rng.integers(0, shape[1], shape[0])
    targets[1] = -100
    kept = targets >= 0
    rows = (np.log(np.exp(logits.astype(np.float64)).sum(axis=1)) - logits[np.arange(shape[0]), targets]) * kept
    loss = ops.cross_entropy_forward(logits, targets, reduction=reduction)
    np.testing.assert_allclose(loss, rows if reduction == "none" else rows.sum() / kept.sum(), rtol=1e-6)
