"""Patterns of access that must stay in registers, and those that must go through shared memory and still be right."""

import numpy as np
from numpy.testing import assert_array_equal

import tilewright
import tilewright.language as T

X = np.random.default_rng(0).integers(-9, 10, (8, 256)).astype("float32")
ROW = np.arange(1, 129, dtype="float32")


def run(program, target):
    """The result, and the fallbacks that the compiler took."""
    kernel = tilewright.compile(program, out_idx=[1], target=target)
    remarks = kernel.explain("cuda").kernels[0].remarks if target == "cpu" else kernel.explain().kernels[0].remarks
    return kernel(X), [remark.text for remark in remarks if remark.kind == "fallback"]


def test_a_serial_walk_over_rows_stays_in_registers(target):
    @T.prim_func
    def program(A: T.Tensor((8, 256), "float32"), B: T.Tensor((256,), "float32")):
        with T.Kernel(1):
            tile, total = T.alloc_fragment((8, 256), "float32"), T.alloc_fragment((256,), "float32")
            T.copy(A, tile)
            T.clear(total)
            for row in T.serial(8):
                for j in T.Parallel(256):
                    total[j] += tile[row, j] * row
            T.copy(total, B)

    result, fallbacks = run(program, target)
    assert_array_equal(result, np.arange(8) @ X)
    assert fallbacks == []


def test_a_serial_walk_over_bands_of_columns_stays_in_registers(target):
    @T.prim_func
    def program(A: T.Tensor((8, 256), "float32"), B: T.Tensor((8, 16), "float32")):
        with T.Kernel(1):
            tile, total = T.alloc_fragment((8, 256), "float32"), T.alloc_fragment((8, 16), "float32")
            T.copy(A, tile)
            T.clear(total)
            for band in T.serial(16):
                for i, j in T.Parallel(8, 16):
                    total[i, j] += tile[i, band * 16 + j]
            T.copy(total, B)

    result, fallbacks = run(program, target)
    assert_array_equal(result, X.reshape(8, 16, 16).sum(1))
    assert fallbacks == []


def test_a_rotation_reads_from_one_copy_in_shared_memory(target):
    @T.prim_func
    def program(A: T.Tensor((8, 256), "float32"), B: T.Tensor((8, 256), "float32")):
        with T.Kernel(1):
            tile, total = T.alloc_fragment((8, 256), "float32"), T.alloc_fragment((8, 256), "float32")
            T.copy(A, tile)
            T.clear(total)
            for twice in T.serial(2):
                for shift in T.serial(3):
                    for i, j in T.Parallel(8, 256):
                        total[i, j] += tile[i, (j + shift) % 256]
                for i, j in T.Parallel(8, 256):
                    tile[i, j] *= 2
            T.copy(total, B)

    result, fallbacks = run(program, target)
    assert_array_equal(result, 3 * sum(np.roll(X, -shift, 1) for shift in range(3)))
    assert [text.split()[:3] for text in fallbacks] == [["tile", "passes", "through"]]


def test_iterations_that_skip_a_shifted_read_still_run(target):
    @T.prim_func
    def program(X: T.Tensor((128,), "float32"), Y: T.Tensor((128,), "float32")):
        with T.Kernel(1):
            held = T.alloc_fragment((128,), "float32")
            T.copy(X, held)
            for i in T.Parallel(128):
                Y[i] = held[i - 1] if i > 0 else -1.0

    result = np.zeros(128, "float32")
    tilewright.compile(program, target=target)(ROW, result)
    assert_array_equal(result, [-1, *ROW[:-1]])


def test_iterations_past_the_end_of_a_fragment_still_run(target):
    @T.prim_func
    def program(X: T.Tensor((128,), "float32"), Y: T.Tensor((200,), "float32"), Z: T.Tensor((128,), "float32")):
        with T.Kernel(1):
            held = T.alloc_fragment((128,), "float32")
            for i in T.Parallel(200):
                if i < 128:
                    held[i] = X[i]
                Y[i] = i
            T.copy(held, Z)

    counted, copied = np.zeros(200, "float32"), np.zeros(128, "float32")
    tilewright.compile(program, target=target)(ROW, counted, copied)
    assert_array_equal(counted, np.arange(200))
    assert_array_equal(copied, ROW)


def test_a_fragment_that_each_thread_fills_for_itself_is_private(target):
    @T.prim_func
    def program(A: T.Tensor((8, 256), "float32"), B: T.Tensor((256,), "float32")):
        with T.Kernel(1, threads=256):
            tx = T.get_thread_binding()
            own = T.alloc_fragment((8,), "float32")
            if tx < 128:
                T.copy(A[0, :128], B[:128])
            else:
                T.sync_threads()
                for row in T.serial(8):
                    own[row] = A[row, tx]
                B[tx] = own[2] - own[7]

    result, fallbacks = run(program, target)
    assert_array_equal(result, np.concatenate([X[0, :128], (X[2] - X[7])[128:]]))
    assert fallbacks == []


def test_an_iteration_that_several_threads_run_adds_to_their_variables_once(target):
    @T.prim_func
    def program(X: T.Tensor((4,), "int32"), Y: T.Tensor((2,), "int32")):
        with T.Kernel(1):
            everywhere, part = T.alloc_fragment((4,), "int32"), T.alloc_var("int32")
            for i in T.Parallel(4):
                everywhere[i] = X[i]
                part += X[i]
            T.atomic_add(Y[0], part)
            Y[1] = everywhere[2]

    result = np.zeros(2, "int32")
    tilewright.compile(program, target=target)(np.array([1, 2, 3, 4], "int32"), result)
    assert result.tolist() == [10, 3]


def test_an_axis_that_each_iteration_walks_along_stays_in_one_thread():
    @tilewright.jit(target="sim")
    def mix(X: T.Tensor((4, 1024), "float32"), W: T.Tensor((4, 4), "float32")):
        Y = T.empty((4, 1024), "float32")
        with T.Kernel(1, threads=128):
            rows, mixed = T.alloc_fragment((4, 1024), "float32"), T.alloc_fragment((4, 1024), "float32")
            T.copy(X, rows)
            for i, j in T.Parallel(4, 1024):
                mixed[i, j] = 0
                for k in range(4):
                    mixed[i, j] += W[i, k] * rows[k, j]
            T.copy(mixed, Y)
        return Y

    x, w = np.arange(4096, dtype=np.float32).reshape(4, 1024), np.arange(16, dtype=np.float32).reshape(4, 4)
    assert_array_equal(mix(x, w), w @ x)
    assert not [remark for remark in mix.compile().explain().remarks if remark.kind == "fallback"]
