"""Allocations, views and addresses."""

from __future__ import annotations

from typing import Any

from tilewright._core import language as core
from tilewright._core.language import Buffer, Expr, Memory
from tilewright.language.parameters import Shape
from tilewright.language.scalars import Int, Number

__all__ = [
    "access_ptr", "address_of", "alloc_fragment", "alloc_global", "alloc_local", "alloc_shared", "alloc_var",
    "make_tensor", "make_tensor_from_addr", "reshape", "view",
]  # fmt: skip

_SCOPES = {
    "shared": Memory.Shared,
    "shared.dyn": Memory.Shared,
    "local": Memory.Local,
    "local.fragment": Memory.Fragment,
}


def _allocate(shape: Shape, dtype: Any, scope: str) -> Buffer:
    if scope not in _SCOPES:
        core.refuse(f"scope={scope!r} is not supported\nhelp: use one of {', '.join(_SCOPES)}")
    return core.allocate(_SCOPES[scope], shape, dtype, "tile")


def alloc_shared(shape: Shape, dtype: Any, scope: str = "shared.dyn") -> Buffer:
    """An uninitialised tile in the block's shared memory."""
    return _allocate(shape, dtype, scope)


def alloc_fragment(shape: Shape, dtype: Any, scope: str = "local.fragment") -> Buffer:
    """An uninitialised tile that is spread over the registers of the block's threads."""
    return _allocate(shape, dtype, scope)


def alloc_local(shape: Shape, dtype: Any, scope: str = "local") -> Buffer:
    """An uninitialised array of each thread's own."""
    return _allocate(shape, dtype, scope)


def alloc_var(dtype: Any, *given: Number | str, init: Number | None = None, scope: str = "local.var") -> Any:
    """A scalar of each thread's own, which assignment changes. It starts as `init`, or zero."""
    values = [value for value in (*given, init) if value is not None and not isinstance(value, str)]  # or a scope
    if len(values) > 1:
        core.refuse("T.alloc_var takes one initial value\nhelp: for several, use T.alloc_local")
    return core.alloc_var(dtype, values[0] if values else 0)


def alloc_global(shape: Shape, dtype: Any, scope: str = "global", *, zeroed: bool = False) -> Buffer:
    """Global memory that the function's kernels share for one call. It is uninitialised, unless `zeroed`."""
    return core.alloc_global(shape, dtype, zeroed)


def reshape(src: Buffer, shape: Shape) -> Buffer:
    """The same elements, in row-major order, under another shape."""
    return core.view(src, shape, None)


def view(src: Buffer, shape: Shape | None = None, dtype: Any = None, strides: Shape | None = None) -> Buffer:
    """The same bits under another shape, dtype or both. A view of global memory may have its own strides."""
    if strides is None:
        return core.view(src, shape, dtype)
    return core.make_tensor(src.data, src.shape if shape is None else shape, dtype or src.dtype, strides)


def make_tensor(ptr: Expr, shape: Shape, dtype: Any = "float32", strides: Shape | None = None) -> Buffer:
    """The tensor at a run-time address."""
    return core.make_tensor(ptr, shape, dtype, () if strides is None else strides)


def make_tensor_from_addr(
    addr: Expr, shape: Shape, dtype: Any = "float32", strides: Shape | None = None, storage_scope: str = "global"
) -> Buffer:
    """The same as `make_tensor`."""
    return make_tensor(addr, shape, dtype, strides)


def address_of(element: Any) -> Expr:
    """The address of an element, for `call_extern`."""
    return core.address_of(element, 0)


def access_ptr(
    base: Any,
    access_type: str | int = "r",
    *extents: Int,
    offset: Int = 0,
    extent: Int | None = None,
    ignore_last_ndim: int = 0,
) -> Expr:
    """The address of an element, or of the start of a buffer or slice. The callee may read and write all the buffer."""
    return core.address_of(base, offset)
