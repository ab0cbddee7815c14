"""What a call checks, and how it finds the dynamic sizes. The plan is the same on every target, so most use `sim`."""

import numpy as np
import pytest

import tilewright
import tilewright.language as T


def add_rows(target="sim", **options):
    m, n = T.dynamic("m, n")

    @T.prim_func
    def add_rows(A: T.Tensor((m, n), "float32"), row: T.Tensor((n,), "float32"), C: T.Tensor((m, n), "float32")):
        with T.Kernel(m, T.ceildiv(n, 128), threads=32) as (i, b):
            for j in T.Parallel(128):
                C[i, b * 128 + j] = A[i, b * 128 + j] + row[b * 128 + j]

    return tilewright.compile(add_rows, target=target, **options)


def ramp(*shape, dtype="float32"):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def read_only(array):
    array.flags.writeable = False
    return array


A, ROW = ramp(3, 4), ramp(4)
PACKED_RECORDS = np.zeros(4, "f4,u1")["f0"]
OFF_BY_A_BYTE = np.zeros(17, "uint8")[1:].view("float32")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((A, ROW), TypeError, r"add_rows\(A, row, C\) takes 3 arguments, not 2"),
        ((A, [1, 2, 3, 4], A), TypeError, "row must be a tensor, not list"),
        ((A, None, A), TypeError, "row must be a tensor, not None"),
        ((A, ROW.astype("float16"), A), TypeError, "row must hold float32, not float16"),
        ((A, ROW.astype("complex64"), A), TypeError, "row holds complex64, which kernels do not have"),
        ((A, ROW.astype(">f4"), A), TypeError, "row is big-endian"),
        ((A, A, A), ValueError, r"row must have the shape \(n\), of rank 1, not \(3, 4\)"),
        ((A, ramp(5), A), ValueError, r"row must have the shape \(n\), not \(5\), where n = 4 \(from A\)"),
        ((ramp(4, 3).T, ROW, A), ValueError, r"A must be contiguous, but has the strides \(1, 3\)"),
        ((A, ROW[::-1], A), ValueError, "row has a negative stride"),
        ((A, PACKED_RECORDS, A), ValueError, "row has a stride that is not a whole number of elements"),
        ((A, OFF_BY_A_BYTE, A), ValueError, "row starts in the middle of a float32"),
        ((A, ROW, read_only(ramp(3, 4))), ValueError, "C is read-only, but the kernel writes it"),
        ((A, np.zeros((1,) * 13, "float32"), A), ValueError, "row .*at most 12 axes"),
        ((A, np.broadcast_to(ROW[0], 2**31), A), ValueError, r"row must have the shape \(n\), not \(2147483648\)"),
        ((np.broadcast_to(ROW, (2**31, 4)), ROW, A), ValueError, "A makes m = 2147483648, which does not fit int32"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_runs(arguments, error, message):
    with pytest.raises(error, match=message):
        add_rows()(*arguments)
    np.testing.assert_array_equal(A, ramp(3, 4))


def test_keywords_are_refused():
    with pytest.raises(TypeError, match="takes its arguments by position"):
        add_rows()(A, ROW, C=A)


def test_a_wrong_count_mentions_the_outputs():
    with pytest.raises(TypeError, match=r"add_rows\(A, row\) takes 2 arguments, not 3; it allocates and returns C"):
        add_rows(out_idx=-1)(A, ROW, A)


@pytest.mark.parametrize(
    ("out_idx", "message"), [(3, "out_idx holds 3, but add_rows has 3 parameters"), ([2, -1], "out_idx names C twice")]
)
def test_a_wrong_out_idx_is_refused(out_idx, message):
    with pytest.raises(ValueError, match=message):
        add_rows(out_idx=out_idx)


def test_a_size_that_no_input_gives_is_a_compile_error():
    with pytest.raises(tilewright.CompileError, match="no input of add_rows gives the size m"):
        add_rows(out_idx=[0, 2])


def test_every_size_and_alignment_works(target):
    kernel = add_rows(target, out_idx=-1)
    for m, n, offset in [(2, 256, 0), (2, 256, 1), (3, 131, 0), (0, 8, 0), (2, 0, 0)]:
        a = ramp(m * n + offset)[offset:].reshape(m, n)
        np.testing.assert_array_equal(kernel(a, read_only(ramp(n))), a + ramp(n))


def test_an_axis_of_one_may_have_any_stride():
    np.testing.assert_array_equal(add_rows(out_idx=-1)(ramp(5, 8)[2:3, :4], ROW), ramp(5, 8)[2:3, :4] + ROW)


def test_sizes_are_solved_from_linear_extents_and_strides(target):
    m, k, pitch = T.dynamic("m, k, pitch")

    @T.prim_func
    def sizes(
        A: T.Tensor((k * m,), "int8"),
        B: T.StridedTensor((2 * m + 1, 2), (pitch, 1), "int8"),
        Out: T.Tensor((m + k, 3), "int32"),
    ):
        with T.Kernel(m + k, threads=1) as i:
            Out[i, 0], Out[i, 1], Out[i, 2] = m, k, pitch

    kernel = tilewright.compile(sizes, out_idx=-1, target=target)
    assert kernel(np.zeros(12, "int8"), np.zeros((7, 9), "int8")[:, :2]).tolist() == [[3, 4, 9]] * 7
    with pytest.raises(ValueError, match=r"B must have the shape \(2 \* m \+ 1, 2\), not \(8, 2\)"):
        kernel(np.zeros(12, "int8"), np.zeros((8, 2), "int8"))
    with pytest.raises(ValueError, match="B has a negative stride"):
        kernel(np.zeros(12, "int8"), np.zeros((7, 2), "int8")[::-1])
    assert kernel.params[2].shape[0].evaluate({"m": 3, "k": 4}) == 7


@pytest.mark.parametrize("n", [2**29, 2**30])
def test_scratch_whose_size_would_overflow_is_refused(target, n):
    @T.prim_func
    def cube(Y: T.Tensor((1,), "float32"), n: T.int32):
        Z = T.alloc_global((n, n, n), "float32", zeroed=True)
        with T.Kernel(1, threads=1):
            Y[0] = Z[0, 0, 0]

    with pytest.raises(ValueError, match=f"cube: Z is too large for any memory, where n = {n}"):
        tilewright.compile(cube, out_idx=0, target=target)(n)


def test_a_stride_comes_from_an_axis_that_is_stepped_along():
    m, pitch = T.dynamic("m, pitch")

    @T.prim_func
    def last(A: T.StridedTensor((1, 2), (pitch, 1), "int32"), B: T.StridedTensor((m, 2), (pitch, 1), "int32")):
        with T.Kernel(1, threads=1):
            A[0, 0] = B[m - 1, 1]

    a = np.zeros((1, 2), "int32")
    tilewright.compile(last, target="sim")(a, ramp(3, 5, dtype="int32")[:, :2])
    assert a[0, 0] == 11


def test_none_stands_for_a_tensor_that_is_never_touched(target):
    n, unused = T.dynamic("n, unused")

    @T.prim_func
    def fill(Bias: T.Tensor((n, unused), "float32"), Y: T.Tensor((n,), "int32")):
        with T.Kernel(n, threads=1) as i:
            Y[i] = n + unused

    y = np.zeros(3, "int32")
    tilewright.compile(fill, target=target)(None, y)
    assert y.tolist() == [3, 3, 3]


def echo(dtype, target="sim"):
    @T.prim_func
    def echo(x: T.dtype(dtype), Y: T.Tensor((1,), dtype)):
        with T.Kernel(1, threads=1):
            Y[0] = x

    return tilewright.compile(echo, out_idx=-1, target=target)


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        ("int8", np.int64(-128), -128),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("bool", np.True_, True),
        ("float16", 0.1, np.float16(0.1)),
        ("bfloat16", 257, 256),
        ("float64", np.float32(0.5), 0.5),
    ],
)
def test_scalars_arrive_in_their_type(target, dtype, given, expected):
    assert echo(dtype, target)(given)[0] == expected


@pytest.mark.parametrize(
    ("dtype", "given", "error", "message"),
    [
        ("int32", 1.0, TypeError, "x must be a scalar of int32, not 1.0"),
        ("int32", 2**31, ValueError, "x is 2147483648, which does not fit int32"),
        ("uint64", -1, ValueError, "x is -1, which does not fit uint64"),
        ("int64", 2**64, ValueError, "x does not fit 64 bits"),
        ("float32", "1", TypeError, "x must be a number, not str"),
        ("float32", None, TypeError, "x must be a scalar of float32, not None"),
    ],
)
def test_a_wrong_scalar_is_refused(dtype, given, error, message):
    with pytest.raises(error, match=message):
        echo(dtype)(given)


def test_preconditions_and_sizes_of_outputs_are_checked():
    @T.prim_func
    def count(n: T.int32, step: T.int32, Y: T.Tensor((4,), "int32")):
        with T.Kernel(n // step, threads=1) as i:
            T.assume(n % 4 == 0)
            Y[i] = i

    kernel = tilewright.compile(count, out_idx=-1, target="sim")
    assert kernel(8, 2).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match=r"(?s)test_arguments.py:\d+.*n % 4 == 0, where n = 6"):
        kernel(6, 2)


def test_a_pointer_takes_a_tensor(target):
    @T.prim_func
    def bump(p: T.ptr, n: T.int32):
        X = T.make_tensor(p, (n,), "float32")
        with T.Kernel(n, threads=1) as i:
            X[i] += 1

    x = ramp(5)
    kernel = tilewright.compile(bump, target=target)
    kernel(x, 4)
    assert x.tolist() == [1, 2, 3, 4, 4]
    with pytest.raises(ValueError, match="p has a negative stride"):
        kernel(x[::-1], 4)


def test_an_int64_grid_is_never_cut_to_fit(target):
    @T.prim_func
    def mark(X: T.Tensor((4,), "int32"), blocks: T.int64, wanted: T.bool):
        if wanted:
            with T.Kernel(blocks, threads=1) as b:
                X[b] = 1

    kernel, x = tilewright.compile(mark, target=target), np.zeros(4, "int32")
    with pytest.raises(ValueError, match=r"(?s)must be below 2\^31.*blocks = 4294967297"):
        kernel(x, 2**32 + 1, True)
    kernel(x, 2**32 + 1, False)
    kernel(x, 3, True)
    assert x.tolist() == [1, 1, 1, 0]


def test_a_grid_does_not_wrap(target):
    @T.prim_func
    def mark(X: T.Tensor((4,), "int32"), side: T.int32, share: T.int32):
        with T.Kernel(side * side // share, threads=1) as b:
            X[b] = 1

    kernel, x = tilewright.compile(mark, target=target), np.zeros(4, "int32")
    with pytest.raises(ValueError, match=r"must be below 2\^31"):
        kernel(x, 2**16, 2**31 - 1)
    kernel(x, 2**15, 2**29)
    assert x.tolist() == [1, 1, 0, 0]


def test_four_bit_tensors_come_and_go_as_bytes(target):
    n = T.dynamic("n")

    @T.prim_func
    def widen(X: T.Tensor((2, n), "int4"), Y: T.Tensor((2, n), "int32")):
        with T.Kernel(2, n, threads=1) as (i, j):
            Y[i, j] = X[i, j]

    packed = np.array([[0x21, 0xF7], [0x43, 0x08]], "uint8")
    assert tilewright.compile(widen, out_idx=-1, target=target)(packed).tolist() == [[1, 2, 7, -1], [3, 4, -8, 0]]


def test_each_call_is_judged_by_its_own_sizes(target):
    n = T.dynamic("n")

    @T.prim_func
    def double(X: T.Tensor((2, n), "float32"), Y: T.Tensor((2, n), "float32")):
        with T.Kernel(2, threads=32) as row:
            T.assume(n % 2 == 0)
            for i in T.Parallel(256):
                Y[row, i] = 2 * X[row, i]

    kernel = tilewright.compile(double, out_idx=-1, target=target)
    for length in (8, 8, 7, 7, 8, 6, 6, 8):  # rows of 6 cannot all start on a vector
        if length % 2:
            with pytest.raises(ValueError, match="n = 7"):
                kernel(ramp(2, length))
        else:
            np.testing.assert_array_equal(kernel(ramp(2, length)), 2 * ramp(2, length))


def test_tensors_that_overlap_act_as_one_memory(target):
    """A load that ran ahead, or a store that was held back, would miss what the round before wrote."""

    @T.prim_func
    def carry(X: T.Tensor((6, 64), "float32"), Y: T.Tensor((6, 64), "float32")):
        with T.Kernel(1, threads=64):
            tile = T.alloc_shared((64,), "float32")
            for step in T.Pipelined(6, num_stages=3):
                T.copy(X[step, :], tile)
                for i in T.Parallel(64):
                    Y[step, i] = tile[i] + 1
                T.sync_threads()

    kernel, memory = tilewright.compile(carry, target=target), np.zeros((7, 64), "float32")
    kernel(memory[:6], memory[1:])
    assert memory[:, 5].tolist() == [0, 1, 2, 3, 4, 5, 6]
