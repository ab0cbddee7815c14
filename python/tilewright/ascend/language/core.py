"""Kernels, vector functions, transfers and flags."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tilewright.language as common
from tilewright._core import ascend
from tilewright._core import language as core
from tilewright._core.language import Buffer
from tilewright.ascend.language.registers import Register
from tilewright.language.control import Loop
from tilewright.language.parameters import Shape, Trace, current_trace
from tilewright.language.scalars import Int, Number

__all__ = [
    "Kernel", "PerCoreTask", "Persistent", "SimdVF", "SimtVF", "alloc_fragment", "annotate_buffer_versions",
    "ascend_cross_core_set_flag", "ascend_cross_core_wait_flag", "ascend_pipe_barrier", "ascend_set_flag",
    "ascend_sync_inter_arrive", "ascend_sync_inter_wait", "ascend_threadfence", "ascend_wait_flag", "copy",
    "reinterpret",
]  # fmt: skip

_CACHE_MODES = {
    "NORMAL_FV": 0, "NORMAL_LV": 1, "NORMAL_PERS": 2, "NORMAL_PREF": 3, "NORMAL_RED": 3, "NOTALLOC_KEEP": 4,
    "NOTALLOC_CI": 4, "NOTALLOC_CLEAN": 5, "NOTALLOC_PW": 5, "NOTALLOC_DROP": 6, "NOTALLOC_PI": 6, "NOTALLOC_RED": 7,
}  # fmt: skip
_ROTATIONS = ("auto", "iteration", "counter")


class _Region:
    def __init__(self, begin: Callable[[], Any]) -> None:
        self._begin = begin

    def __enter__(self) -> Any:
        self._outside = core.depth()
        return self._begin()

    def __exit__(self, error: object, *details: object) -> None:
        if error is None:
            core.return_to(self._outside)


def Kernel(*grid: Int, prelude: str | None = None, threads: object = None) -> _Region:
    """Runs the body on each of `n` vector cores: `with T.Kernel(n) as core`."""
    if current_trace().is_survey:
        raise Trace.Surveyed
    if threads is not None:
        core.refuse("an Ascend kernel has no threads of its own\nhelp: put its work under `with T.SimtVF(threads=...)`")
    if len(grid) != 1:
        core.refuse(f"an Ascend kernel has one extent, not {len(grid)}\nhelp: multiply them, and divide the index")
    return _Region(lambda: ascend.begin_core(grid[0], prelude or ""))


def SimtVF(threads: Shape = 128, latency: int = 0) -> _Region:
    """A vector function whose body is a block of threads, as in the common language."""
    return _Region(lambda: ascend.begin_simt(threads))


def SimdVF(latency: int = 0) -> _Region:
    """A vector function that works on UB with `T.simd`."""
    return _Region(ascend.begin_simd)


def PerCoreTask() -> contextlib.AbstractContextManager[None]:
    """A scheduling hint. Each core runs its statements once anyway."""
    return contextlib.nullcontext()


def Persistent(domain: Sequence[Int], wave_size: Int, index: Int, group_size: Int = 8, num_stages: int = 0) -> Loop:
    """The common loop. Its buffers rotate as `annotate_buffer_versions` says."""
    return common.Persistent(domain, wave_size, index, group_size)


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


def copy(
    src: Any,
    dst: Any,
    *,
    pad_value: Number | None = None,
    l2_cache_ctrl: int | str | None = None,
    unit_flag_ctrl: object = None,
    data_select: bool = False,
    transpose: bool = False,
    **hints: Any,
) -> None:
    """Outside a vector function, a transfer between GM and UB. It stops at the tensor's edge, and zeroes nothing."""
    if data_select or transpose:
        core.refuse(f"T.copy does not support {'data_select' if data_select else 'transpose'}=True")
    if not ascend.in_scalar_code():
        if pad_value is not None:
            core.refuse("pad_value applies only to a copy outside vector functions")
        common.copy(src, dst, **hints)
        return
    if isinstance(l2_cache_ctrl, str):
        if l2_cache_ctrl.upper() not in _CACHE_MODES:
            core.refuse(f"l2_cache_ctrl={l2_cache_ctrl!r} is not supported\nhelp: use one of {', '.join(_CACHE_MODES)}")
        l2_cache_ctrl = _CACHE_MODES[l2_cache_ctrl.upper()]
    ascend.transfer(src, dst, pad_value, l2_cache_ctrl)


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


def ascend_cross_core_set_flag(mode: int, pipe: str, id: Int) -> None:
    """Arrives, once `pipe` has finished its earlier work. It does not wait."""
    ascend.cross_core_flag(False, mode, pipe, id)


def ascend_cross_core_wait_flag(mode: int, pipe: str, id: Int) -> None:
    """Stalls `pipe` until every core has arrived."""
    ascend.cross_core_flag(True, mode, pipe, id)


def ascend_sync_inter_arrive(pipe: str, id: Int) -> None:
    ascend_cross_core_set_flag(0, pipe, id)


def ascend_sync_inter_wait(pipe: str, id: Int) -> None:
    ascend_cross_core_wait_flag(0, pipe, id)


def ascend_threadfence() -> None:
    """Makes this thread's earlier writes visible before its later ones."""
    ascend.thread_fence()
