"""Runs scalar functions on many values of every type, with one compilation. Values cross as bits, in uint64."""

from dataclasses import dataclass
from itertools import accumulate

import ml_dtypes
import numpy as np

import tilewright
import tilewright.language as T

INTEGERS = ["int4", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
SATURATING = ["float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]
FLOATS = [*SATURATING, "bfloat16", "float16", "float32", "float64"]
TYPES = ["bool", *INTEGERS, *FLOATS]


def numpy_type(dtype):
    return np.dtype(getattr(ml_dtypes, dtype, dtype))


def width(dtype):
    return 1 if dtype == "bool" else T.dtype(dtype).bits


def from_bits(bits, dtype):
    kind = numpy_type(dtype)
    return bits.astype(f"u{kind.itemsize}").view(kind)


def to_bits(values):
    return values.view(f"u{values.itemsize}").astype(np.uint64)


def exact(values):
    """In a type that holds every number of every other."""
    return (values.astype(np.float64) if values.itemsize < 8 else values).astype(np.longdouble)


def rounded(values, dtype):
    """The nearest floats. NumPy and ml_dtypes may round twice, unless the first rounding is to odd."""
    kind = numpy_type(dtype)
    if kind.itemsize >= 4:
        return values.astype(kind)
    if dtype == "float8_e8m0fnu":  # which has no sign and no zero
        values = np.maximum(np.abs(values), 2.0**-127)
        # ml_dtypes takes all of (2^-127, 2^-126) upward, not to the nearer end.
        values = np.where(values < 1.5 * 2.0**-127, 2.0**-127, values)
    if dtype in SATURATING:
        largest = float(ml_dtypes.finfo(kind).max)
        values = np.clip(values, -largest, largest)
    if dtype == "float4_e2m1fn":  # which has no NaN
        values = np.where(np.isnan(values), 6, values)
    near = values.astype(np.float32)
    chopped = np.where(np.abs(near) > np.abs(values), np.nextafter(near, np.float32(0)), near)
    return (chopped.view(np.uint32) | (chopped != values)).view(np.float32).astype(kind)


def edge_values(dtype):
    """A few dozen values where operations go wrong."""
    if width(dtype) <= 4:
        return every_value(dtype)
    kind = numpy_type(dtype)
    if dtype in INTEGERS:
        bits = width(dtype)
        numbers = [
            0,
            1,
            2,
            3,
            7,
            8,
            31,
            32,
            63,
            64,
            65,
            100,
            2 ** (bits // 2) + 1,
            2 ** (bits - 1) - 1,
            2 ** (bits - 1),
        ]
        return from_bits(np.array(sorted({sign * n % 2**bits for n in numbers for sign in (1, -1)}), np.uint64), dtype)
    info = ml_dtypes.finfo(kind)
    limits = [info.smallest_subnormal, info.smallest_normal, info.eps, info.max]
    numbers = [
        0,
        0.1,
        0.5,
        1,
        1 + float(info.eps),
        1.5,
        2,
        2.5,
        3,
        np.pi,
        10.25,
        88.5,
        1e4,
        3e9,
        np.inf,
        *map(float, limits),
    ]
    return rounded(np.array([*numbers, *np.negative(numbers), np.nan], np.longdouble), dtype)


def every_value(dtype):
    return from_bits(np.arange(2 ** width(dtype), dtype=np.uint64), dtype)


@dataclass
class Batch:
    """Functions of the language by name, and arrays of one length and type for their operands."""

    dtype: str
    functions: dict
    operands: list


def _carrier(dtype):
    return {1: "bool", 4: "int4"}.get(width(dtype), f"uint{width(dtype)}")


def _decode(bits, dtype):
    return T.reinterpret(T.cast(bits, _carrier(dtype)), dtype)


def _encode(value):
    return T.cast(T.reinterpret(value, _carrier(value.dtype)), "uint64")


def evaluate(batches, target):
    """For each batch, the results of its functions by name, in the types that the language gave them."""
    counts = [len(batch.operands[0]) for batch in batches]
    given = [to_bits(operand) for batch in batches for operand in batch.operands]
    reads = [0, *accumulate(len(batch.operands) * count for batch, count in zip(batches, counts, strict=True))]
    writes = [0, *accumulate(len(batch.functions) * count for batch, count in zip(batches, counts, strict=True))]
    types = [{} for _ in batches]

    @T.prim_func
    def apply(Given: T.Tensor(reads[-1], "uint64"), Found: T.Tensor(writes[-1], "uint64")):
        for batch, count, read, write, noted in zip(batches, counts, reads, writes, types, strict=False):
            with T.Kernel(T.ceildiv(count, 256), threads=256) as block:
                for lane in T.Parallel(256):
                    i = block * 256 + lane
                    if i < count:
                        operands = [
                            _decode(Given[read + k * count + i], batch.dtype) for k, _ in enumerate(batch.operands)
                        ]
                        for k, (name, function) in enumerate(batch.functions.items()):
                            value = function(*operands)
                            noted.update({name: value.dtype})
                            Found[write + k * count + i] = _encode(value)

    found = tilewright.compile(apply, out_idx=-1, target=target)(np.concatenate(given))
    return [
        {
            name: from_bits(found[write + k * count :][:count] & np.uint64(2 ** width(dtype) - 1), dtype)
            for k, (name, dtype) in enumerate(noted.items())
        }
        for count, write, noted in zip(counts, writes, types, strict=False)
    ]


def mismatch(name, operands, found, expected, ulps=0, signed_zeros=True):
    """A description of the first wrong result, or None. All NaNs count as one."""
    if found.dtype != expected.dtype:
        return f"{name} gives {found.dtype}, not {expected.dtype}"
    wrong = to_bits(found) != to_bits(expected)
    if found.dtype.name in FLOATS:
        a, b = exact(found), exact(expected)
        wrong &= ~(np.isnan(a) & np.isnan(b))
        if not signed_zeros:
            wrong &= a != b
        # Floats of one sign are numbered in order.
        steps = np.maximum(to_bits(found), to_bits(expected)) - np.minimum(to_bits(found), to_bits(expected))
        wrong &= ~((steps <= ulps) & ~np.isnan(a) & ~np.isnan(b))
    if not wrong.any():
        return None
    i = np.argmax(wrong)
    return f"{name}{tuple(x[i].item() for x in operands)} is {found[i]}, not {expected[i]} ({wrong.sum()} are wrong)"
