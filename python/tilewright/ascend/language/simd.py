"""`T.simd`: operations on registers of 256 bytes. An omitted mask is all lanes, and inactive lanes become zero."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from tilewright._core import ascend
from tilewright._core import language as core
from tilewright.ascend.language.registers import Register, element_type, refuse_name
from tilewright.language.scalars import Int, Number

Mask = Register | None
_ZEROING = "MODE_ZEROING"


def _unwrap(operand: Any) -> Any:
    return operand.address if isinstance(operand, Register) else operand


def _result(address: Any, mask: Mask = None, mode: str = _ZEROING) -> Register:
    if mode not in (_ZEROING, "MODE_MERGING"):
        core.refuse(f"mode must be MODE_ZEROING or MODE_MERGING, not {mode!r}")
    return Register(address, merges=None if mode == _ZEROING or mask is None else mask.snapshot())


def _run(name: str, *operands: Any, dtype: Any = None) -> Any:
    return ascend.lane_operation(name, list(map(_unwrap, operands)), dtype and element_type(dtype))


def _check_precision(name: str, precision: str | None) -> None:
    if precision not in (None, "ftz_true"):
        core.refuse(f"T.simd.{name} does not support precision={precision!r}\nhelp: leave it out")


def _unary(name: str) -> Callable[..., Register]:
    def operation(src: Register, mask: Mask = None, mode: str = _ZEROING, precision: str | None = None) -> Register:
        _check_precision(name, precision)
        return _result(_run(name, src, mask), mask, mode)

    return operation


def _binary(name: str) -> Callable[..., Register]:
    def operation(
        src0: Register, src1: Register, mask: Mask = None, mode: str = _ZEROING, precision: str | None = None
    ) -> Register:
        _check_precision(name, precision)
        return _result(_run(name, src0, src1, mask), mask, mode)

    return operation


def _with_scalar(name: str) -> Callable[..., Register]:
    def operation(src: Register, scalar: Number, mask: Mask = None, mode: str = _ZEROING) -> Register:
        return _result(_run(name, src, scalar, mask), mask, mode)

    return operation


def _across_lanes(name: str) -> Callable[..., Register]:
    def operation(src: Register, mask: Mask = None, mode: str = _ZEROING) -> Register:
        if mode != _ZEROING:
            core.refuse(f"T.simd.{name} does not support mode={mode!r}")
        return Register(_run(name, src, mask))

    return operation


def _in_place(name: str) -> Callable[..., None]:
    def operation(dst: Register, src0: Register, src1: Any, mask: Mask = None, mode: str = _ZEROING) -> None:
        if not isinstance(dst, Register) or not dst.mutable:
            core.refuse(f"T.simd.{name} changes its first operand\nhelp: make that with T.simd.alloc_var")
        updated = dst if mode == _ZEROING else dst.copy()
        _run(name, updated, src0, src1, mask)
        if updated is not dst:
            dst.store(_result(updated.address, mask, mode))

    return operation


vabs, vexp, vln, vneg = map(_unary, ["vabs", "vexp", "vln", "vneg"])
vnot, vrelu, vsqrt, pnot = map(_unary, ["vnot", "vrelu", "vsqrt", "pnot"])
vadd, vsub, vmul, vdiv, vmax, vmin = map(_binary, ["vadd", "vsub", "vmul", "vdiv", "vmax", "vmin"])
vand, vor, vxor, vshl, vshr = map(_binary, ["vand", "vor", "vxor", "vshl", "vshr"])
vabsdif, vprelu, vexpdif, pand, por, pxor = map(_binary, ["vabsdif", "vprelu", "vexpdif", "pand", "por", "pxor"])
vadds, vmuls, vmaxs, vmins = map(_with_scalar, ["vadds", "vmuls", "vmaxs", "vmins"])
vshls, vshrs, vlrelu = map(_with_scalar, ["vshls", "vshrs", "vlrelu"])
vcadd, vcmax, vcmin, vcpadd = map(_across_lanes, ["vcadd", "vcmax", "vcmin", "vcpadd"])
vcgadd, vcgmax, vcgmin = map(_across_lanes, ["vcgadd", "vcgmax", "vcgmin"])
vmula, vmadd, vaxpy = map(_in_place, ["vmula", "vmadd", "vaxpy"])


def alloc_var(dtype: Any) -> Register:
    """A register that assignment changes. It starts undefined."""
    return Register(ascend.new_register(element_type(dtype)), mutable=True)


def pset(bits: int, dist: str = "PAT_ALL") -> Register:
    """A mask of a fixed pattern, for lanes of this width."""
    return Register(ascend.pattern_mask(bits, dist))


def update_mask(count: Int, width: int = 32) -> Register:
    """The mask of the lanes below `count`, which is read as a uint32."""
    return Register(_run("update_mask", count, width))


def psel(src0: Register, src1: Register, mask: Register) -> Register:
    return Register(_run("psel", src0, src1, mask))


def vsel(src0: Register, src1: Register, mask: Register) -> Register:
    """The first where the mask is active, and otherwise the second."""
    return Register(_run("vsel", src0, src1, mask))


def vselr(src: Register, index: Register) -> Register:
    """The lanes that `index` names."""
    return Register(_run("vselr", src, index.reinterpreted(f"uint{element_type(index.dtype).bits}")))


def vcmp(src0: Register, src1: Register, mask: Mask = None, op: str = "eq") -> Register:
    return Register(_run(f"vcmp.{op}", src0, src1, mask))


def vcmps(src: Register, scalar: Number, mask: Mask = None, op: str = "lt") -> Register:
    return Register(_run(f"vcmps.{op}", src, scalar, mask))


def vdup(src: Number, dtype: Any, mask: Mask = None, mode: str = _ZEROING) -> Register:
    """A scalar in each lane."""
    return _result(_run("vdup", src, mask, dtype=dtype), mask, mode)


def vdupv(src: Register, mask: Mask = None, pos: str = "POS_LOWEST", mode: str = _ZEROING) -> Register:
    """The first or the last lane, in each."""
    return _result(_run(f"vdupv.{pos}", src, mask), mask, mode)


def vci(index: Number, dtype: Any, order: str = "INC_ORDER") -> Register:
    """`index + lane`, or `index - lane`."""
    return Register(_run(f"vci.{order}", index, dtype=dtype))


def vcvt(
    src: Register,
    target_dtype: Any,
    mask: Mask = None,
    round: str = "ROUND_R",
    sat: bool = True,
    part: int = 0,
    mode: str = _ZEROING,
) -> Register:
    """Converts by stride: between widths, `part` picks which of each two or four narrow lanes takes part."""
    if mode != _ZEROING:
        core.refuse(f"T.simd.vcvt does not support mode={mode!r}")
    return Register(ascend.convert(_unwrap(src), element_type(target_dtype), _unwrap(mask), round, sat, part))


def vld(src: Any, dist: str = "NORM") -> Register:
    """Loads from this element of a tile on."""
    return Register(ascend.load(src, dist))


def vsts(dst: Any, src: Register, mask: Mask = None, dist: str = "NORM_B32") -> None:
    """Stores the active lanes from this element of a tile on. ONEPT stores the first, whatever the mask."""
    ascend.store(dst, _unwrap(src), _unwrap(mask), dist)


def vgather2(base: Any, index: Register, mask: Mask = None) -> Register:
    """`base[index[lane]]`, counted in elements."""
    return Register(_run("vgather2", core.address_of(base, 0), index, mask))


def vscatter(src: Register, base: Any, index: Register, mask: Mask = None) -> None:
    _run("vscatter", core.address_of(base, 0), src, index, mask)


def mem_bar(kind: str) -> None:
    """Orders this function's accesses to UB: "VST_VLD" puts stores before later loads."""
    ascend.memory_fence(kind)


def __getattr__(name: str) -> NoReturn:
    if name.startswith("__"):
        raise AttributeError(name)
    raise refuse_name(f"T.simd.{name} is not supported\nhelp: docs/ascend.md lists the operations that are")
