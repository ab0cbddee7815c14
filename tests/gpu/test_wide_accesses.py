"""Loads that are widened although not every lane, or not every element, asks for them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright
import tilewright.language as T

VALUES = np.random.default_rng(0).integers(-9, 10, 1024).astype("float32")


def test_one_element_is_read_under_two_conditions(target):
    @T.prim_func
    def program(X: T.Tensor((1024,), "float32"), flag: T.int32, Y: T.Tensor((1024,), "float32")):
        with T.Kernel(1):
            tile = T.alloc_shared((1024,), "float32")
            T.copy(X, tile)
            for i in T.Parallel(1024):
                Y[i] = (tile[i] if flag > 0 else 0.0) + (tile[i] if X[i] > 0 else 0.0)

    kernel = tilewright.compile(program, out_idx=[2], target=target)
    for flag in (0, 1):
        assert_array_equal(kernel(VALUES, flag), VALUES * flag + np.maximum(VALUES, 0))


@pytest.mark.parametrize("length", [1021, 1024])
def test_a_strided_read_stays_within_its_tile(target, length):
    @T.prim_func
    def program(X: T.Tensor((length,), "float32"), Y: T.Tensor((256,), "float32")):
        with T.Kernel(1, threads=64):
            tile = T.alloc_shared((length,), "float32")
            T.copy(X, tile)
            for i in T.Parallel(256):
                Y[i] = tile[4 * i]

    assert_array_equal(tilewright.compile(program, out_idx=[1], target=target)(VALUES[:length]), VALUES[::4])


def test_a_named_quotient_is_computed_once_however_many_guards_use_it(target):
    @T.prim_func
    def program(X: T.Tensor((5, 1024), "float32"), parts: T.int32, Y: T.Tensor((12, 1024), "float32")):
        with T.Kernel(12, threads=64) as block:
            row = block // parts + 1
            T.copy(X[row, :], Y[block, :])

    kernel = tilewright.compile(program, out_idx=[2], target=target)
    x = np.arange(5 * 1024, dtype="float32").reshape(5, 1024)
    np.testing.assert_array_equal(kernel(x, 2), np.r_[x, 0 * x][np.arange(12) // 2 + 1])
    if target.startswith("sim"):
        assert kernel.get_kernel_source().count("parts") == 1


def test_a_gather_runs_along_its_rows_and_not_along_its_indices(target):
    @T.prim_func
    def program(X: T.Tensor((50, 256), "float16"), Rows: T.Tensor((64,), "int32"), Y: T.Tensor((64, 256), "float16")):
        with T.Kernel(1):
            tile = T.alloc_shared((64, 256), "float16")
            for i, j in T.Parallel(64, 256):
                tile[i, j] = X[Rows[i], j]
            T.copy(tile, Y)

    kernel = tilewright.compile(program, out_idx=[2], target=target)
    x, rows = (np.arange(50 * 256) % 2001).astype("float16").reshape(50, 256), np.arange(64, dtype="int32") * 7 % 50
    np.testing.assert_array_equal(kernel(x, rows), x[rows])
    if target.startswith("sim"):
        assert "X: 16-byte accesses" in str(kernel.explain())


@pytest.mark.parametrize("overwrites", [False, True])
def test_a_tensor_that_is_only_read_can_be_evicted_first(target, overwrites):
    @T.prim_func
    def program(X: T.Tensor((1020,), "float32"), Y: T.Tensor((1024,), "float32")):
        with T.Kernel(1):
            tile = T.alloc_fragment((1024,), "float32")
            if overwrites:
                T.fill(X, 3)
            T.copy(X[0], tile, eviction_policy="evict_first")
            T.copy(tile, Y)

    expected = np.full(1020, 3) if overwrites else VALUES[:1020]
    found = tilewright.compile(program, out_idx=[1], target=target)(VALUES[:1020].copy())
    assert_array_equal(found, np.pad(expected, (0, 4)))
    assert ("tw_stream(" in tilewright.compile(program, target="cuda").get_kernel_source()) != overwrites
