"""Products, reductions and vector loops, at sizes that fit no vector."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tl
import tilewright.language as T


def run(program, *inputs):
    return tl.compile(program, out_idx=[-1], target="cpu")(*inputs)


def whole_numbers(shape, dtype, seed=0):
    """Small enough that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(getattr(ml_dtypes, dtype, dtype))


@pytest.mark.parametrize(
    ("dtype", "sums", "transpose_a", "transpose_b", "tile"),
    [
        ("float32", "float32", False, False, (32, 32, 16)),
        ("float32", "float32", True, True, (13, 31, 19)),
        ("float16", "float16", False, True, (16, 24, 32)),
        ("bfloat16", "float32", True, False, (1, 64, 8)),
        ("float8_e4m3fn", "float32", False, True, (16, 16, 32)),
        ("int8", "int32", False, True, (7, 16, 32)),
        ("float64", "float64", False, True, (8, 19, 16)),
    ],
)
def test_product(dtype, sums, transpose_a, transpose_b, tile):
    m, n, k = 37, 70, 45
    rows, columns, depth = tile

    def flip(pair, transposed):
        return pair[::-1] if transposed else pair

    @T.prim_func
    def program(
        A: T.Tensor(flip((m, k), transpose_a), dtype),
        B: T.Tensor(flip((k, n), transpose_b), dtype),
        C: T.Tensor((m, n), sums),
    ):
        with T.Kernel(T.ceildiv(m, rows), T.ceildiv(n, columns)) as (i, j):
            a = T.alloc_shared(flip((rows, depth), transpose_a), dtype)
            b = T.alloc_shared(flip((depth, columns), transpose_b), dtype)
            c = T.alloc_fragment((rows, columns), sums)
            for step in T.Pipelined(T.ceildiv(k, depth), num_stages=2):
                T.copy(A[flip((i * rows, step * depth), transpose_a)], a)
                T.copy(B[flip((step * depth, j * columns), transpose_b)], b)
                T.gemm(a, b, c, transpose_a, transpose_b, clear_accum=step == 0)
            T.copy(c, C[i * rows, j * columns])

    a, b = whole_numbers((m, k), dtype, 1), whole_numbers((k, n), dtype, 2)
    c = run(program, a.T.copy() if transpose_a else a, b.T.copy() if transpose_b else b)
    assert_array_equal(c, a.astype(float) @ b.astype(float))


def test_product_of_tiles_that_are_also_read_and_viewed():
    @T.prim_func
    def program(X: T.Tensor((2, 16, 32), "float16"), Out: T.Tensor((2, 16, 16), "float32")):
        with T.Kernel(2) as half:
            x = T.alloc_shared((2, 16, 32), "float16")
            c = T.alloc_fragment((16, 16), "float32")
            T.copy(X, x)
            for i, j in T.Parallel(16, 16):
                c[i, j] = T.view(x, (2, 16, 32), "uint16")[0, i, j] % 7
            T.gemm(x[half, :, 0:16], x[1, :, 16:32], c)
            T.copy(c, Out[half, :, :])

    x = whole_numbers((2, 16, 32), "float16")
    assert_array_equal(run(program, x), x.view(np.uint16)[0, :, :16] % 7 + x[:, :, :16] @ x[1, :, 16:])


@pytest.mark.parametrize("shape", [(3, 1024), (21, 19)])
def test_reductions_and_scans(shape):
    rows, columns = shape

    @T.prim_func
    def program(X: T.Tensor(shape, "float32"), Out: T.Tensor((5, rows, columns), "float32")):
        with T.Kernel(1):
            x = T.alloc_fragment(shape, "float32")
            across = T.alloc_fragment((rows,), "float32")
            down = T.alloc_fragment((columns,), "float32")
            positive = T.alloc_reducer((rows,), "float32", "sum")
            T.copy(X, x)
            T.fill(across, 2)
            T.reduce_sum(x, across, dim=1, clear=False)
            T.reduce_absmax(x, down, dim=0)
            T.clear(positive)
            for i, j in T.Parallel(rows, columns):
                if x[i, j] > 0:
                    positive[i] += x[i, j]
            T.finalize_reducer(positive)
            for i, j in T.Parallel(rows, columns):
                Out[0, i, j] = across[i]
                Out[1, i, j] = down[j]
                Out[2, i, j] = positive[i]
            T.cumsum(x, dim=0)
            T.copy(x, Out[3, :, :])
            T.cumsum(x, dim=1, reverse=True)
            T.copy(x, Out[4, :, :])

    x = whole_numbers(shape, "float32")
    expected = np.broadcast_arrays(
        x.sum(1, keepdims=True) + 2,
        abs(x).max(0),
        x.clip(0).sum(1, keepdims=True),
        x.cumsum(0),
        x.cumsum(0)[:, ::-1].cumsum(1)[:, ::-1],
    )
    assert_array_equal(run(program, x), expected)


def test_long_sum_of_narrow_floats_does_not_stall():
    @T.prim_func
    def program(Out: T.Tensor((1,), "bfloat16")):
        with T.Kernel(1):
            ones = T.alloc_fragment((32768,), "bfloat16")
            total = T.alloc_fragment((1,), "bfloat16")
            T.fill(ones, 1)
            T.reduce_sum(ones, total, dim=0)
            T.copy(total, Out)

    assert run(program)[0] == 32768


def test_loops_that_look_at_each_others_neighbours_stay_apart():
    @T.prim_func
    def program(X: T.Tensor((64,), "int32"), Out: T.Tensor((64,), "int32")):
        with T.Kernel(1, threads=1):
            a = T.alloc_shared((64,), "int32")
            b = T.alloc_shared((64,), "int32")
            T.copy(X, a)
            for i in T.Parallel(64):
                b[i] = a[63 - i]
            for i in T.Parallel(64):
                a[i] = b[i] * 2
            for i in T.serial(1, 64):
                a[i] += a[i - 1]
            T.copy(a, Out)

    x = whole_numbers(64, "int32")
    assert_array_equal(run(program, x), (2 * x[::-1]).cumsum())


def test_ragged_dynamic_and_unaligned_tensors():
    m, n = T.dynamic("m, n")

    @T.prim_func
    def program(X: T.Tensor((m, n), "float32"), Out: T.Tensor((n, m), "float32")):
        with T.Kernel(T.ceildiv(m, 16), T.ceildiv(n, 20)) as (row, column):
            tile = T.alloc_shared((16, 20), "float32")
            T.copy(X[row * 16 - 1, column * 20 + 1], tile)
            for j, i in T.Parallel(20, 16):
                Out[column * 20 + j, row * 16 + i] = T.if_then_else(tile[i, j] > 0, tile[i, j], X[row * 16 + i, 0])

    kernel = tl.compile(program, out_idx=[1], target="cpu")
    for shape in [(1, 1), (48, 64), (35, 43)]:
        x = np.zeros(shape[0] * shape[1] + 1, np.float32)[1:].reshape(shape)
        x[:] = whole_numbers(shape, "float32")
        shifted = np.pad(x, 1)[:-2, 2:]
        assert_array_equal(kernel(x), np.where(shifted > 0, shifted, x[:, :1]).T)


def test_stray_indices_and_division_by_zero_do_no_harm():
    @T.prim_func
    def program(Index: T.Tensor((32,), "int32"), Out: T.Tensor((32,), "int32")):
        with T.Kernel(1, threads=32):
            tx = T.get_thread_binding()
            S = T.alloc_shared((32,), "int32")
            own = T.alloc_local((4,), "int32")
            S[tx] = tx
            S[Index[tx]] = 100 // Index[tx] + S[Index[tx]] + Index[tx] % (Index[tx] // 2**30)
            T.atomic_add(S[Index[tx]], 1)
            own[Index[tx]] = 1
            Out[tx] = S[tx] + own[Index[tx]] * 0

    index = np.resize(np.array([0, 2**31 - 1, -(2**31), 10**8, -(10**8)], np.int32), 32)
    assert_array_equal(run(program, index)[1:], np.arange(1, 32))


def test_tiles_larger_than_a_stack():
    size = 4 << 20

    @T.prim_func
    def program(Out: T.Tensor((2,), "int32")):
        with T.Kernel(2) as block:
            tile = T.alloc_fragment((size,), "int32")
            for i in T.Parallel(size):
                tile[i] = i
            Out[block] = tile[size - 1 - block]

    assert_array_equal(run(program), [size - 1, size - 2])


def test_offsets_past_32_bits():
    rows, columns = 5, 1 << 30

    @T.prim_func
    def program(X: T.Tensor((rows, columns), "uint8"), Out: T.Tensor((rows, 32), "uint8")):
        with T.Kernel(rows) as row:
            T.copy(X[row, columns - 32 : columns], Out[row, :])

    x = np.zeros((rows, columns), np.uint8)  # only the pages that are touched take memory
    x[:, -32:] = np.arange(rows * 32).reshape(rows, 32)
    assert_array_equal(run(program, x), x[:, -32:])


def test_four_bit_and_bool_elements_from_many_blocks():
    @T.prim_func
    def program(Packed: T.Tensor((33,), "uint8"), Keep: T.Tensor((66,), "bool"), Out: T.Tensor((33,), "uint8")):
        with T.Kernel(6) as block:
            tile = T.alloc_shared((11,), "int4")
            T.copy(T.view(Packed, (66,), "int4")[block * 11], tile)
            for i in T.Parallel(11):
                at = block * 11 + i
                T.view(Out, (66,), "int4")[at] = T.if_then_else(Keep[at], tile[i] >> 1, 0)

    rng = np.random.default_rng(0)
    values, keep = rng.integers(-8, 8, 66), rng.random(66) < 0.7

    def pack(x):
        return (x[::2] & 15 | (x[1::2] & 15) << 4).astype(np.uint8)

    assert_array_equal(run(program, pack(values), keep), pack(np.where(keep, values >> 1, 0)))


def test_run_time_extents_and_scratch_between_kernels():
    n = T.dynamic("n")

    @T.prim_func
    def program(X: T.Tensor((3, n), "int32"), Out: T.Tensor((3,), "int32")):
        squares = T.alloc_global((3, n), "int32")
        with T.Kernel(1):
            for i, j in T.Parallel(3, n):
                squares[i, j] = X[i, j] * X[i, j]
        with T.Kernel(3) as row:
            total = T.alloc_reducer((1,), "int32", "sum")
            T.clear(total)
            for j in T.Parallel(n - 2):
                total[0] += squares[row, j]
            T.finalize_reducer(total)
            Out[row] = total[0]

    kernel = tl.compile(program, out_idx=[1], target="cpu")
    for columns in (1, 7, 34, 77):
        x = whole_numbers((3, columns), "int32")
        assert_array_equal(kernel(x), (x[:, :-2] ** 2).sum(1))


def test_tensor_that_overlaps_another_is_read_before_it_is_written():
    @T.prim_func
    def program(X: T.Tensor((64,), "int32"), Y: T.Tensor((64,), "int32")):
        with T.Kernel(1):
            tile = T.alloc_shared((64,), "int32")
            T.copy(X, tile)
            T.sync_threads()
            T.copy(tile, Y)

    memory = np.arange(70, dtype=np.int32)
    tl.compile(program, target="cpu")(memory[:64], memory[6:])
    assert_array_equal(memory[6:], np.arange(64))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_formula_rounds_alike_in_any_loop(dtype):
    """Both products are 1 - eps^2, which is lost unless the product is fused."""

    @T.prim_func
    def formulas(A: T.Tensor((4, 19), dtype), B: T.Tensor((4, 19), dtype), Y: T.Tensor((5, 19), dtype), n: T.int32):
        with T.Kernel(1):
            for i in T.Parallel(19):
                total = T.alloc_var(dtype, A[0, i] * B[0, i])
                total -= A[1, i] * B[1, i]
                Y[0, i] = total
                product = A[2, i] * B[2, i]
                Y[1, i] = product - 1
                Y[2, i] = A[0, i] * B[0, i]
                Y[3, i] = A[3, i] * B[3, i]
                Y[4, i] = 1 - A[3, i] * B[3, i]
            for k in T.serial(1, n):
                for i in T.Parallel(19):
                    Y[2, i] -= A[k, i] * B[k, i]
                    Y[3, i] -= 1

    eps = np.finfo(dtype).eps
    y = np.ones((5, 19), dtype)
    tl.compile(formulas, target="cpu")(np.full((4, 19), 1 + eps, dtype), np.full((4, 19), 1 - eps, dtype), y, 2)
    lost = y[4, 0]
    assert lost in (eps * eps, 0)  # the second on a processor that cannot fuse
    assert (y == np.array([lost, 0, lost, 0, lost])[:, None]).all()
