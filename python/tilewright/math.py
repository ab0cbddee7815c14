"""Arithmetic on sizes."""

from typing import Any


def cdiv(a: Any, b: Any) -> Any:
    """Division that rounds up."""
    return (a + b - 1) // b


def next_power_of_2(x: int) -> int:
    """The least power of two that is no smaller than `x`."""
    return 1 << max(int(x) - 1, 0).bit_length()
