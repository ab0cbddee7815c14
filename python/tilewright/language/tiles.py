"""Operations that a block's threads do together: copies, products, reductions and scans."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any, TypeAlias

from tilewright._core import language as core
from tilewright._core.language import Buffer, Expr, Region
from tilewright.language.layouts import Fragment
from tilewright.language.parameters import Shape
from tilewright.language.scalars import Int, Number

__all__ = [
    "GemmWarpPolicy", "all_of", "alloc_reducer", "any_of", "async_copy", "c2d_im2col", "clear", "copy", "cummax",
    "cumsum", "fill", "finalize_reducer", "gemm", "im2col", "reduce", "reduce_absmax", "reduce_abssum",
    "reduce_bitand", "reduce_bitor", "reduce_bitxor", "reduce_max", "reduce_min", "reduce_sum", "reducer_init",
    "reducer_update", "transpose",
]  # fmt: skip

Tile: TypeAlias = "Buffer | Region | Expr"
Hints = Mapping[str, Any] | None


def copy(
    src: Tile,
    dst: Tile,
    *,
    coalesced_width: int | None = None,
    disable_tma: bool = False,
    eviction_policy: str | None = None,
    prefer_instruction: str | None = None,
    annotations: Hints = None,
    loop_layout: Fragment | None = None,
) -> None:
    """Copies and converts a tile. An element stands for the tile whose corner it is; what lies past an edge is zero."""
    if eviction_policy not in (None, "evict_normal", "evict_first", "evict_last"):
        core.refuse(f"eviction_policy must be evict_normal, evict_first or evict_last, not {eviction_policy!r}")
    core.copy(src, dst, loop_layout, not disable_tma, eviction_policy == "evict_first")


def async_copy(
    src: Tile,
    dst: Tile,
    *,
    coalesced_width: int | None = None,
    annotations: Hints = None,
    loop_layout: Fragment | None = None,
) -> None:
    """Starts a copy from global to shared memory, as one group. `ptx_wait_group` completes it."""
    core.start_copy(src, dst, loop_layout)
    core.commit_copies()


def fill(buffer: Tile, value: Number, annotations: Hints = None) -> None:
    """Sets every element."""
    core.fill(buffer, value)


def clear(buffer: Tile, annotations: Hints = None) -> None:
    """Sets every element to zero."""
    core.fill(buffer, 0)


def transpose(src: Tile, dst: Tile, annotations: Hints = None) -> None:
    """Copies with the last two axes swapped."""
    core.transpose(src, dst)


def im2col(
    img: Buffer,
    col: Tile,
    nhw_step: Int,
    c_step: Int,
    kernel: Int,
    stride: Int,
    dilation: Int,
    pad: Int,
    eviction_policy: str | None = None,
    annotations: Hints = None,
) -> None:
    """Loads tile `(nhw_step, c_step)` of an NHWC image's matrix of patches: rows `(n, h, w)`, columns `(kh, kw, c)`."""
    core.im2col(img, col, nhw_step, c_step, kernel, stride, dilation, pad)


c2d_im2col = im2col


class GemmWarpPolicy(enum.IntEnum):
    """A hint to split a product among warps evenly, by rows or by columns."""

    Square = 0
    FullRow = 1
    FullCol = 2

    @classmethod
    def from_warp_partition(cls, m_warp: int, n_warp: int) -> GemmWarpPolicy:
        """The policy for this many warps along the rows and along the columns."""
        if m_warp > 1 and n_warp == 1:
            return cls.FullRow
        return cls.FullCol if m_warp == 1 and n_warp > 1 else cls.Square


def gemm(
    A: Tile,
    B: Tile,
    C: Tile,
    transpose_A: bool = False,
    transpose_B: bool = False,
    policy: GemmWarpPolicy | int = GemmWarpPolicy.Square,
    clear_accum: bool | Expr = False,
    mbar: Any = None,
    *,
    k_pack: int = 1,
    wg_wait: int = 0,
    annotations: Hints = None,
) -> None:
    """`C += A @ B`, or `C = A @ B` if `clear_accum`. `A` and `B` are shared tiles or fragments."""
    core.gemm(A, B, C, transpose_A, transpose_B, clear_accum, policy)


def reduce(
    buffer: Tile,
    out: Tile,
    reduce_type: str,
    dim: int = -1,
    clear: bool = True,
    batch: int = 1,
    nan_propagate: bool = False,
    annotations: Hints = None,
) -> None:
    """Combines `buffer` along `dim` into `out`, in `out`'s dtype. Unless `clear`, `out`'s old value takes part."""
    core.reduce(reduce_type, buffer, out, dim, clear, nan_propagate)


class _Reduction:
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self.__doc__ = f'`T.reduce` with `reduce_type="{kind}"`.'

    def __call__(
        self,
        buffer: Tile,
        out: Tile,
        dim: int = -1,
        clear: bool = True,
        batch: int = 1,
        nan_propagate: bool = False,
        annotations: Hints = None,
    ) -> None:
        reduce(buffer, out, self._kind, dim, clear, batch, nan_propagate)

    __call__.__qualname__ = "reduce"  # for Python's message about a wrong argument


reduce_sum = _Reduction("sum")
reduce_max = _Reduction("max")
reduce_min = _Reduction("min")
reduce_absmax = _Reduction("absmax")
reduce_bitand = _Reduction("bitand")
reduce_bitor = _Reduction("bitor")
reduce_bitxor = _Reduction("bitxor")


def reduce_abssum(
    buffer: Tile, out: Tile, dim: int = -1, batch: int = 1, annotations: Hints = None, *, clear: bool = True
) -> None:
    """`T.reduce` with `reduce_type="abssum"`."""
    reduce(buffer, out, "abssum", dim, clear, batch)


def cumsum(src: Tile, dst: Tile | None = None, dim: int = 0, reverse: bool = False, annotations: Hints = None) -> None:
    """An inclusive running sum, in place unless `dst` is given."""
    core.scan("sum", src, src if dst is None else dst, dim, reverse)


def cummax(src: Tile, dst: Tile | None = None, dim: int = 0, reverse: bool = False, annotations: Hints = None) -> None:
    """An inclusive running maximum, in place unless `dst` is given."""
    core.scan("max", src, src if dst is None else dst, dim, reverse)


def alloc_reducer(shape: Shape, dtype: Any, op: str = "sum", replication: str | None = None) -> Buffer:
    """A fragment into which the iterations of `T.Parallel` loops may accumulate, as in `r[i] += x[i, j]`."""
    return core.alloc_reducer(shape, dtype, op)


def reducer_init(reducer: Buffer, init: Number | None = None) -> None:
    """Starts a reducer from `init`, or from its operation's identity."""
    core.reducer_init(reducer, init)


def reducer_update(target: Expr, value: Number) -> None:
    """Folds a value into an element of a reducer."""
    core.reducer_update(target, value)


def finalize_reducer(reducer: Buffer, dst: Tile | None = None, batch: int = 1, annotations: Hints = None) -> None:
    """Makes a reducer readable, and copies it to `dst` if that is given."""
    core.finalize_reducer(reducer)
    if dst is not None:
        copy(reducer, dst)


def any_of(buffer: Tile) -> Expr:
    """Whether any element is true. Each thread reads them all."""
    return core.any_of(buffer)


def all_of(buffer: Tile) -> Expr:
    """Whether every element is true. Each thread reads them all."""
    return core.all_of(buffer)
