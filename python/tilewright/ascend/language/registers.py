"""SIMD registers as Python sees them."""

from __future__ import annotations

from typing import Any

from tilewright._core import CompileError, ascend
from tilewright._core import language as core
from tilewright._core.language import Expr
from tilewright.dtypes import dtype
from tilewright.language.unsupported import UnknownName
from tilewright.tracer.frame import Named


class Register(Named):
    """256 bytes of lanes, or a mask. Only one from `T.simd.alloc_var` ever changes."""

    def __init__(self, address: Expr, *, mutable: bool = False, merges: Register | None = None) -> None:
        self.address = address
        self.mutable = mutable
        self._merges = merges  # the lanes that an assignment of this value changes
        self._is_new = mutable

    @property
    def dtype(self) -> str:
        buffer = ascend.register_buffer(self.address)
        return f"{buffer.dtype}x{buffer.shape[0]}"

    def __repr__(self) -> str:
        return f"<register of {self.dtype}>"

    def __bool__(self) -> bool:
        raise core.refuse("a register cannot decide a branch\nhelp: use T.simd.vsel")

    def copy(self, *, mutable: bool = False) -> Register:
        copy = Register(ascend.new_register(element_type(self.dtype)), mutable=mutable)
        ascend.lane_operation("move", [copy.address, self.address], None)
        return copy

    def snapshot(self) -> Register:
        return self.copy() if self.mutable and not self._is_new else self

    def named(self, name: str) -> Register:
        register = self.snapshot()
        register._is_new = False
        core.rename(ascend.register_buffer(register.address), name)
        return register

    def store(self, value: object) -> bool:
        if not self.mutable or not core.is_live(self.address):
            return False
        if not isinstance(value, Register):
            raise core.refuse("a variable from T.simd.alloc_var holds a register\nhelp: make one with T.simd.vdup")
        self._is_new = False
        if value._is_new:
            return False
        source = value.address
        if value._merges is not None:
            select = "psel" if element_type(self.dtype) == "bool" else "vsel"
            source = ascend.lane_operation(select, [source, self.address, value._merges.address], None)
        ascend.lane_operation("move", [self.address, source], None)
        return True

    def reinterpreted(self, type: Any) -> Register:
        source = self.copy() if self.mutable else self
        result = Register(ascend.reinterpret(source.address, element_type(type)))
        if str(type).rpartition("x")[2].isdigit() and str(type) != result.dtype:
            core.refuse(f"a register has 256 bytes, so it can be {result.dtype} but not {type}")
        return result


def element_type(type: Any) -> dtype:
    """float32, of itself or of "float32x64"."""
    element, _, lanes = type.rpartition("x") if isinstance(type, str) else ("", "", "")
    return dtype(element if lanes.isdigit() else type)


def refuse_name(message: str) -> AttributeError:
    try:
        core.refuse(message)
    except CompileError as located:
        message = str(located)
    return UnknownName(message)
