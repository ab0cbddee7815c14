"""A program's own layouts, and its other annotations."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright._core import language as core
from tilewright._core.language import Buffer, Expr
from tilewright.language.scalars import Int, Number

__all__ = [
    "Fragment", "Layout", "annotate_l2_hit_ratio", "annotate_layout", "annotate_min_blocks_per_sm",
    "annotate_restrict_buffers", "annotate_safe_value", "use_swizzle",
]  # fmt: skip


def _symbols(shape: Sequence[Int]) -> list[Expr]:
    return [core.dynamic(f"i{axis}", "int32") for axis in range(len(shape))]


def _listed(result: Any) -> list[Int]:
    return list(result) if isinstance(result, (list, tuple)) else [result]


class Layout:
    """Maps a buffer's indices to new ones. An element of global memory lies at the row-major position of those."""

    def __init__(self, shape: Sequence[Int], forward_fn: Callable[..., Any]) -> None:
        self.shape = tuple(shape)
        self._forward = forward_fn
        self.indices = _symbols(shape)

    def map_forward_index(self, indices: Sequence[Int]) -> list[Int]:
        return _listed(self._forward(*indices))

    def __call__(self, *indices: Int) -> list[Int]:
        return self.map_forward_index(indices)

    def get_input_shape(self) -> list[Int]:
        return list(self.shape)


class Fragment(Layout):
    """Maps indices to `(thread, slot)`. With `replicate > 1`, the thread's function also gets the replica, last."""

    def __init__(
        self,
        shape: Sequence[Int],
        forward_fn: Callable[..., Any] | None = None,
        forward_thread_fn: Callable[..., Any] | None = None,
        replicate: int = 1,
        forward_index_fn: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(shape, forward_index_fn or (lambda *indices: []))
        self.replicas = replicate
        self.replica = core.dynamic("replica", "int32")
        self._place = forward_fn if callable(forward_fn) else None  # as a macro's annotation, it is given a dtype
        self._thread = forward_thread_fn

    def __class_getitem__(cls, arguments: Any) -> type[Fragment]:
        return cls

    def _evaluate(self, indices: Sequence[Int]) -> tuple[Int, Int | None]:
        function = self._place or self._thread
        if function is None:
            raise core.refuse("T.Fragment needs forward_fn or forward_thread_fn")
        takes_replica = self.replicas > 1 or _required_arguments(function) > len(indices)
        result = function(*indices, *([self.replica] if takes_replica else []))
        thread, slot = result if self._place else (result, self._forward(*indices))
        slots = _listed(slot)
        return _listed(thread)[0], slots[0] if len(slots) == 1 else None

    @property
    def thread(self) -> Int:
        return self._evaluate(self.indices)[0]

    @property
    def slot(self) -> Int | None:
        return self._evaluate(self.indices)[1]

    def map_forward_thread(self, indices: Sequence[Int]) -> list[Int]:
        return [self._evaluate(indices)[0]]

    def map_forward_index(self, indices: Sequence[Int]) -> list[Int]:
        return [self._evaluate(indices)[1]]


def _required_arguments(function: Callable[..., Any]) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)


def annotate_layout(layout_map: Mapping[Buffer, Layout | Callable[..., Any]]) -> None:
    """Lays out these buffers for the whole kernel. Shared tiles are laid out as the compiler sees fit."""
    for buffer, given in layout_map.items():
        layout = given if isinstance(given, Layout) else Layout(buffer.shape, given)
        if isinstance(layout, Fragment):
            core.annotate_placement(buffer, layout)
        else:
            core.annotate_layout(buffer, layout.indices, layout(*layout.indices))


def annotate_safe_value(safe_value_map: Mapping[Buffer, Number]) -> None:
    """What a load past the edge of each of these tensors gives, in place of zero."""
    for buffer, value in safe_value_map.items():
        core.annotate_safe_value(buffer, value)


def annotate_restrict_buffers(*buffers: Buffer) -> None:
    """These parameters may overlap. Others are taken not to."""
    for buffer in buffers:
        core.allow_aliasing(buffer)


def annotate_min_blocks_per_sm(n: int) -> None:
    """A hint to use few enough registers that `n` blocks fit on a multiprocessor."""
    core.set_min_blocks(n)


def annotate_l2_hit_ratio(l2_hit_ratio_map: Mapping[Buffer, float]) -> None:
    """Accepted, and has no effect."""


def use_swizzle(panel_size: int, order: str = "row", enable: bool = True) -> None:
    """A hint to walk the grid in strips this many blocks wide, so that neighbours share the L2 cache."""
    core.set_swizzle(panel_size if enable else 0)
