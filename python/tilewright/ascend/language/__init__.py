"""The Ascend dialect, usually imported as `T`: the common language, with these names added or changed."""

# ruff: noqa: F403
import typing as _typing

import tilewright.language as _common
from tilewright.ascend.language import simd as simd
from tilewright.ascend.language.core import *
from tilewright.ascend.language.registers import refuse_name as _refuse_name

_CUBE = "alloc_l1 alloc_l0a alloc_l0b alloc_l0c gemm gemm_blockscaled dual_copy MixedKernel Cube Vector set_hf32_mode"
_HINTS = "Task Stage assume_no_conflict assume_conflict annotate_manual_multi_buffer annotate_unlimit_memory"
_MISSING = {
    **dict.fromkeys(_CUBE.split(), "programs run on the vector cores only\nhelp: write the product in T.SimtVF"),
    **dict.fromkeys(_HINTS.split(), "the compiler makes its own schedule\nhelp: leave it out"),
    **dict.fromkeys(["set_atomic", "set_atomic_none"], "copies do not accumulate\nhelp: use T.atomic_add in T.SimtVF"),
    **dict.fromkeys(["ascend_get_buf", "ascend_rls_buf"], "pipes have no locks\nhelp: use T.ascend_set_flag"),
    "ascend_set_copy_pad_value": "each copy has its own\nhelp: pass pad_value to T.copy",
}


def __getattr__(name: str) -> _typing.Any:
    if name in _MISSING:
        raise _refuse_name(f"T.{name} is not supported: {_MISSING[name]}")
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_common, name)
