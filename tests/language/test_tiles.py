"""Copies, views, layouts, products, reductions and scans."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
import tilewright.language as T


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape)).integers(-9, 10, shape).astype(dtype)


def test_the_rules_of_copy(target):
    @tw.jit(target=target)
    def copies(Q: T.Tensor((2, 12, 10, 8), "float32"), n: T.int32):
        Out = T.empty((6, 4, 8), "float32")
        with T.Kernel(1, threads=32):
            S = T.alloc_shared((4, 8), "float32")
            T.copy(Q[1, 3:7, 2, :], S)
            T.copy(S, Out[0, :, :])
            T.copy(Q[1, 3, 8, 2], S)  # a corner, past two edges
            T.copy(S, Out[1, 0, 0])
            T.copy(Q[0, 1 : 1 + n, 0, :], S)  # the end of a global slice is no mask
            T.copy(S, Out[2, :, :])
            T.copy(Q[1, 1 : 1 + n, 5, :], S[:n, :])
            T.copy(S, Out[3, :, :])
            T.copy(S[n : n + 4, :], Out[4, :, :])  # rows past the tile are zeros
            T.copy(Q[0, 0:4, 9, :], S[n : n + 4, :])  # and are skipped
            T.copy(S, Out[5, :, :])
        return Out

    q = numbers(2, 12, 10, 8)
    mixed = np.vstack([q[1, 1:3, 5], q[0, 3:5, 0]])
    corner, shifted = np.pad(q[1, 3, 8:, 2:], [(0, 2), (0, 2)]), np.pad(mixed[2:], [(0, 2), (0, 0)])
    expected = [q[1, 3:7, 2], corner, q[0, 1:5, 0], mixed, shifted, np.vstack([mixed[:2], q[0, :2, 9]])]
    assert_array_equal(copies(q, 2), expected)


def test_slices_see_through_names_and_keep_their_place(target):
    @tw.jit(target=target)
    def gather(X: T.Tensor((40,), "float32"), Start: T.Tensor((1,), "int64")):
        Y = T.empty((2, 8), "float32")
        with T.Kernel(1, threads=32):
            tile = T.alloc_fragment(8, "float32")
            start = T.alloc_var("int64", Start[0])
            begin = start * 2
            end = begin + 8
            window = X[start : start + 8]
            start += 100
            T.copy(X[begin:end], tile)
            T.copy(tile, Y[0, :])
            T.copy(window, Y[1, :])
        return Y

    x = numbers(40)
    assert_array_equal(gather(x, np.array([5])), [x[10:18], x[5:13]])


def test_each_thread_does_all_of_a_local_copy_reduction_or_scan(target):
    @tw.jit(target=target)
    def rows(X: T.Tensor((32, 2, 4), "float32")):
        Peaks, Running = T.empty((32, 2), "float32"), T.empty((32, 2, 4), "float32")
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            mine, peaks = T.alloc_local((2, 4), "float32"), T.alloc_local(2, "float32")
            T.copy(X[t, 0, 0], mine)
            T.fill(peaks, 6)
            T.reduce_absmax(mine, peaks, dim=1, clear=False)
            T.cumsum(mine, dim=1, reverse=True)
            T.copy(peaks, Peaks[t, :])
            T.copy(mine, Running[t, :, :])
        return Peaks, Running

    x = numbers(32, 2, 4)
    peaks, running = rows(x)
    assert_array_equal(peaks, np.maximum(abs(x).max(2), 6))
    assert_array_equal(running, x[..., ::-1].cumsum(2)[..., ::-1])


def test_transpose_reduce_and_scan_reach_any_memory(target):
    @tw.jit(target=target)
    def chain(X: T.Tensor((12, 20), "float32")):
        Sums, Peaks = T.empty((20,), "float32"), T.empty((20, 12), "float32")
        with T.Kernel(1, threads=64):
            turned = T.alloc_shared((20, 12), "float32")
            T.transpose(X, turned)
            T.reduce_sum(X, Sums, dim=0)
            T.cummax(turned, Peaks, dim=1)
        return Sums, Peaks

    x = numbers(12, 20)
    sums, peaks = chain(x)
    assert_array_equal(sums, x.sum(0))
    assert_array_equal(peaks, np.maximum.accumulate(x.T, 1))


def test_im2col_pads_strides_and_dilates(target):
    @tw.jit(target=target)
    def patches(Image: T.Tensor((2, 5, 6, 4), "float32")):
        Matrix = T.empty((16, 48), "float32")
        with T.Kernel(2, 3, threads=32) as (row, column):
            tile = T.alloc_shared((8, 16), "float32")
            T.im2col(Image, tile, row, column, 3, 2, 2, 1)
            T.copy(tile, Matrix[row * 8, column * 16])
        return Matrix

    image = numbers(2, 5, 6, 4)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    rows = [padded[n, h : h + 5 : 2, w : w + 5 : 2].ravel() for n in (0, 1) for h in (0, 2) for w in (0, 2)]
    assert_array_equal(patches(image), np.pad(rows, [(0, 8), (0, 12)]))


def test_a_product_may_go_to_shared_memory_and_clear_at_run_time(target):
    @tw.jit(target=target)
    def product(A: T.Tensor((2, 16, 32), "float16"), B: T.Tensor((16, 16), "float16")):
        C = T.empty((32, 16), "float32")
        with T.Kernel(1, threads=32):
            a, b = T.alloc_shared((2, 16, 32), "float16"), T.alloc_shared((16, 16), "float16")
            c = T.alloc_shared((32, 16), "float32")
            T.copy(A, a)
            T.copy(B, b)
            T.fill(c, 1000)
            for k in range(2):
                T.gemm(a[k, :, :], b, c, transpose_A=True, transpose_B=True, clear_accum=k == 0)
            T.copy(c, C)
        return C

    a, b = numbers(2, 16, 32, dtype=np.float16), numbers(16, 16, dtype=np.float16)
    assert_array_equal(product(a, b), a.astype(np.float32).sum(0).T @ b.T)


def test_reducers_accumulate_until_they_are_finalized(target):
    @tw.jit(target=target)
    def statistics(X: T.Tensor((6, 50), "int32")):
        Out = T.empty((3, 6), "int32")
        with T.Kernel(1, threads=64):
            total = T.alloc_reducer(6, "int32", replication="all")
            peak, parity = T.alloc_reducer(6, "int32", "max"), T.alloc_reducer(6, "int32", "bitxor")
            T.clear(total)
            T.fill(peak, 3)
            T.reducer_init(parity)
            for half in range(2):
                for i, j in T.Parallel(6, 25):
                    x = X[i, 25 * half + j]
                    total[i] = 2 * x + total[i] - 1
                    old = peak[i]
                    peak[i] = T.max(x - 5 * i, old)
                    T.reducer_update(parity[i], x)
            T.finalize_reducer(total)
            for i in T.Parallel(6):
                total[i] += 1000
            T.copy(total, Out[0, :])
            T.finalize_reducer(peak, Out[1, :])
            T.finalize_reducer(parity, Out[2, :])
        return Out

    x = numbers(6, 50, dtype=np.int32)
    peaks = np.maximum(x.max(1) - 5 * np.arange(6), 3)
    assert_array_equal(statistics(x), [2 * x.sum(1) + 950, peaks, np.bitwise_xor.reduce(x, 1)])


def test_views_share_their_bits(target):
    @tw.jit(target=target)
    def views(X):
        n = T.dynamic("n")
        X: T.Tensor((n, 8), "uint16")
        Words, Flat = T.empty((4, 4), "uint32"), T.empty((32,), "uint16")
        flat = T.reshape(X, (n * 8,))
        with T.Kernel(1, threads=32):
            shared, fragment = T.alloc_shared(32, "uint16"), T.alloc_fragment((4, 8), "uint16")
            T.copy(flat[8:40], shared)
            T.copy(T.view(T.reshape(shared, (4, 8)), dtype="uint32"), Words)
            T.copy(T.Tensor((4, 8), "uint16", shared.data), fragment)
            T.copy(T.reshape(fragment, 32), Flat)
        return Words, Flat

    x = np.arange(48, dtype=np.uint16).reshape(6, 8)
    words, flat = views(x)
    assert_array_equal(words, x[1:5].view(np.uint32))
    assert_array_equal(flat, x[1:5].ravel())


@pytest.mark.parametrize("rows", [8, T.dynamic("rows")])
def test_a_layout_moves_global_elements_and_keeps_their_guards(target, rows):
    @T.prim_func
    def program(X: T.Tensor((10, 8), "int32"), Y: T.Tensor((rows, 6), "int32")):
        with T.Kernel(1, threads=32):
            T.annotate_layout({Y: T.Layout(Y.shape, lambda i, j: [i // 4, j % 2, j // 2, i % 4])})
            for i, j in T.Parallel(10, 8):
                Y[i, j] = X[i, j]

    x, memory = numbers(10, 8, dtype=np.int32), np.full(60, 99, np.int32)
    tw.compile(program, target=target)(x, memory[:48].reshape(8, 6))
    assert_array_equal(memory, [*x[:8, :6].reshape(2, 4, 3, 2).transpose(0, 3, 2, 1).flat, *[99] * 12])


def test_a_fragment_layout_decides_which_thread_holds_an_element(target):
    @tw.jit(target=target)
    def owners(X: T.Tensor((4, 32), "int32")):
        Sums = T.empty((32,), "int32")
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            tile = T.alloc_fragment((4, 32), "int32")
            T.annotate_layout({tile: T.Fragment((4, 32), lambda i, j: (j, i))})
            T.annotate_safe_value({X: 7})
            T.copy(X[1, 0], tile)
            Sums[t] = tile[0, t] + tile[1, t] + tile[2, t] + tile[3, t]
        return Sums

    x = numbers(4, 32, dtype=np.int32)
    assert_array_equal(owners(x), x[1:].sum(0) + 7)


def test_tensors_at_run_time_addresses(target):
    if target.startswith("cuda"):
        pytest.skip("the table would hold host addresses")

    @tw.jit(target=target)
    def gather(Table: T.Tensor((2,), T.ptr), Lengths: T.Tensor((2,), "int32"), out: T.ptr):
        Out = T.make_tensor(out, (2, 4), "float32")
        with T.Kernel(2, threads=32) as row:
            source = T.make_tensor(Table[row], (Lengths[row],), "float32", strides=(2,))
            T.copy(source[0:4], Out[row, :])

    arrays, out = [numbers(8), numbers(8) + 20], np.ones((2, 4), np.float32)
    gather(np.array([array.ctypes.data for array in arrays]), np.array([4, 3], np.int32), out)
    assert_array_equal(out, [arrays[0][::2], [*arrays[1][:6:2], 0]])


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_positions_along_a_huge_axis_do_not_overflow(target, is_dynamic):
    if target != "cpu":
        pytest.skip("other targets would copy or shadow all the untouched memory")
    count, step = 3 * 2**30 + 4, 2**30
    n = T.dynamic("n", "int64") if is_dynamic else count

    @tw.jit(target=target)
    def sample(X: T.Tensor((n,), "int8")):
        Y = T.empty((4, 8), "int8")
        with T.Kernel(4, threads=32) as block:
            T.copy(X[block * step : block * step + 8], Y[block, :])
            for i in T.Parallel(8):
                place = block * step + i
                if place < n:
                    X[place] = -1
        return Y

    x = np.zeros(count, np.int8)
    x[::step] = [1, 2, 3, 4]
    assert sample(x)[:, 0].tolist() == [1, 2, 3, 4]
    assert x[3::step].tolist() == [-1] * 4


def test_a_run_time_extent_may_stand_opposite_an_extent_of_one(target):
    @tw.jit(target=target)
    def program(X: T.Tensor((3, 8), "int32"), Y: T.Tensor((3, 8), "int32"), n: T.int32):
        with T.Kernel(1):
            F = T.alloc_fragment((1, 8), "int32")
            T.copy(X[1 : 1 + n, :], F)
            T.copy(F, Y[2 : 2 + n, :])

    x, y = np.arange(24, dtype=np.int32).reshape(3, 8), np.zeros((3, 8), np.int32)
    program(x, y, 1)
    np.testing.assert_array_equal(y, [[0] * 8, [0] * 8, x[1]])


def test_a_tile_that_is_not_used_may_have_no_elements(target):
    @tw.jit(target=target)
    def program(Y: T.Tensor(4, "int32")):
        with T.Kernel(1):
            spare = T.alloc_shared((0, 8), "float32")
            T.fill(Y, len(spare.shape))

    y = np.zeros(4, np.int32)
    program(y)
    assert y.tolist() == [2] * 4


def test_a_leading_nan_loses_in_a_running_maximum(target):
    @T.prim_func
    def running(X: T.Tensor((4,), "float32")):
        with T.Kernel(1, threads=32):
            T.cummax(X)

    x = np.array([np.nan, 2, np.nan, 1], np.float32)
    tw.compile(running, target=target)(x)
    assert x.tolist() == [-np.inf, 2, 2, 2]
