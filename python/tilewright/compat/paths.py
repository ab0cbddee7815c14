"""TileLang's import paths that are no file of ours, served from two tables under `tilewright` and its alias."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

# Helpers that unpack quantised weights build their expressions with these.
_ALSO_IN_TVM = """
    Add And Cast Div EQ FloatImm FloorDiv FloorMod GE GT IntImm LE LT Max Min Mod Mul NE Not Or PrimExpr Select Sub Var
    call_extern floordiv floormod if_then_else max min reinterpret truncdiv truncmod
"""
_TVM_SCALARS = [
    *(f"language.older.{name}" for name in ["all_true as all", "any_true as any", "const"]),
    *(f"language.{name}" for name in _ALSO_IN_TVM.split()),
]
_FP8_TYPES = ["compat.hardware.determine_fp8_type", "compat.hardware.determine_torch_fp8_type"]
_TENSOR_TOOLS = [
    "dtypes.torch_type as map_torch_type",
    "profiler.TensorSupplyType",
    "profiler.get_tensor_supply",
    "testing.torch_assert_close",
]

# A path, and the module of ours that it is, or the names that it holds.
PATHS: dict[str, str | list[str]] = {
    "": [
        "autotuner.autotune",
        "cache.clear_cache",
        "cache.disable_cache",
        "cache.enable_cache",
        "cache.is_cache_enabled",
        "compat.hooks.register_cuda_postproc",
        "env.set_log_level",
        "profiler.Profiler",
        "profiler.TensorSupplyType",
    ],
    "autotuner.capture": "autotuner",
    "autotuner.tuner": "autotuner",
    "backend.target": ["compat.hardware.determine_target"],
    "carver.arch.driver": [
        "compat.hardware.get_device_name",
        "compat.hardware.get_max_dynamic_shared_size_bytes",
        "compat.hardware.get_num_sms",
    ],
    "contrib.cc": ["compat.hardware.get_cplus_compiler"],
    "contrib.nvcc": ["compat.hardware.get_target_compute_version", "compat.hardware.parse_compute_version"],
    "cpu.language": "language",
    "cuda.intrinsics": ["layout.make_swizzled_layout as make_mma_swizzle_layout"],
    "cuda.intrinsics.layout.mma_layout": ["layout.make_swizzled_layout as make_mma_swizzle_layout"],
    "cuda.language": "language",
    "engine.callback": [
        "compat.hooks.register_cuda_postproc",
        "compat.hooks.register_cuda_postproc as register_cuda_postproc_callback",
    ],
    "engine.param": ["kernel.KernelParam"],
    "intrinsics": ["layout.make_swizzled_layout as make_mma_swizzle_layout"],
    "jit.kernel": ["kernel.JITKernel"],
    "language.common": "language",
    "language.dtypes": "dtypes",
    "language.fp8": _FP8_TYPES,
    "language.kernel": ["language.Kernel", "language.older.KernelLaunchFrame"],
    "primitives.gemm.base": ["language.GemmWarpPolicy"],
    "profiler.bench": "profiler",
    "tileop.base": ["language.GemmWarpPolicy"],
    "tvm": ["dtypes.dtype as DataType"],
    "tvm.ir": ["language.PrimExpr"],
    "tvm.tir": _TVM_SCALARS,
    "tvm.tirx": _TVM_SCALARS,
    "utils": [*_FP8_TYPES, *_TENSOR_TOOLS, "compat.hardware.determine_target"],
    "utils.device": ["compat.hardware.get_current_device"],
    "utils.target": ["compat.hardware.determine_target"],
    "utils.tensor": _TENSOR_TOOLS,
}

_NO_SPARSE = "there are no 2:4 sparse products (T.gemm_sp); expand the operand and use T.gemm"
_NO_TVM = "tilewright is not built on TVM; to see a program at each stage, set TILEWRIGHT_DUMP_IR=1"

# Any other name under these paths can be imported, since programs import much that they do not use. Using it raises.
REFUSED = {
    "carver": "list the configurations to try, and give them to @autotune",
    "contrib": "kernels are compiled by NVRTC, so there is no toolchain to ask",
    "cuda": "use T.gemm, which chooses the tensor-core instructions and their layouts",
    "cuda.intrinsics.sparse_layout": _NO_SPARSE,
    "engine": _NO_TVM,
    "intrinsics": "use T.gemm, which chooses the tensor-core instructions and their layouts",
    "jit.adapter": "a JITKernel launches itself; call it",
    "lower": _NO_TVM,
    "metal": "the targets are cuda, cpu, sim and ascend",
    "quantize": "TileLang 0.1.15 has removed it too; unpack with shifts, masks and T.reinterpret",
    "rocm": "the targets are cuda, cpu, sim and ascend",
    "tools": "kernel.explain() shows the layouts and instructions that were chosen",
    "tvm": _NO_TVM,
    "utils.sparse": _NO_SPARSE,
}


def resolve_attribute(name: str, path: str = "") -> Any:
    """The attribute `name` of the module at `path`, imported on first use."""
    if not name.startswith("__"):
        if source := _names(path).get(name):
            module, _, attribute = source.rpartition(".")
            return getattr(importlib.import_module(f"tilewright.{module}"), attribute)
        child = f"{path}.{name}".lstrip(".")
        if name.isidentifier() and importlib.util.find_spec(f"tilewright.{child}"):
            return importlib.import_module(f"tilewright.{child}")
    raise AttributeError(f"module {f'tilewright.{path}'.rstrip('.')!r} has no attribute {name!r}")


def _names(path: str) -> dict[str, str]:
    entries = PATHS.get(path, [])
    pairs = [] if isinstance(entries, str) else [entry.partition(" as ") for entry in entries]
    return {alias or source.rpartition(".")[2]: source for source, _, alias in pairs}


class _Path(ModuleType):
    """A module made from the tables. A refused class or function is one of these too."""

    def __init__(self, path: str) -> None:
        super().__init__(f"tilewright.{path}")
        self.__path__: list[str] = []
        self.__all__ = list(_names(path))
        self._path = path

    def __getattr__(self, name: str) -> Any:
        return resolve_attribute(name, self._path)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        name = self._path if self._path.startswith("tvm") else f"tilelang.{self._path}"
        raise NotImplementedError(f"{name} is not supported: {_refusal(self._path) or 'it is a module'}")

    __call__ = __getitem__ = __instancecheck__ = __mro_entries__ = _refuse


def _refusal(path: str) -> str | None:
    return REFUSED.get(path) or (_refusal(path.rpartition(".")[0]) if "." in path else None)


def _is_probe(path: str) -> bool:
    """Tools probe modules for private names. Those of a class are read by libraries that patch it, to no effect."""
    *_, owner, name = ["", *path.split(".")]
    return name.startswith("_") and not owner[:1].isupper()


class Substitute(Loader):
    """Answers an import with another module, which keeps its own name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._name)


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        root, _, inner = name.partition(".")
        if root != "tilewright" or not inner:
            return None
        if isinstance(same := PATHS.get(inner), str):
            return ModuleSpec(name, Substitute(f"tilewright.{same}"))
        is_listed = any(f"{listed}.".startswith(f"{inner}.") for listed in PATHS)
        is_refused = _refusal(inner) and not _is_probe(inner)
        return ModuleSpec(name, self, is_package=True) if is_listed or is_refused else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Path(spec.name.partition(".")[2])

    def exec_module(self, module: ModuleType) -> None:
        """Its attributes are found on first use."""


sys.meta_path.append(_Finder())  # last, so that a real file wins
