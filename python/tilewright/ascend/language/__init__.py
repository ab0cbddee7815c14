"""The Ascend dialect, usually imported as `T`: the common language, with these names added or changed."""

# ruff: noqa: F403
import typing as _typing

import tilewright.language as _common
from tilewright.ascend.language import simd as simd
from tilewright.ascend.language.core import *
from tilewright.ascend.language.cube import *
from tilewright.ascend.language.hints import *
from tilewright.ascend.language.registers import refuse_name as _refuse_name

_SCALED = ["gemm_blockscaled", "alloc_l0a_sf", "alloc_l0b_sf"]
_SCHEDULERS = [f"Ascend{kind}TileScheduler" for kind in ("", "Base", "Batched", "KGrouped", "MGrouped")]
_MISSING = {
    **dict.fromkeys(_SCHEDULERS, "there are no scheduler classes\nhelp: loop over the tiles with T.Persistent"),
    **dict.fromkeys(_SCALED, "the cube takes no 8-bit or 4-bit floats\nhelp: scale them to bfloat16 in T.SimtVF"),
}


def __getattr__(name: str) -> _typing.Any:
    if name in _MISSING:
        raise _refuse_name(f"T.{name} is not supported: {_MISSING[name]}")
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_common, name)
