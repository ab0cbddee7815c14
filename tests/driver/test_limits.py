"""Programs that are large, but within the stated limits, run. `tests/language/test_errors.py` has those past them."""

import numpy as np
import pytest

import tilewright
import tilewright.language as T
from bench.scaling import COLUMNS, ROWS, SHAPES


def test_a_fragment_of_1024_by_1024(target):
    @T.prim_func
    def sums(X: T.Tensor((1024, 1024), "float32"), Y: T.Tensor((1024,), "float32")):
        with T.Kernel(1, threads=256):
            tile, total = T.alloc_fragment((1024, 1024), "float32"), T.alloc_fragment((1024,), "float32")
            T.copy(X, tile)
            T.reduce_sum(tile, total, dim=1)
            T.copy(total, Y)

    x = np.random.default_rng(0).integers(100, size=(1024, 1024)).astype("float32")
    np.testing.assert_array_equal(tilewright.compile(sums, out_idx=-1, target=target)(x), x.sum(1))


def test_loops_and_branches_nested_deep(target):
    @T.macro
    def nest(X, tile, depth):
        if depth == 0:
            for i in T.Parallel(64):
                X[i] += tile[63 - i]
        else:
            for _ in T.serial(X[64]):
                if X[65] > depth:
                    nest(X, tile, depth - 1)

    @T.prim_func
    def deep(X: T.Tensor((66,), "int32")):
        with T.Kernel(1, threads=64):
            tile = T.alloc_shared((64,), "int32")
            T.copy(X[:64], tile)
            nest(X, tile, 60)

    x = np.array([*range(64), 1, 100], "int32")
    tilewright.compile(deep, target=target)(x)
    assert (x[:64] == 63).all()


def test_a_variable_set_at_every_depth(target):
    @T.macro
    def nest(X, v, depth):
        if depth > 0:
            for _ in T.serial(X[64]):
                v[0] = X[64] + depth
                nest(X, v, depth - 1)

    @T.prim_func
    def deep(X: T.Tensor((65,), "int32"), Y: T.Tensor((64,), "int32")):
        with T.Kernel(1, threads=64):
            v = T.alloc_local(1, "int32")
            v[0] = T.get_thread_binding()
            X[v[0]] = v[0]
            v[0] = 0
            nest(X, v, 50)
            if v[0] == 2:  # all threads agree by now
                for i in T.Parallel(64):
                    Y[i] = X[63 - i]

    x, y = np.ones(65, "int32"), np.zeros(64, "int32")
    tilewright.compile(deep, target=target)(x, y)
    np.testing.assert_array_equal(y, np.arange(64)[::-1])


@pytest.mark.parametrize("shape", ["fragments", "shared"])
def test_a_long_chain_of_tiles(shape, target):
    x = np.arange(ROWS * COLUMNS, dtype="float32").reshape(ROWS, COLUMNS)
    y = tilewright.compile(SHAPES[shape](100), out_idx=-1, target=target)(x)
    np.testing.assert_array_equal(y[:8], x[:8] + 99)


def test_a_long_stretch_that_needs_no_barrier():
    x, y = np.full((ROWS, COLUMNS), 3 * COLUMNS, "float32"), np.zeros((ROWS, COLUMNS), "float32")
    tilewright.compile(SHAPES["branches"](5 * COLUMNS), target="sim")(x, y)
    assert (y == 3).all()


def test_unrolling_without_end_is_refused():
    with pytest.raises(tilewright.CompileError, match="at most 200000 statements"):

        @T.prim_func
        def endless(X: T.Tensor((1,), "int32")):
            with T.Kernel(1):
                for _ in iter(int, 1):
                    X[0] = 0
