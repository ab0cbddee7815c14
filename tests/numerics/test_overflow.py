"""Signed values wrap, even where the compiler could draw conclusions from their not doing so."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright
import tilewright.language as T

COUNT = 256
# Of a position and of data. Each serves for NumPy's arrays too.
HASHES = {
    "remainder": lambda i, x: (x * 1000003 + 12345) % 7,
    "remainder of a position": lambda i, x: (i * 16777215 + 5) % 9,
    "quotient": lambda i, x: x * 12 // 4,
    "sign": lambda i, x: (i * 16000001 < 0) * 1,
    "carry": lambda i, x: (x + 2**30 > x) * 1,
    "magnitude": lambda i, x: abs(i * 16000001),
    "half of the least number's magnitude": lambda i, x: abs(x << 31) // 2,
    "mixed bits": lambda i, x: ((i * 12582917) ^ (i * 15485863)) % 97,
    "high bits": lambda i, x: (i * 15485863) >> 7,
}


@pytest.fixture
def x():
    return np.random.default_rng(0).integers(-(2**31), 2**31, COUNT).astype(np.int32)


def test_values_wrap(target, x):
    @T.prim_func
    def hashes(X: T.Tensor(COUNT, "int32"), Y: T.Tensor((len(HASHES) + 1, COUNT), "int64")):
        with T.Kernel(1):
            for i in T.Parallel(COUNT):
                for row, function in enumerate(HASHES.values()):
                    Y[row, i] = function(i, X[i])
                named = X[i] * 31
                Y[len(HASHES), i] = named + 1

    *found, widened = tilewright.compile(hashes, -1, target=target)(x)
    for row, (name, function) in zip(found, HASHES.items(), strict=True):
        assert_array_equal(row, function(np.arange(COUNT, dtype=np.int32), x), name)
    assert_array_equal(widened, x * 31 + 1)


def test_a_hash_wraps_in_an_index_a_condition_and_a_variable(target, x):
    @T.prim_func
    def buckets(X: T.Tensor(COUNT, "int32"), Y: T.Tensor((4, COUNT), "int32")):
        with T.Kernel(1, threads=COUNT):
            i = T.get_thread_binding()
            scrambled = i * 15485863
            Y[0, i] = X[(X[i] * 31 + 100) % 97]
            Y[1, i] = X[scrambled % 97]
            Y[2, i] = T.if_then_else(scrambled < 0, 1, 0)
            state = T.alloc_var("int32", init=i)
            for _ in T.serial(9):
                state = state * 33 + 7
            Y[3, i] = state % 7

    i = state = np.arange(COUNT, dtype=np.int32)
    for _ in range(9):
        state = state * 33 + 7
    expected = [x[(x * 31 + 100) % 97], x[i * 15485863 % 97], i * 15485863 < 0, state % 7]
    assert_array_equal(tilewright.compile(buckets, -1, target=target)(x), expected)


def test_a_name_wraps_as_a_value_though_it_is_an_index_too(target, x):
    @T.prim_func
    def both(X: T.Tensor(COUNT, "int32"), Y: T.Tensor((3, COUNT), "int64")):
        with T.Kernel(1):
            for i in T.Parallel(COUNT):
                scaled = X[i] * 12
                Y[0, i], Y[1, i], Y[2, i] = scaled // 4, scaled + 1, X[scaled % COUNT]

    assert_array_equal(tilewright.compile(both, -1, target=target)(x), [x * 12 // 4, x * 12 + 1, x[x * 12 % COUNT]])


def test_a_condition_on_data_sees_it_wrap(target, x):
    @T.prim_func
    def carries(X: T.Tensor(COUNT, "int32"), Y: T.Tensor((3, COUNT), "int32")):
        with T.Kernel(1):
            for i in T.Parallel(COUNT):
                before = X[i]
                after = before + 2**30
                Y[0, i] = T.if_then_else(after < before, 2**31 - 1, after)
                Y[1, i] = 1 if T.cast(X[i] * 6, "float32") > 0.5 else 0
                Y[2, i] = 0
                if X[i] * 12 // 4 == X[i] * 3:
                    Y[2, i] = 1

    expected = [np.minimum(x.astype(np.int64) + 2**30, 2**31 - 1), x * 6 > 0, x * 12 // 4 == x * 3]
    assert_array_equal(tilewright.compile(carries, -1, target=target)(x), expected)


def test_sums_of_tiles_wrap(target, x):
    @T.prim_func
    def sums(X: T.Tensor((16, 16), "int32"), Y: T.Tensor((4, 16), "int64")):
        with T.Kernel(1):
            tile, product = T.alloc_shared((16, 16), "int32"), T.alloc_fragment((16, 16), "int32")
            total, gathered = T.alloc_fragment(16, "int32"), T.alloc_reducer(16, "int32")
            T.copy(X, tile)
            T.reduce_sum(tile, total)
            T.gemm(tile, tile, product, clear_accum=True)
            T.clear(gathered)
            for i, j in T.Parallel(16, 16):
                gathered[i] += tile[i, j] * 12 // 4
            T.finalize_reducer(gathered)
            T.cumsum(tile)
            for row, result in enumerate([total, gathered, product[0, :], tile[15, :]]):
                T.copy(result, Y[row, :])

    x = x.reshape(16, 16)
    expected = np.array([x.sum(1), (x * 12 // 4).sum(1), (x @ x)[0], x.sum(0)]).astype(np.int32)
    assert_array_equal(tilewright.compile(sums, -1, target=target)(x), expected)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("use", ["an address", "a branch", "a choice", "a loop"])
def test_the_simulator_reports_an_overflow_that_is_assumed_away(use, dtype, monkeypatch):
    @T.prim_func
    def strided(stride: T.dtype(dtype), Y: T.Tensor(COUNT, "int32")):
        with T.Kernel(1):
            for i in T.Parallel(4):
                if use == "an address":
                    Y[i * stride] = 1
                elif use == "a choice":
                    Y[i] = T.if_then_else(i * stride < 100, 1, 2)
                elif use == "a loop":
                    for k in T.serial(T.min(i * stride, 3)):
                        Y[i] += k
                elif i * stride < 100:
                    Y[i] = 1

    kernel, y, limit = tilewright.compile(strided, target="sim"), np.zeros(COUNT, np.int32), np.iinfo(dtype).max
    kernel(limit // 3, y)
    with pytest.raises(tilewright.KernelFault, match=r"(?s)signed integer overflow.*i \* stride.*thread 3 of block"):
        kernel(limit // 3 + 1, y)
    monkeypatch.setenv("TILEWRIGHT_SIM_SKIP", "overflow")
    kernel(limit // 3 + 1, y)


@pytest.mark.parametrize("window", [-(2**31), 20, 2**31 - 1])
def test_a_loop_is_split_at_a_mask_without_overflow(target, window):
    @T.prim_func
    def counts(window: T.int32, Y: T.Tensor(128, "int32")):
        with T.Kernel(1):
            seen = T.alloc_fragment(128, "int32")
            T.clear(seen)
            for step in T.serial(8):
                for i in T.Parallel(128):
                    seen[i] += T.if_then_else(step * 64 - i - 100 < window, 1, 0)
            T.copy(seen, Y)

    expected = (np.arange(8)[:, None] * 64 - np.arange(128) - 100 < window).sum(0)
    y = np.zeros(128, "int32")
    tilewright.compile(counts, target=target)(window, y)
    assert_array_equal(y, expected)
