"""The functions that the language makes of simpler ones: C's and CUDA's libraries, and stochastic rounding."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw
import tilewright.language as T


def on_pairs(functions, x, y, dtype, target):
    """A row of results for each function, applied to every pair of an element of x and one of y."""

    @T.prim_func
    def program(
        X: T.Tensor(x.shape, x.dtype),
        Y: T.Tensor(y.shape, y.dtype),
        Z: T.Tensor((len(functions), len(x), len(y)), dtype),
    ):
        with T.Kernel(len(x), threads=32) as i:
            for j in T.Parallel(len(y)):
                a, b = X[i], Y[j]
                for row, function in enumerate(functions):
                    Z[row, i, j] = function(a, b)

    return tw.compile(program, out_idx=-1, target=target)(x, y)


def extern(dtype, name, count=2):
    return lambda *operands: T.call_extern(dtype, name, *operands[:count])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_c_keep_their_digits_from_end_to_end(target, dtype):
    limits = np.finfo(dtype)
    sizes = [
        0,
        limits.smallest_subnormal,
        1e-20,
        1e-4,
        0.5,
        1 - limits.epsneg,
        1,
        1 + limits.eps,
        3,
        2e9,
        limits.max / 2,
    ]
    x = np.array([*sizes, *np.negative(sizes), np.inf, -np.inf, np.nan], dtype)
    functions = [lambda _, b: T.asinh(b), lambda _, b: T.acosh(b), lambda _, b: T.atanh(b), T.hypot, T.nextafter]
    *rounded, neighbours = on_pairs(functions, x, x, dtype, target)
    a, b = np.meshgrid(x, x, indexing="ij")
    with np.errstate(all="ignore"):
        expected = [np.arcsinh(b), np.arccosh(b), np.arctanh(b), np.hypot(a, b)]
        assert_allclose(rounded, expected, rtol=4 * limits.eps, atol=limits.smallest_subnormal)
        assert_array_equal(neighbours, np.nextafter(a, b))
        powers = np.int32([-5000, -280, -149, -3, 0, 1, 127, 270, 1100])
        assert_array_equal(on_pairs([T.ldexp], x, powers, dtype, target)[0], np.ldexp(x[:, None], powers))


def test_cuda_functions_on_floats(target):
    x = np.float32([-2.5, -0.3, 0.25, 1.5, 3.7, 1000.4])
    a, b = np.meshgrid(x, x, indexing="ij")
    cases = {
        extern("int32", "__float2int_rd", 1): np.floor(a),
        extern("int64", "__float2ll_ru", 1): np.ceil(a),
        extern("float32", "__saturatef", 1): a.clip(0, 1),
        extern("float32", "__fsub_rn"): a - b,
        extern("float32", "__frcp_rn", 1): 1 / a,
        extern("float32", "fmaxf"): np.maximum(a, b),
        extern("float32", "floor", 1): np.floor(a),
        extern("float32", "nextafterf"): np.nextafter(a, b),
        extern("uint16", "__half_as_ushort", 1): a.astype(np.float16).view(np.uint16),
        lambda a, b: T.call_extern("float16", "__hsub", T.half(a), T.half(b)): np.float16(a) - np.float16(b),
    }
    assert_array_equal(on_pairs(list(cases), x, x, "float32", target), list(cases.values()))


def test_approximations_are_taken_only_on_a_gpu(target):
    @tw.jit(target=target)
    def silu(X: T.Tensor(64, "float32")):
        with T.Kernel(1, threads=64):
            S, total = T.alloc_shared(64, "float32"), T.alloc_fragment(1, "float32")
            T.copy(X, S)
            T.reduce_sum(S, total)
            if T.__log2(total[0]) > 0:  # the same in every thread, so it may hold barriers
                for i in T.Parallel(64):
                    X[i] = S[63 - i] * T.fast_rcp(1 + T.__exp(-S[63 - i]))

    x = np.linspace(-4, 5, 64, dtype=np.float32)
    expected = (x / (1 + np.exp(-x)))[::-1]
    silu(x)
    assert_allclose(x, expected, rtol=2e-6)
    assert "__fdividef(1.0f, 1.0f + float(__expf(" in silu.compile().explain().source


def test_outside_a_kernel_an_approximation_is_exact(target):
    @tw.jit(target=target)
    def program(Y: T.Tensor(4, "float32"), scale: T.float32):
        inverse = T.fast_rcp(scale)
        with T.Kernel(T.cast(T.round(T.__log2(scale)), "int32"), threads=32) as block:
            Y[block] = inverse

    y = np.zeros(4, np.float32)
    program(y, 8.0)
    assert_array_equal(y, [0.125, 0.125, 0.125, 0])


def test_cuda_functions_on_words(target):
    x = np.uint32([0, 1, 0x80FF7F01, 0x7F0180FF, 0xFFFFFFFF, 0x12345678, 0x1234000D])
    a, b = np.meshgrid(x, x, indexing="ij")

    def by_lane(function, lane):
        return function(a.view(lane), b.view(lane)).astype(lane).view(np.uint32)

    both = a.astype(np.uint64) | b.astype(np.uint64) << 32
    cases = {
        extern("uint32", "__vmaxu2"): by_lane(np.maximum, np.uint16),
        extern("uint32", "__vmins4"): by_lane(np.minimum, np.int8),
        extern("uint32", "__vsub4"): by_lane(np.subtract, np.uint8),
        extern("uint32", "__vcmpeq2"): by_lane(lambda p, q: -1 * (p == q), np.uint16),
        extern("uint32", "__vcmpgtu2"): by_lane(lambda p, q: -1 * (p > q), np.uint16),
        extern("uint32", "__vcmpges4"): by_lane(lambda p, q: -1 * (p >= q), np.int8),
        extern("uint32", "__brev", 1): np.vectorize(lambda word: int(f"{word:032b}"[::-1], 2))(a),
        extern("int32", "__mulhi"): a.view(np.int32).astype(np.int64) * b.view(np.int32) >> 32,
        lambda a, b: T.call_extern("uint32", "__funnelshift_l", a, b, b): both << b % 32 >> 32,
        lambda a, b: T.call_extern("uint32", "__funnelshift_r", a, b, b): both >> b % 32,
    }
    expected = [values.astype(np.uint32) for values in cases.values()]
    assert_array_equal(on_pairs(list(cases), x, x, "uint32", target), expected)


def test_stochastic_rounding_picks_a_neighbour_without_bias(target):
    kinds = ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"]
    x = np.float32([0, 1.5, -1.2345, 2.7182, 0.003, -2e-6, 5.9, 3e38, -np.inf])
    bits = np.random.default_rng(0).integers(2**32, size=4096, dtype=np.uint32)
    functions = [lambda a, b, kind=kind: T.cast(a, kind, round="rs", rbits=b) for kind in kinds]
    for kind, results in zip(kinds, on_pairs(functions, x, bits, "float32", target)):
        type = np.dtype(getattr(ml_dtypes, kind, kind))
        codes = np.arange(2 ** ml_dtypes.finfo(type).bits, dtype=f"u{type.itemsize}")
        with np.errstate(invalid="ignore"):
            numbers = codes.view(type).astype(np.float64)
        numbers = numbers[np.isfinite(numbers)]
        for value, row in zip(x.clip(numbers.min(), numbers.max()), results.astype(np.float64)):
            below, above = numbers[numbers <= value].max(), numbers[numbers >= value].min()
            assert set(row) <= {below, above}
            assert abs(row.mean() - value) <= 0.03 * (above - below)


PREFETCH = """
__device__ __forceinline__ int warm(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)) : "memory");
  return 7;
}
__device__ int warm_and_clear(float* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)));
  *address = 0;
  return 7;
}
"""


@tw.jit
def calls(X: T.Tensor(32, "float32"), name):
    with T.Kernel(1, threads=32, prelude=PREFETCH):
        t = T.get_thread_binding()
        X[t] += T.call_extern("int32", name, T.address_of(X[t]))


def test_a_function_that_only_prefetches_works_on_every_target(target):
    x = np.ones(32, np.float32)
    tw.compile(calls.get_tir(name="warm"), target=target)(x)
    assert_array_equal(x, 8)


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_one_that_does_more_needs_cuda(target):
    with pytest.raises(tw.CompileError, match=r"(?s)warm_and_clear.*cuda"):
        tw.compile(calls.get_tir(name="warm_and_clear"), target=target)


def test_numpy_functions_are_refused_with_the_way_out():
    with pytest.raises(tw.CompileError, match=r"(?s)NumPy cannot compute.*T\.exp"):
        on_pairs([np.maximum], np.ones(1), np.ones(1), "float32", "sim")
