"""Every cast and scalar operation, against Python's integers, NumPy's long doubles and ml_dtypes.

One operand takes every value of a type of up to 16 bits; several take all combinations of edge values.
"""

import functools
import math
import operator

import numpy as np
import pytest

import tilewright.language as T

from .scalars import (
    FLOATS,
    INTEGERS,
    TYPES,
    Batch,
    edge_values,
    evaluate,
    every_value,
    exact,
    from_bits,
    mismatch,
    rounded,
    width,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
ARITHMETIC = {name: getattr(operator, name) for name in ("add", "sub", "mul")}


def both(functions):
    """For Python's operators, which work on the language's values and on the reference's."""
    return {name: (function, function) for name, function in functions.items()}


def named(**references):
    return {name: (getattr(T, name), reference) for name, reference in references.items()}


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_operations(bits):
    def nonzero(function):
        return lambda a, b: function(a, T.if_then_else(b == 0, T.cast(1, b.dtype), b))

    def clamped(count):
        return count if 0 <= count < bits else bits

    unary = both({"neg": operator.neg, "invert": operator.invert}) | named(
        abs=abs, popcount=lambda a: (a % 2**bits).bit_count(), clz=lambda a: bits - (a % 2**bits).bit_length()
    )
    binary = both(ARITHMETIC | COMPARISONS | {"and": operator.and_, "or": operator.or_, "xor": operator.xor})
    binary |= named(min=min, max=max) | {
        "floordiv": (nonzero(operator.floordiv), lambda a, b: a // (b or 1)),
        "floormod": (nonzero(operator.mod), lambda a, b: a % (b or 1)),
        "truncdiv": (nonzero(T.truncdiv), lambda a, b: truncated(a, b or 1)),
        "truncmod": (nonzero(T.truncmod), lambda a, b: a - truncated(a, b or 1) * (b or 1)),
        "shift_left": (operator.lshift, lambda a, b: a << clamped(b)),
        "shift_right": (operator.rshift, lambda a, b: a >> clamped(b)),
    }
    # Compilers take other ways when the right side is a constant.
    for name in ("floordiv", "floormod", "shift_left", "shift_right"):
        function, reference = binary[name]
        for b in (2, 3):
            unary[f"{name}_{b}"] = (
                lambda a, f=function, b=b: f(a, T.cast(b, a.dtype)),
                lambda a, f=reference, b=b: f(a, b),
            )
    return [unary, binary]


def least(a, b):
    return np.where((a == b) & np.signbit(a), a, np.where(a == b, b, np.fmin(a, b)))


def long_erf(x):
    return np.vectorize(math.erf)(x.astype(np.float64)).astype(np.longdouble)


# Within 4 ulps in float32 and float64, and within 1 in narrower types. All else is rounded correctly.
UNARY_APPROXIMATE = named(
    exp=np.exp, exp2=np.exp2, exp10=lambda x: 10**x, expm1=np.expm1, log=np.log, log2=np.log2, log10=np.log10,
    log1p=np.log1p, rsqrt=lambda x: 1 / np.sqrt(x), sin=np.sin, cos=np.cos, tan=np.tan, asin=np.arcsin, acos=np.arccos,
    atan=np.arctan, sinh=np.sinh, cosh=np.cosh, tanh=np.tanh, erf=long_erf,
)  # fmt: skip
BINARY_APPROXIMATE = named(pow=np.power, atan2=np.arctan2)
FLOAT_OPERATIONS = [
    both({"neg": operator.neg})
    | named(abs=np.abs, sqrt=np.sqrt, floor=np.floor, ceil=np.ceil, trunc=np.trunc, round=np.rint)
    | named(isnan=np.isnan, isinf=np.isinf, isfinite=np.isfinite)
    | UNARY_APPROXIMATE,
    both(ARITHMETIC | COMPARISONS | {"div": operator.truediv})
    | named(min=least, max=lambda a, b: -least(-a, -b), fmod=np.fmod, copysign=np.copysign, fmul=np.multiply)
    | BINARY_APPROXIMATE,
]


def operations(dtype):
    return FLOAT_OPERATIONS if dtype in FLOATS else integer_operations(width(dtype))


@functools.cache
def operands(dtype, count):
    if count == 2:
        edges = edge_values(dtype)
        return [np.repeat(edges, len(edges)), np.tile(edges, len(edges))]
    if width(dtype) <= 16:
        return [every_value(dtype)]
    random = np.random.default_rng(0)
    anything = from_bits(random.integers(0, 2**64, 2000, np.uint64), dtype)
    return [np.concatenate([edge_values(dtype), anything, random.normal(0, 10, 2000).astype(np.float32).astype(dtype)])]


@functools.cache
def expected(dtype, count):
    """By name. Narrow floats compute as float32 does."""
    given = operands(dtype, count)
    results = {}
    for name, (_, reference) in operations(dtype)[count - 1].items():
        if dtype in FLOATS:
            values = reference(
                *(x if dtype == "float64" and name in (*ARITHMETIC, "div", "fmul", "sqrt") else exact(x) for x in given)
            )
            wide = values if dtype == "float64" or values.dtype == bool else exact(values.astype(np.float32))
            results[name] = values if values.dtype == bool else rounded(wide, dtype)
        elif name in COMPARISONS:
            results[name] = reference(*map(exact, given))
        else:
            numbers = map(reference, *((x.astype(np.int8) if dtype == "int4" else x).tolist() for x in given))
            result = "int32" if name == "clz" else dtype
            results[name] = from_bits(np.array([n % 2 ** width(result) for n in numbers], np.uint64), result)
    return results


@functools.cache
def results(target):
    forms = [(dtype, count) for dtype in INTEGERS + FLOATS for count in (1, 2)]
    batches = [
        Batch(dtype, {name: pair[0] for name, pair in operations(dtype)[count - 1].items()}, operands(dtype, count))
        for dtype, count in forms
    ]
    return dict(zip(forms, evaluate(batches, target), strict=True))


@pytest.mark.parametrize("count", [1, 2], ids=["unary", "binary"])
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_operations(dtype, count, target):
    faults = []
    for name, wanted in expected(dtype, count).items():
        ulps = 0 if name not in UNARY_APPROXIMATE | BINARY_APPROXIMATE else 4 if width(dtype) >= 32 else 1
        found, given = results(target)[dtype, count][name], operands(dtype, count)
        if name == "copysign":  # the sign of a NaN is not defined
            found = np.where(np.isnan(exact(given[1])), wanted, found)
        signed_zeros = name not in ("min", "max") or target != "cpu"
        faults.append(mismatch(name, given, found, wanted, ulps, signed_zeros))
    assert not list(filter(None, faults))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fma_is_fused_and_fmul_is_not(dtype, target):
    eps = np.finfo(dtype).eps
    given = [np.array([value], dtype) for value in (1 + eps, 1 - eps, -1)]
    (found,) = evaluate([Batch(dtype, {"fused": T.fma, "apart": lambda a, b, c: T.fmul(a, b) + c}, given)], target)
    assert (found["fused"][0], found["apart"][0]) == (-eps * eps, 0)


def sources(dtype):
    if width(dtype) <= 16:
        return every_value(dtype)
    # Powers of two are the integers' limits. Just past a tie of a narrower float, rounding twice goes wrong.
    ties = [1, 1.5] + [1 + k * 2.0**-bits for bits in (2, 3, 4, 8, 11, 24) for k in (1, 3)]
    exponents = [*range(-26, 66), -150, -149, -134, -133, -128, -127, -126, 127, 128]
    points = np.outer(ties, np.exp2(np.array(exponents, np.float64))).ravel()
    if dtype in FLOATS:
        bits = points.astype(dtype).view(f"u{width(dtype) // 8}").astype(np.uint64)
        near = from_bits(np.concatenate([bits - np.uint64(1), bits, bits + np.uint64(1)]), dtype)
    else:
        whole = points[(points >= 1) & (points < 2.0 ** width(dtype))].astype(np.uint64)
        near = from_bits(np.concatenate([whole - np.uint64(1), whole, whole + np.uint64(1)]), dtype)
    return np.concatenate([near, -near, edge_values(dtype)])


def converted(values, dtype):
    numbers = exact(values)
    if dtype == "bool":
        return numbers != 0
    if dtype in FLOATS:
        return rounded(numbers, dtype)
    if values.dtype.name in FLOATS:  # which saturate at 32 or 64 bits
        limits = np.iinfo(("uint" if dtype.startswith("u") else "int") + str(max(width(dtype), 32)))
        numbers = np.clip(np.trunc(np.nan_to_num(numbers)), np.longdouble(limits.min), np.longdouble(limits.max))
    bits = np.where(numbers < 0, numbers.astype(np.int64).view(np.uint64), numbers.astype(np.uint64))
    return from_bits(bits & np.uint64(2 ** width(dtype) - 1), dtype)


@functools.cache
def cast_results(target):
    casts = {dtype: functools.partial(lambda to, x: T.cast(x, to), dtype) for dtype in TYPES}
    return dict(zip(TYPES, evaluate([Batch(dtype, casts, [sources(dtype)]) for dtype in TYPES], target), strict=True))


def test_casts_in_ascend_c():
    types = ["int8", "uint8", "uint16", "int32", "uint32", "int64", "uint64", "float16", "bfloat16", "float32"]
    casts = {dtype: functools.partial(lambda to, x: T.cast(x, to), dtype) for dtype in types}
    batches = [Batch(dtype, casts, [sources(dtype)]) for dtype in types if width(dtype) >= 32]
    faults = []
    for batch, found in zip(batches, evaluate(batches, "ascend"), strict=True):
        given = batch.operands
        faults += [mismatch(to, given, found[to], converted(given[0], to)) for to in types if to != batch.dtype]
    assert not list(filter(None, faults))


def test_integer_operations_in_ascend_c():
    batches = [
        Batch(dtype, {name: pair[0] for name, pair in operations(dtype)[1].items()}, operands(dtype, 2))
        for dtype in ("int8", "uint32", "int64")
    ]
    faults = []
    for batch, found in zip(batches, evaluate(batches, "ascend"), strict=True):
        faults += [
            mismatch(name, batch.operands, found[name], wanted) for name, wanted in expected(batch.dtype, 2).items()
        ]
    assert not list(filter(None, faults))


@pytest.mark.parametrize("source", TYPES)
def test_cast(source, target):
    values, found = sources(source), cast_results(target)[source]
    expected = {dtype: values if dtype == source else converted(values, dtype) for dtype in TYPES}
    assert not [fault for dtype in TYPES if (fault := mismatch(dtype, [values], found[dtype], expected[dtype]))]
