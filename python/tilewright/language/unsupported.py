"""Says why a name of TileLang's is missing, and what to use instead."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from fnmatch import fnmatchcase

from tilewright._core import CompileError
from tilewright._core import language as core

_USE_TILES = "\nhelp: use T.gemm and T.copy, which run on every target"
_TVM_NAMES = """
    tvm_* sblock* block block_attr alloc_buffer decl_buffer match_buffer launch_thread env_thread reads writes let
    func_attr call_intrin call_packed buffer_store target Assert LetStmt Shuffle Call Buffer[LS]* IterVar SizeVar
    StringImm call_*packed* call_kernel *llvm* TVM* anylist_* *_let_value *_profile_intrinsic q_multiply_*
    vectorcombine vectorhigh vectorlow vscale get_active_lane_mask *Frame JITFunc Any CallEffectKind CommReducer Let
    ProducerLoad Ptr Range Reduce allocate arg axis bind block_name_* buffer buffer_decl buffer_var func_name
    func_ret handle_add_byte_offset ignore_loop_partition index_map init iter_var lookup_param ret undef validate_*
    var
"""

# Patterns of names, and why those names are missing.
_REASONS = {
    "*tcgen05* TCGEN05* *_tmem *_blockscaled* tma_*4* float4_*_unpacked float6_* is_f8f6f4* is_*_unpacked": (
        "it needs a Blackwell GPU" + _USE_TILES
    ),
    "ClusterKernel *cluster* clc_*": "blocks do not form clusters\nhelp: use T.Kernel",
    "gemm_sp* *_sp *_sp_*": "there are no 2:4 sparse products\nhelp: expand the operand and use T.gemm",
    "WS* ws_op annotate_ws_*": "the compiler makes its own schedule\nhelp: use T.Pipelined, or T.ws",
    "*TileScheduler": "it is a Blackwell scheduler\nhelp: use T.Persistent",
    "ptx_* mma_* wgmma_* WGMMA* *_descriptor* *_desc tma_load* *IntrinEmitter* *_mma_* get_ldmatrix* get_swizzle*": (
        "the compiler chooses such instructions itself" + _USE_TILES
    ),
    "create_barriers create_list_of_mbarrier get_mbarrier": "it is an older form\nhelp: use T.alloc_barrier",
    "*x32 *x64": "a vector has at most 16 lanes\nhelp: use a T.vectorized loop",
    "PartialFragment": "the compiler lays reducers out itself\nhelp: use T.alloc_reducer",
    "inline meta_class": "only functions are traced\nhelp: use @T.macro",
    "is_float4* get_tvm_dtype AnyDType void": "dtypes are plain strings\nhelp: use T.dtype, and compare names",
    "*fnuz* float8_e3m4*": "NVIDIA's GPUs have no such format\nhelp: use T.float8_e4m3fn or T.float8_e5m2",
    "tvm_mfma* ds_read_* simdgroup_* cooperative_tensor_*": "it is for AMD or Apple GPUs" + _USE_TILES,
    "alloc_ub alloc_L[01]* Scope": "it belongs to the older Ascend dialect\nhelp: use T.alloc_shared and T.Parallel",
    "Sim[td]VF simd": "it belongs to the Ascend dialect\nhelp: import tilelang.ascend.language as T",
    "CUDASourceCodeKernel": "a kernel's body is written in Python\nhelp: use T.import_source and T.call_extern",
    _TVM_NAMES: "it belongs to TVM, on which tilewright is not built\nhelp: use T.Kernel, T.alloc_shared and Python",
}

# What NumPy, PyTorch and Triton call things.
_COUNTERPARTS = {
    "where": "T.if_then_else",
    "sum": "T.reduce_sum",
    "mean": "T.reduce_sum, and divide",
    "amax": "T.reduce_max",
    "amin": "T.reduce_min",
    "dot": "T.gemm",
    "matmul": "T.gemm",
    "zeros": "T.alloc_fragment and T.clear",
    "full": "T.alloc_fragment and T.fill",
    "arange": "the variable of a T.Parallel loop",
    "load": "T.copy, or index the tensor",
    "store": "T.copy, or assign to an element",
    "program_id": "`with T.Kernel(n) as block`",
}


class UnknownName(CompileError, AttributeError):
    """Also an AttributeError, so that `hasattr(T, name)` works."""


def unknown(name: str, known: Iterable[str]) -> AttributeError:
    for patterns, reason in _REASONS.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            message = f"T.{name} is not supported: {reason}"
            break
    else:
        helps = [f"did you mean T.{similar}?" for similar in difflib.get_close_matches(name, list(known), 1)]
        helps = [f"use {_COUNTERPARTS[name]}"] if name in _COUNTERPARTS else helps
        message = "\nhelp: ".join([f"there is no T.{name}", *helps])
    return UnknownName(located(message))


def located(message: str) -> str:
    """As a CompileError would say it, at the line that is being traced."""
    try:
        core.refuse(message)
    except CompileError as error:
        return str(error)
