"""Spellings that TileLang has from TVM, or from its own earlier releases. Each is something else in the language."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilewright._core import language as core
from tilewright._core.language import Buffer, Expr
from tilewright.dtypes import dtype as DType
from tilewright.language import control, scalars
from tilewright.language.parameters import current_trace
from tilewright.language.scalars import Function, Int, Number
from tilewright.language.threads import activemask, shfl_down, shfl_sync, shfl_up, sync_grid, sync_threads, sync_warp
from tilewright.language.tiles import gemm
from tilewright.language.vectors import Broadcast, Ramp

__all__ = [
    "EQ", "GE", "GT", "LE", "LT", "NE", "Add", "DataType", "Div", "Else", "FloatImm", "FloorDiv", "FloorMod", "If",
    "IntImm", "Max", "Min", "Mod", "Mul", "Sub", "Then", "While", "attr", "break_loop", "broadcast", "buffer_store",
    "comm_reducer", "continue_loop", "gemm_v1", "gemm_v2", "isnullptr", "ramp", "tvm_access_ptr", "tvm_storage_sync",
    "tvm_thread_allreduce", "tvm_warp_activemask", "tvm_warp_shuffle", "tvm_warp_shuffle_down", "tvm_warp_shuffle_up",
    "type_annotation",
]  # fmt: skip

Add, Sub, Mul, Max, Min, FloorDiv, FloorMod = map(Function, ["add", "sub", "mul", "max", "min", "floordiv", "floormod"])
EQ, NE, LT, LE, Mod = map(Function, ["eq", "ne", "lt", "le", "truncmod"])
gemm_v1 = gemm_v2 = gemm
DataType = type_annotation = DType
break_loop, broadcast, ramp = control.loop_break, Broadcast, Ramp


def GT(a: Number, b: Number) -> Expr:
    return LT(b, a)


def GE(a: Number, b: Number) -> Expr:
    return LE(b, a)


def Div(a: Number, b: Number) -> Expr:
    """As in C."""
    return core.call("div" if "float" in Add(a, b).dtype else "truncdiv", [a, b])


class _Constant(type):
    def __call__(cls, dtype: Any, value: Number) -> Expr:
        return scalars.cast(value, dtype)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Expr) and instance.is_constant and ("float" in instance.dtype) == (cls is FloatImm)


class IntImm(metaclass=_Constant):
    """`IntImm(dtype, value)` is an integer constant."""


class FloatImm(metaclass=_Constant):
    """`FloatImm(dtype, value)` is a float constant."""


class KernelLaunchFrame:
    @staticmethod
    def Current() -> Any:
        """What answers `get_thread_extents` and its kin for the kernel that is being traced."""
        return control


def all_true(*conditions: Number) -> Number:
    """`tvm.tirx.all`."""
    return functools.reduce(scalars.And, conditions)


def any_true(*conditions: Number) -> Number:
    """`tvm.tirx.any`."""
    return functools.reduce(scalars.Or, conditions)


def buffer_store(buffer: Buffer, value: Any, indices: Sequence[Int] | Int) -> None:
    """`buffer[indices] = value`."""
    buffer[tuple(indices) if isinstance(indices, Sequence) else indices] = value


def continue_loop() -> None:
    """`continue`, in a kernel loop."""
    if core.jump(core.Jump.Continue):
        core.refuse("T.continue_loop cannot act on a loop over Python values\nhelp: use `continue`")


def isnullptr(address: Expr) -> Expr:
    return address == 0


def tvm_warp_activemask() -> Expr:
    return activemask().astype("uint32")


def const(value: Number, dtype: Any = None) -> Number:
    """`tvm.tirx.const`."""
    return value if dtype is None else scalars.cast(value, dtype)


@contextmanager
def If(condition: Number) -> Iterator[None]:
    """A branch. It holds a `with T.Then():`, and perhaps a `with T.Else():` after that."""
    core.begin_if(condition)
    yield
    core.end()


@contextmanager
def Then() -> Iterator[None]:
    """The arm of `T.If` that runs where its condition holds."""
    yield


@contextmanager
def Else() -> Iterator[None]:
    """The arm of `T.If` that runs where its condition fails."""
    core.begin_else()
    yield


@contextmanager
def While(condition: Number) -> Iterator[None]:
    """`while`."""
    core.begin_while(lambda: condition)
    yield
    core.end()


def tvm_access_ptr(ptype: Any, data: Expr, offset: Int, extent: Int, rw_mask: int) -> Expr:
    """The address that is `offset` elements of `ptype` past the start of a buffer, whose `.data` is given."""
    buffer, dtype = data.buffer, DType(ptype)
    had, has = (kind.bits * kind.lanes for kind in (buffer.dtype, dtype))
    count = math.prod(buffer.shape, start=1)
    flat = core.make_tensor(data, [count if had == has else count * had // has], dtype, ())
    return core.address_of(flat, offset)


def tvm_warp_shuffle(mask: Int, value: Number, warp_id: Int, width: int, warp_size: int) -> Expr:
    return shfl_sync(value, warp_id, width, mask)


def tvm_warp_shuffle_up(mask: Int, value: Number, offset: Int, width: int, warp_size: int) -> Expr:
    return shfl_up(value, offset, width, mask)


def tvm_warp_shuffle_down(mask: Int, value: Number, offset: Int, width: int, warp_size: int) -> Expr:
    return shfl_down(value, offset, width, mask)


def tvm_storage_sync(storage_scope: str) -> None:
    {"warp": sync_warp, "global": sync_grid}.get(storage_scope, sync_threads)()


class comm_reducer(NamedTuple):
    """How `tvm_thread_allreduce` combines two values."""

    combiner: Callable[[Expr, Expr], Expr]
    identity: Sequence[Number]


@contextmanager
def attr(node: Any, attr_key: str, value: Any) -> Iterator[None]:
    """Gives a `comm_reducer` to the `tvm_thread_allreduce` in its body. The hint "async_scope" changes nothing."""
    if attr_key == "async_scope":
        yield
        return
    if not isinstance(node, comm_reducer):
        core.refuse(f"T.attr supports only 'reduce_scope' and 'async_scope', not {attr_key!r}\nhelp: remove it")
    current_trace().folds.append(node.combiner)
    yield
    current_trace().folds.pop()


def tvm_thread_allreduce(
    count: Any, value: Number, condition: Any, out: Expr, *indices: Expr, dtype: Any = None
) -> None:
    """Folds `value` over the threads that differ only in `indices`, and gives each the result in `out`."""
    folds = current_trace().folds
    if not folds or int(count) != 1 or not condition:
        core.refuse("T.tvm_thread_allreduce takes one value and the condition True, under T.attr(T.comm_reducer(...))")
    core.store(out, core.all_reduce(value, indices, folds[-1]))
