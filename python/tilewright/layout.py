"""Ready-made layouts for `T.annotate_layout`."""

from __future__ import annotations

from typing import Any, NoReturn

from tilewright.language.layouts import Fragment, Layout
from tilewright.language.unsupported import unknown

__all__ = [
    "Fragment", "Layout", "make_full_bank_swizzled_layout", "make_fully_replicated_layout_fragment",
    "make_gemm_fragment_8x8", "make_gemm_fragment_8x8_transposed", "make_half_bank_swizzled_layout",
    "make_linear_layout", "make_quarter_bank_swizzled_layout", "make_swizzled_layout", "make_volta_swizzled_layout",
    "make_wgmma_swizzled_layout",
]  # fmt: skip


def make_linear_layout(buffer: Any, *hints: Any, **named_hints: Any) -> Layout:
    """Leaves a tile's indices as they are. The compiler picks a shared tile's swizzle from the way that it is used."""
    return Layout(buffer.shape, lambda *indices: indices)


make_swizzled_layout = make_volta_swizzled_layout = make_wgmma_swizzled_layout = make_linear_layout
make_full_bank_swizzled_layout = make_half_bank_swizzled_layout = make_quarter_bank_swizzled_layout = make_linear_layout


def make_cutlass_metadata_layout(*args: Any, **kwargs: Any) -> NoReturn:
    """Refused, as `T.gemm_sp` is. Programs import it beside the others."""
    raise unknown("gemm_sp", ())


def make_fully_replicated_layout_fragment(buffer: Any, threads: int) -> Fragment:
    """Every thread holds every element."""
    return Fragment(
        buffer.shape, forward_thread_fn=lambda *indices: indices[-1] if threads > 1 else 0, replicate=threads
    )


def make_gemm_fragment_8x8() -> Fragment:
    """A warp's 8 x 8 piece of a tensor-core accumulator: each thread holds two neighbours in a row."""
    return Fragment((8, 8), lambda row, column: (4 * row + column // 2, column % 2))


def make_gemm_fragment_8x8_transposed() -> Fragment:
    return Fragment((8, 8), lambda row, column: (4 * column + row // 2, row % 2))
