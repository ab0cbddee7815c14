"""Printing, assertions and assumptions."""

from __future__ import annotations

from typing import Any

from tilewright._core import language as core
from tilewright._core.language import Buffer, Region
from tilewright.language.scalars import Number

__all__ = ["assume", "device_assert", "print"]


def print(obj: Any = None, msg: str = "", warp_group_id: int = 0, warp_id: int = 0) -> None:
    """Writes a line for each value. The first thread of the given warp prints a shared tile or a fragment."""
    if obj is None or isinstance(obj, str):
        core.print_message(obj or msg)
    elif isinstance(obj, (Buffer, Region)):
        core.print_slice(obj, msg, 128 * warp_group_id + 32 * warp_id)
    else:
        core.print_value(obj, msg)


def device_assert(condition: Number, msg: str = "", no_stack_info: bool = False) -> None:
    """Stops the kernel with `KernelFault` where the condition fails, on every target."""
    core.device_assert(condition, msg, not no_stack_info)


def assume(cond: Number) -> None:
    """A fact for the optimiser. If it is unconditional and only about parameters, each launch checks it."""
    core.assume(cond)
