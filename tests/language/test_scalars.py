"""The types and values of scalar expressions."""

import operator
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw
import tilewright.language as T


def each(functions, x, dtype, target):
    """A row of results for each function, applied to every element of x."""

    @T.prim_func
    def program(X: T.Tensor(x.shape, x.dtype), Y: T.Tensor((len(functions), len(x)), dtype)):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(len(x)):
                for row, function in enumerate(functions):
                    Y[row, i] = function(X[i])

    return tw.compile(program, out_idx=1, target=target)(x)


def test_a_dtype_is_a_string_with_many_spellings():
    assert T.dtype(np.float16) is T.dtype(np.dtype("float16")) is T.half is pickle.loads(pickle.dumps(T.half))
    assert (T.half, T.dtype(float), T.dtype(ml_dtypes.bfloat16)) == ("float16", "float32", "bfloat16")
    assert (T.bfloat16x2.bits, T.bfloat16x2.bytes, T.float4_e2m1fn.bits, T.int8x4.lanes) == (16, 4, 4, 4)
    with pytest.raises(TypeError, match="'flaot' is not a supported dtype"):
        T.dtype("flaot")


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        (T.float16(1), 0.5, "float32"),
        (T.float16(1), 2, "float16"),
        (T.float16(1), T.bfloat16(1), "float16"),
        (T.int64(1), T.bfloat16(1), "bfloat16"),
        (T.uint8(1), 4, "int32"),
        (T.uint8(1), T.uint8(1), "uint8"),
        (T.int32(1), T.uint32(1), "uint32"),
        (T.int32(1), 2**40, "int64"),
        (T.int8(1), True, "int8"),
        (np.int64(3), T.int16(1), "int32"),
    ],
)
def test_operands_meet_in_a_common_type(left, right, result):
    assert (left + right).dtype == (right * left).dtype == T.max(left, right).dtype == result


def test_constants_fold_outside_a_kernel():
    assert [T.ceildiv(7, 2), T.ceildiv(-7, 2), T.ceildiv(7, -2), T.ceildiv(2**31 - 1, 2)] == [4, -3, -3, 2**30]
    assert [0] * T.min(2, 5) == [0, 0]
    assert T.align_up(33, 16) == 48
    assert float(T.float64(1) * 0.1) == 0.1
    assert [float(T.max_value(kind)) for kind in ("float16", "float8_e4m3fn", "int8")] == [65504, 448, 127]
    assert [float(T.min_value(kind)) for kind in ("float16", "uint8", "int16")] == [-65504, 0, -32768]


def test_integer_arithmetic(target):
    x = np.array([-7, -4, -1, 0, 1, 6, 40, 2**20], np.int32)
    cases = {
        lambda v: v // 3: x // 3,
        lambda v: v % -3: x % -3,
        lambda v: T.truncdiv(v, 3): np.trunc(x / 3),
        lambda v: T.truncmod(v, 3): np.fmod(x, 3),
        lambda v: T.ceildiv(v, 4): np.ceil(x / 4),
        lambda v: T.ceildiv(9, v | 1): np.ceil(9 / (x | 1)),
        lambda v: T.ceildiv(T.uint8(v), T.uint8(16)): np.ceil(x % 256 / 16),
        lambda v: v >> 1: x >> 1,
        lambda v: ~v & 0xFF: ~x & 0xFF,
        lambda v: (v % 9) ** 3: (x % 9) ** 3,
        lambda v: 2 ** (v % 9): 2 ** (x % 9),
        lambda v: T.clamp(v, -2, 5): np.clip(x, -2, 5),
        lambda v: (v > 0) + (v > 5): (x > 0).astype(int) + (x > 5),
        lambda v: ~(v > 0) | (v == 6): (x <= 0) | (x == 6),
        T.__ffs: [1, 3, 1, 0, 1, 2, 4, 21],
        lambda v: T.call_extern("int32", "__popc", v): [30, 30, 32, 0, 1, 2, 2, 1],
        lambda v: T.call_extern("int32", "__umulhi", v, 2**16): x.view(np.uint32) >> 16,
        lambda v: T.call_extern("int32", "__byte_perm", v, 0x55, 0x4120): (
            x & 0xFF | (x >> 8) & 0xFF00 | (x << 8) & 0xFF0000 | 0x55000000
        ),
    }
    assert_array_equal(each(list(cases), x, "int32", target), list(cases.values()))


def test_float_functions(target):
    x = np.array([-2.5, -0.5, 0.25, 0.5, 1.5, 2.5, 3.0, 1000.4], np.float32)
    cases = {
        T.sigmoid: 1 / (1 + np.exp(-x)),
        T.round: np.round(x),
        lambda v: T.round(v, "ties-away-from-zero"): [-3, -1, 0, 1, 2, 3, 3, 1000],
        lambda v: T.pow(T.abs(v), 1.5): np.abs(x) ** 1.5,
        lambda v: v**2: x * x,
        lambda v: T.isfinite(T.exp(v)): x < 100,
        lambda v: T.ieee_sub(T.ieee_add(v, 1.0, "rn"), T.ieee_frcp(v)): x + 1 - 1 / x,
        lambda v: T.call_extern("float32", "tanhf", v): np.tanh(x),
        lambda v: T.call_extern("float16", "__float2half_rz", v): [*x[:-1], 1000],
        lambda v: T.cast(v, "float16"): [*x[:-1], 1000.5],
    }
    assert_allclose(each(list(cases), x, "float32", target), list(cases.values()), rtol=2e-6)


@pytest.mark.parametrize(("kind", "expected"), [("float8_e5m2", np.inf), ("float8_e4m3fn", 448), ("float16", np.inf)])
def test_infinity_is_the_highest_value_that_a_format_has(target, kind, expected):
    assert each([lambda v: T.infinity(kind)], np.zeros(1), kind, target).astype(np.float32) == expected


def test_pairs_work_lane_by_lane(target):
    def pair(v):
        return T.bfloat16x2(v, 3 - v)

    x = np.arange(-4, 8, dtype=np.float32)
    cases = {
        lambda v: T.max2(T.abs2(pair(v)), T.bfloat16x2(2, 5))[0]: np.maximum(abs(x), 2),
        lambda v: T.fma2(pair(v), pair(v), T.bfloat16x2(1))[1]: (3 - x) ** 2 + 1,
        lambda v: T.reinterpret(T.reinterpret(pair(v), "uint32") & T.uint32(0xFFFF0000), "float32"): 3 - x,
        lambda v: T.cast(pair(v), T.float32x2)[1]: 3 - x,
    }
    assert_array_equal(each(list(cases), x, "float32", target), list(cases.values()))


def test_vectors_move_bits_unchanged(target):
    @tw.jit(target=target)
    def move(X: T.Tensor((4, 16), "float16"), Y: T.Tensor((4, 24), "float16")):
        with T.Kernel(1, threads=4):
            t = T.get_thread_binding()
            T.stg128(Y[t, 0], T.ldg128(X[t, 8], pred=t != 1), pred=t != 2)
            Y[t, 8:12] = T.reinterpret(T.ldg64(X[t, 0:4]), T.float16x4)
            T.stg32(Y[t, 12], T.add2(X[t, 0:2], X[t, 2:4]))
            Y[t, 14:16] = T.cast(X[t, T.Ramp(2, 1, 2)] * T.Broadcast(2, 2) - X[t, 0:2], "float16x2")
            Y[t, 16:24] = T.reinterpret(T.ldg128(X[t, 0]), T.float16x8)

    x, y = np.arange(64, dtype=np.float16).reshape(4, 16), np.full((4, 24), -1, np.float16)
    move(x, y)
    first = np.stack([x[0, 8:], np.zeros(8), np.full(8, -1), x[3, 8:]])
    assert_array_equal(y, np.hstack([first, x[:, :4], x[:, :2] + x[:, 2:4], 2 * x[:, 2:4] - x[:, :2], x[:, :8]]))


def test_random_bits_are_philox(target):
    @tw.jit(target=target)
    def draw(Offset: T.Tensor(1, "int32")):
        Bits, Reals = T.empty((2, 8), "uint32"), T.empty((2, 2, 500), "float32")
        with T.Kernel(1, threads=2):
            t = T.get_thread_binding()
            T.rng_init(0, off=Offset[0])
            for i in range(8):
                Bits[t, i] = T.rng_rand()
            for i in range(500):
                Reals[0, t, i], Reals[1, t, i] = T.rng_rand_float(), T.rng_rand_float(dist="normal")
        return Bits, Reals

    bits, (uniform, normal) = draw(np.int32([0]))
    # The known answer of Philox4x32-10 for a zero counter and key.
    assert bits[0, :4].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert len(set(bits.flat)) == 16
    assert_array_equal(draw(np.int32([5]))[0][:, :3], bits[:, 5:])
    assert 0 < uniform.min() < uniform.max() <= 1
    assert_allclose([uniform.mean(), normal.mean(), normal.std()], [0.5, 0, 1], atol=0.1)


def test_a_mask_or_shift_by_a_literal_keeps_the_type_and_wraps_once_named(target):
    @tw.jit(target=target)
    def program(U: T.Tensor((4,), "uint8"), S: T.Tensor((4,), "int8"), H: T.Tensor((4,), "float16")):
        Y = T.empty((7, 4), "float32")
        with T.Kernel(1):
            for i in T.Parallel(4):
                high = S[i] << 4
                Y[0, i] = high >> 4
                Y[1, i] = U[i] << 4
                Y[2, i] = (U[i] & 15) - (U[i] >> 4)
                wide = U[i] << T.int32(4)
                Y[3, i] = wide
                Y[4, i] = T.reinterpret(T.reinterpret(H[i], "uint16") ^ 0x8000, "float16")
                Y[5, i] = T.reinterpret(T.reinterpret(T.float32(H[i]), "uint32") | 0x80000000, "float32")
                Y[6, i] = U[i] | 256
        return Y

    u, h = np.array([0x0F, 0xF1, 0x87, 0x28]), np.float16([1.5, -2, 0.25, 7])
    expected = [[-1, 1, 7, -8], u * 16, u % 16 - u // 16, u * 16, -h, -abs(h), u + 256]
    np.testing.assert_array_equal(program(u.astype(np.uint8), u.astype(np.int8), h), expected)


def test_comparisons_of_a_clamped_integer(target):
    relations = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
    cases = [(relation, number) for relation in relations for number in (-1, 0, 1, 63, 64, 65)]

    @tw.jit(target=target)
    def program(X: T.Tensor((8,), "int32")):
        Y = T.empty((len(cases), 8), "bool")
        with T.Kernel(1):
            for i in T.Parallel(8):
                rows = T.max(0, T.min(64, X[i]))
                for row, (relation, number) in enumerate(cases):
                    Y[row, i] = relation(rows, number)
        return Y

    x = np.int32([-9, -1, 0, 1, 63, 64, 65, 900])
    np.testing.assert_array_equal(program(x), [relation(x.clip(0, 64), number) for relation, number in cases])
