"""Every cast, against NumPy and ml_dtypes: on all values of the types of up to 16 bits, and on edges of the others."""

import functools

import numpy as np
import pytest

import tilewright.language as T

from .scalars import (
    FLOATS,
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
def results(target):
    casts = {dtype: functools.partial(lambda to, x: T.cast(x, to), dtype) for dtype in TYPES}
    return dict(zip(TYPES, evaluate([Batch(dtype, casts, [sources(dtype)]) for dtype in TYPES], target), strict=True))


@pytest.mark.parametrize("source", TYPES)
def test_cast(source, target):
    values, found = sources(source), results(target)[source]
    expected = {dtype: values if dtype == source else converted(values, dtype) for dtype in TYPES}
    assert not [fault for dtype in TYPES if (fault := mismatch(dtype, [values], found[dtype], expected[dtype]))]
