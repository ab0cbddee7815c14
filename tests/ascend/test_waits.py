"""Each wait that the compiler adds is needed: without it, the host model reports a fault."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T
from tests.ascend.deletions import Deletions, allow_deletions
from tests.ascend.test_cube import two_products
from tests.ascend.test_model import STEPS, increment, pipelined


@pytest.fixture
def deletions(tmp_path, monkeypatch):
    allow_deletions(tmp_path, monkeypatch)
    return lambda kernel, *runs: Deletions(kernel, runs, monkeypatch)


def example(name, function, *sizes, **options):
    program = runpy.run_path(str(Path(__file__).parents[2] / f"examples/ascend/{name}.py"))[function]
    return tilewright.compile(program(*sizes, **options), out_idx=-1, target="ascend")


def vector_loop():
    return pipelined(), [np.zeros((STEPS, 64), np.float32)]


def softmax_example():
    return example("softmax", "softmax", 100, cores=1), [np.zeros((4, 100), np.float32)]


def gemm_example():
    kernel = example("gemm_epilogue", "linear_relu", 64, 100, 48, 64, 32, cores=1)
    return kernel, [np.zeros((190, 100), np.float16), np.zeros((64, 100), np.float16), np.zeros(64, np.float32)]


def both_ways(loop="for"):
    kernel = tilewright.compile(two_products(loop), out_idx=-1, target="ascend")
    return kernel, [np.zeros((6, 32, 32), np.float16), np.zeros((32, 32), np.float16)]


def both_ways_by_turns():
    return both_ways("while")


@pytest.mark.parametrize("program", [vector_loop, softmax_example, gemm_example, both_ways, both_ways_by_turns])
def test_each_wait_is_needed(deletions, program):
    source = deletions(*program())
    assert len(source.waits()) >= 8 and len(list(source.pairs())) >= 3
    assert source.needless() == []


def waits_of_each_kernel(source):
    kernels = "\n".join(source.lines).split('extern "C"')[1:]
    waits = [re.findall(r"asc_sync(?:_wait|_pipe|)\(((?:PIPE_\w+,? ?)*)", kernel)[:-1] for kernel in kernels]
    return [["_".join(re.findall(r"PIPE_(\w+)", pipes)) or "ALL" for pipes in kernel] for kernel in waits]


# Where iteration (i, j) of 3 x 4 puts a box of 2 x 8, and whether any two overlap.
CORNERS = [
    (lambda i, j: (2 * i, 8 * j), False),
    (lambda i, j: (8 * i + 2 * j, 0), False),
    (lambda i, j: (22 - 2 * (3 * j + i), 5), False),
    (lambda i, j: ((4 * i + j) % 5 * 2, (4 * i + j) // 5 * 8), False),
    (lambda i, j: (i, 8 * j), True),
    (lambda i, j: (2 * i, 7 * j), True),
    (lambda i, j: (7 * i + 2 * j, 0), True),
    (lambda i, j: (0, 8 * j), True),
    (lambda i, j: (2 * i, j // 2 * 8), True),
    (lambda i, j: ((4 * i + j) % 2 * 2, (4 * i + j) // 3 * 8), True),
]


def test_a_pipe_waits_for_itself_only_where_its_writes_overlap(deletions):
    @T.prim_func
    def writes(X: T.Tensor((32, 32), "float32"), Y: T.Tensor((32, 32), "float32")):
        for corner, _ in CORNERS:
            with T.Kernel(1):
                x = T.alloc_shared((2, 8), "float32")
                for row in T.serial(2):
                    T.copy(X[row, :8], x[row, :])
                for i in T.serial(3):
                    for j in T.serial(4):
                        T.copy(x, Y[corner(i, j)])
        with T.Kernel(1):
            a, c = T.alloc_l1((16, 32), "float32"), T.alloc_l0c((16, 16), "float32")
            T.copy(X[:16, :16], a[:, :16])
            T.copy(X[:16, 16:], a[:, 16:])
            for step in T.serial(2):
                T.gemm(a, a, c, transpose_B=True, clear_accum=step == 0)
            T.copy(c, Y[0, 0])

    source = deletions(tilewright.compile(writes, out_idx=-1, target="ascend"), [np.zeros((32, 32), np.float32)])
    barriers = [[wait for wait in waits if "_" not in wait] for waits in waits_of_each_kernel(source)]
    assert barriers == [["MTE3"] * overlap for _, overlap in CORNERS] + [["M"]]
    assert source.needless() == []


@T.macro
def halves_of_a_tile(X, Y, x, y, Rows, n):
    T.copy(X[0, :32], x[:32])
    T.copy(X[1, :32], x[32:])
    T.copy(x, Y[0, :])


@T.macro
def a_half_for_each_pipe(X, Y, x, y, Rows, n):
    for row in T.serial(n):
        with T.SimtVF(threads=32):
            for i in T.Parallel(32):
                x[i] = row
        T.copy(X[row, :8], x[32 + row % 4 * 8 : 40 + row % 4 * 8])


@T.macro
def even_and_odd_rows(X, Y, x, y, Rows, n):
    for row in T.serial(n):
        T.copy(x, Y[2 * row, :])
        T.copy(y, Y[2 * row + 1, :])


@T.macro
def reading_ahead_of_the_writes(X, Y, x, y, Rows, n):
    T.copy(Y[n, :], y)
    for row in T.serial(n):
        T.copy(x, Y[row, :])


@T.macro
def strides_known_at_run_time(X, Y, x, y, Rows, n):
    for row in T.serial(4):
        T.copy(x[: T.min(n, 64)], Y[0, row * n : row * n + T.min(n, 64)])


@T.macro
def strips_of_a_persistent_loop(X, Y, x, y, Rows, n):
    for i, j in T.Persistent([T.max(n, 1), T.max(n - 1, 1)], 1, 0, group_size=2):
        T.copy(x[:8], Y[i, j * 8 : j * 8 + 8])


@T.macro
def a_loaded_first_row(X, Y, x, y, Rows, n):
    for row in T.serial(n):
        T.copy(x, Y[Rows[0] + row, :])


@T.macro
def loaded_rows(X, Y, x, y, Rows, n):
    for row in T.serial(n):
        T.copy(x, Y[Rows[row], :])


@T.macro
def squared_rows(X, Y, x, y, Rows, n):
    for row in T.serial(n):
        T.copy(x, Y[row * row % 3, :])


@T.macro
def the_authors_own_flag(X, Y, x, y, Rows, n):
    T.copy(x, Y[0, :])
    T.ascend_sync_inter_arrive("PIPE_MTE3", 0)
    T.ascend_sync_inter_wait("PIPE_S", 0)
    T.copy(Y[0, :], y)


@T.macro
def a_loop_that_breaks(X, Y, x, y, Rows, n):
    for row in T.serial(8):
        T.copy(X[row, :32], x[:32])
        T.copy(X[row, 32:], x[32:])
        increment(x, y)
        if row == n:
            break
        T.copy(y, Y[row, :])


@T.macro
def rows_that_a_variable_counts(X, Y, x, y, Rows, n):
    row = T.alloc_var("int32")
    while row < n:
        T.copy(x, Y[2 * row + 1, :])
        row += 1


@T.macro
def a_variable_that_may_stand_still(X, Y, x, y, Rows, n):
    row = T.alloc_var("int32")
    for step in T.serial(n):
        T.copy(x, Y[row, :])
        if step != 2:
            row += 1


WAITS = {
    halves_of_a_tile: ["MTE2_MTE3"],
    a_half_for_each_pipe: ["MTE2"],
    even_and_odd_rows: [],
    reading_ahead_of_the_writes: [],
    strides_known_at_run_time: [],
    strips_of_a_persistent_loop: [],
    a_loaded_first_row: [],
    loaded_rows: ["MTE3"],
    squared_rows: ["MTE3"],
    the_authors_own_flag: [],
    a_loop_that_breaks: ["ALL", "ALL"],
    rows_that_a_variable_counts: [],
    a_variable_that_may_stand_still: ["MTE3"],
}


def test_only_what_can_overlap_is_ordered(deletions):
    @T.prim_func
    def parts(
        X: T.Tensor((8, 64), "float32"), Y: T.Tensor((16, 64), "float32"), Rows: T.Tensor(8, "int32"), n: T.int32
    ):
        for body in WAITS:
            with T.Kernel(1):
                body(X, Y, T.alloc_shared((64,), "float32"), T.alloc_shared((64,), "float32"), Rows, n)

    kernel, x = tilewright.compile(parts, out_idx=1, target="ascend"), np.zeros((8, 64), np.float32)
    source = deletions(kernel, [x, np.array([1, 2, 3, 2, 5, 6, 7, 8], np.int32), 6])
    assert dict(zip(WAITS, waits_of_each_kernel(source))) == WAITS
    assert source.needless() == []

    # Only the data says whether the barrier between loaded rows matters.
    assert len(deletions(kernel, [x, np.arange(8, dtype=np.int32), 6]).needless()) == 1


def test_tensors_that_overlap_are_ordered():
    @T.prim_func
    def shift(X: T.Tensor((64,), "float32"), Y: T.Tensor((64,), "float32"), Z: T.Tensor((64,), "float32")):
        with T.Kernel(1):
            x, y = T.alloc_shared((64,), "float32"), T.alloc_shared((64,), "float32")
            T.copy(Z, x)
            T.copy(x, Y)
            T.copy(X, y)
            T.copy(y, Z)

    data, z = np.zeros(72, np.float32), np.arange(64, dtype=np.float32)
    tilewright.compile(shift, target="ascend")(data[:64], data[8:], z)
    assert z.tolist() == [0] * 8 + list(range(56))
