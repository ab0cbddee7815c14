"""Kernels, vector functions, transfers and flags."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import tilewright.language as common
from tilewright._core import ascend
from tilewright._core import language as core
from tilewright._core.language import Buffer
from tilewright.ascend.language.registers import Register, element_type
from tilewright.language.parameters import Shape, Trace, current_trace
from tilewright.language.scalars import Int, Number

__all__ = [
    "Cube", "Kernel", "MixedKernel", "SimdVF", "SimtVF", "Vector", "alloc_fragment", "annotate_buffer_versions",
    "ascend_cross_core_set_flag", "ascend_cross_core_wait_flag", "ascend_get_buf", "ascend_pipe_barrier",
    "ascend_rls_buf", "ascend_set_copy_pad_value", "ascend_set_flag", "ascend_sync_inter_arrive",
    "ascend_sync_inter_wait", "ascend_threadfence", "ascend_wait_flag", "copy", "dual_copy", "reinterpret",
    "set_atomic", "set_atomic_none",
]  # fmt: skip

_CACHE_MODES = {
    "NORMAL_FV": 0, "NORMAL_LV": 1, "NORMAL_PERS": 2, "NORMAL_PREF": 3, "NORMAL_RED": 3, "NOTALLOC_KEEP": 4,
    "NOTALLOC_CI": 4, "NOTALLOC_CLEAN": 5, "NOTALLOC_PW": 5, "NOTALLOC_DROP": 6, "NOTALLOC_PI": 6, "NOTALLOC_RED": 7,
}  # fmt: skip
_ROTATIONS = ("auto", "iteration", "counter")
_pad_bits: ContextVar[Any] = ContextVar("pad_bits", default=None)  # a variable of the kernel that is being recorded


class _Region:
    def __init__(self, begin: Callable[[], Any]) -> None:
        self._begin = begin

    def __enter__(self) -> Any:
        self._outside = core.depth()
        return self._begin()

    def __exit__(self, error: object, *details: object) -> None:
        while error is None and core.depth() > self._outside:
            core.end()


def _launch(grid: Sequence[Int], threads: object, vector_cores: int | None, prelude: str | None) -> Callable[[], Any]:
    if current_trace().is_survey:
        raise Trace.Surveyed
    if threads is not None:
        core.refuse("an Ascend kernel has no threads of its own\nhelp: put its work under `with T.SimtVF(threads=...)`")
    if len(grid) != 1:
        core.refuse(f"an Ascend kernel has one extent, not {len(grid)}\nhelp: multiply them, and divide the index")
    _pad_bits.set(None)
    return lambda: ascend.begin_core(grid[0], vector_cores, prelude or "")


def Kernel(*grid: Int, prelude: str | None = None, threads: object = None) -> _Region:
    """Runs the body on `n` cores, or whole AI cores if it has both kinds of work: `with T.Kernel(n) as core`."""
    begin = _launch(grid, threads, None, prelude)
    return _Region(lambda: begin()[0])


def MixedKernel(*grid: Int, sids: int = 2, prelude: str | None = None, threads: object = None) -> _Region:
    """Runs the body on `n` cubes with `sids` vector cores each: `with T.MixedKernel(n) as (block, vector_core)`."""
    return _Region(_launch(grid, threads, sids, prelude))


def Cube() -> _Region:
    """Only the cube runs the body."""
    return _Region(ascend.begin_cube)


def Vector(vector: int = 2) -> _Region:
    """Only this many vector cores run the body: `with T.Vector() as vector_core`."""
    return _Region(lambda: ascend.begin_vector(vector))


def SimtVF(threads: Shape = 128, latency: int = 0) -> _Region:
    """A vector function whose body is a block of threads, as in the common language."""
    return _Region(lambda: ascend.begin_simt(threads))


def SimdVF(latency: int = 0) -> _Region:
    """A vector function that works on UB with `T.simd`."""
    return _Region(ascend.begin_simd)


def alloc_fragment(shape: Shape, dtype: Any, scope: str = "local.fragment") -> Buffer:
    """A tile in the registers of a SIMT function. Inside T.Parallel, each iteration has its own."""
    return common.alloc_local(shape, dtype) if ascend.in_parallel_loop() else common.alloc_fragment(shape, dtype, scope)


def annotate_buffer_versions(versions: Mapping[Buffer, int | str | tuple[int, str]]) -> None:
    """Fixes how many copies of a tile rotate. A tile that carries values between iterations needs exactly one."""
    for tile, wish in versions.items():
        count, mode = wish if isinstance(wish, tuple) else (None, wish) if isinstance(wish, str) else (wish, "auto")
        if mode not in _ROTATIONS:
            core.refuse(f"{mode!r} is not a way to pick a version\nhelp: use one of {', '.join(_ROTATIONS)}")
        if count is not None:
            ascend.annotate_versions(tile, count)


def _cache_mode(mode: int | str | None) -> int | None:
    if not isinstance(mode, str):
        return mode
    if mode.upper() not in _CACHE_MODES:
        core.refuse(f"l2_cache_ctrl={mode!r} is not supported\nhelp: use one of {', '.join(_CACHE_MODES)}")
    return _CACHE_MODES[mode.upper()]


def _has_pad_value() -> bool:
    return _pad_bits.get() is not None and core.is_live(_pad_bits.get())


def ascend_set_copy_pad_value(value: Number, dtype: Any) -> None:
    """Sets the bits that later copies with `data_select=True` pad with."""
    if not _has_pad_value():
        _pad_bits.set(common.alloc_var("uint32"))
    core.store(_pad_bits.get(), common.reinterpret(common.cast(value, dtype), _pad_type(dtype)))


def _pad_type(dtype: Any) -> str:
    bits = element_type(dtype).bits
    if bits not in (8, 16, 32):
        core.refuse(f"a copy cannot pad with {dtype}\nhelp: use a type of 8, 16 or 32 bits")
    return f"uint{bits}"


def _selected_pad(dtype: Any) -> Any:
    if not _has_pad_value():
        core.refuse(
            "data_select=True has no value to pad with\n"
            "help: call T.ascend_set_copy_pad_value earlier, in this block or one around it"
        )
    return common.reinterpret(common.cast(_pad_bits.get(), _pad_type(dtype)), dtype)


def copy(
    src: Any,
    dst: Any,
    *,
    pad_value: Number | None = None,
    l2_cache_ctrl: int | str | None = None,
    unit_flag_ctrl: object = None,
    sub_blockid: Int | None = None,
    data_select: bool = False,
    transpose: bool = False,
    **hints: Any,
) -> None:
    """Outside a vector function, a transfer. It stops at the tensor's edge, and zeroes the rest only in L1."""
    if data_select and pad_value is None:
        pad_value = _selected_pad(dst.dtype)
    if ascend.in_scalar_code():
        ascend.copy(src, dst, pad_value, _cache_mode(l2_cache_ctrl), sub_blockid, transpose)
    elif pad_value is not None or transpose:
        core.refuse("pad_value and transpose apply only to a copy outside vector functions\nhelp: move it out")
    else:
        common.copy(src, dst, **hints)


def dual_copy(src: Any, dst: Any, *, unit_flag_ctrl: object = None, l2_cache_ctrl: int | str = 0) -> None:
    """A copy whose side in UB is half the other. Each vector core takes or supplies its own half."""
    ascend.dual_copy(src, dst, _cache_mode(l2_cache_ctrl))


def set_atomic(op: str, dtype: Any = "float32") -> None:
    """Until `set_atomic_none`, copies to GM combine with what is there, by "add", "max" or "min"."""
    ascend.start_accumulating(op, dtype)


def set_atomic_none() -> None:
    ascend.stop_accumulating()


def reinterpret(value: Any, dtype: Any) -> Any:
    """The same bits as another type, of a scalar or of a register, as in `T.reinterpret(v, "uint32x64")`."""
    if isinstance(dtype, Register):
        value, dtype = dtype, value
    return value.reinterpreted(dtype) if isinstance(value, Register) else common.reinterpret(value, dtype)


def ascend_pipe_barrier(pipe: str) -> None:
    """Finishes the earlier work of one pipe, or of "PIPE_ALL", before any later."""
    ascend.drain(pipe)


def ascend_set_flag(event: str, id: Int) -> None:
    """Sets a flag once the first pipe of `event`, such as "MTE2_V", has finished its earlier work."""
    ascend.flag(False, event, id)


def ascend_wait_flag(event: str, id: Int) -> None:
    """Stalls the second pipe of `event` until the flag is set, and clears it."""
    ascend.flag(True, event, id)


def _lock(releases: bool, pipe: str, id: Int, mode: bool) -> None:
    if mode:
        core.refuse("a lock that does not block is not supported\nhelp: leave out `mode`, or use T.ascend_set_flag")
    ascend.lock(releases, pipe, id)


def ascend_get_buf(pipe: str, buf_id: Int, mode: bool = False) -> None:
    """Stalls `pipe` until all that asked for this lock earlier have released it."""
    _lock(False, pipe, buf_id, mode)


def ascend_rls_buf(pipe: str, buf_id: Int, mode: bool = False) -> None:
    """Releases the lock once `pipe` has finished its earlier work."""
    _lock(True, pipe, buf_id, mode)


def ascend_cross_core_set_flag(mode: int, pipe: str, id: Int) -> None:
    """Arrives, once `pipe` has finished its earlier work. It does not wait."""
    ascend.cross_core_flag(False, mode, pipe, id)


def ascend_cross_core_wait_flag(mode: int, pipe: str, id: Int) -> None:
    """Stalls `pipe` until its partners have arrived. Mode 0 joins all cores of a kind, 1 a block's vector cores, 2 the
    cube with both, and 4 the cube with one."""
    ascend.cross_core_flag(True, mode, pipe, id)


def ascend_sync_inter_arrive(pipe: str, id: Int) -> None:
    ascend_cross_core_set_flag(0, pipe, id)


def ascend_sync_inter_wait(pipe: str, id: Int) -> None:
    ascend_cross_core_wait_flag(0, pipe, id)


def ascend_threadfence() -> None:
    """Makes this thread's earlier writes visible before its later ones."""
    ascend.thread_fence()
