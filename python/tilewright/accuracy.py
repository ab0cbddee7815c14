"""How far a result is from the expected one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright import arrays
from tilewright.arrays import Array

# Elements compared at a time, in float64. On the host they should stay in the cache.
_DEVICE_CHUNK = 1 << 24
_HOST_CHUNK = 1 << 18


@dataclass(frozen=True)
class Tolerance:
    """An element is right within `atol + rtol * |expected|`. A NaN is right only where one is expected."""

    rtol: float
    atol: float
    max_mismatched_ratio: float = 0.0
    equal_nan: bool = True

    def check(self, actual: Array, expected: Array) -> float:
        """The largest finite error. Raises AssertionError if too many elements are wrong."""
        if not (arrays.is_torch(actual) and arrays.is_torch(expected)):
            actual, expected = arrays.to_numpy(actual), arrays.to_numpy(expected)
        shape = tuple(actual.shape)
        if shape != tuple(expected.shape):
            raise AssertionError(f"the shape is {shape}, but {tuple(expected.shape)} was expected")

        actual, expected, size = actual.reshape(-1), expected.reshape(-1), math.prod(shape)
        wrong, largest, first = 0, 0.0, 0
        chunk = _HOST_CHUNK if arrays.is_on_host(actual) else _DEVICE_CHUNK
        for start in range(0, size, chunk):
            mismatches, error = self._compare(actual[start : start + chunk], expected[start : start + chunk])
            if not wrong and mismatches.any():
                first = start + int((mismatches * 1).argmax())
            wrong += int(mismatches.sum())
            largest = max(largest, error)

        if wrong > self.max_mismatched_ratio * size:
            where = ", ".join(map(str, np.unravel_index(first, shape)))
            found, wanted = (arrays.to_numpy(values[first]) for values in (actual, expected))
            raise AssertionError(
                f"{wrong} of {size} elements are wrong ({self}); the first is [{where}], which is "
                f"{found!s} and should be {wanted!s}"
            )
        return largest

    def check_outputs(self, actual: Sequence[Array], expected: Sequence[Array]) -> float:
        """As `check`, for all that a call returned. An expected `None` means that any value will do."""
        if len(actual) != len(expected):
            raise AssertionError(f"there are {len(actual)} outputs, but the reference gave {len(expected)}")
        return max((self.check(a, e) for a, e in zip(actual, expected) if e is not None), default=0.0)

    def _compare(self, actual: Array, expected: Array) -> tuple[Array, float]:
        a: Any
        e: Any
        if arrays.is_torch(actual):  # stays on its device
            expected = expected.to(actual.device)
            a, e = actual.detach().double(), expected.detach().double()
            right = a.isclose(e, self.rtol, self.atol, self.equal_nan)
            largest = (a - e).abs().nan_to_num(0, 0).max()
        else:
            with np.errstate(invalid="ignore"):
                a, e = actual.astype(np.float64), expected.astype(np.float64)
                right = np.isclose(a, e, self.rtol, self.atol, self.equal_nan)
                largest = np.nan_to_num(np.abs(a - e), posinf=0).max()
        if self.rtol == self.atol == 0 and actual.dtype == expected.dtype and "int64" in arrays.dtype_name(actual):
            right = actual == expected  # float64 cannot tell large integers apart
        return ~right, float(largest)

    def __str__(self) -> str:
        allowance = f", {self.max_mismatched_ratio:.2%} may be off" if self.max_mismatched_ratio else ""
        return f"rtol {self.rtol:g}, atol {self.atol:g}{allowance}"


def describe_failure(error: Exception) -> str:
    """Why a candidate was turned down: a failed check in its own words, anything else with its type."""
    return str(error) if isinstance(error, AssertionError) and str(error) else f"{type(error).__name__}: {error}"
