"""A compiler for tile programs, for NVIDIA GPUs and CPUs."""

from tilewright import language, layout, math
from tilewright._core import CompileError, Error, InternalError, KernelFault, TargetError
from tilewright.compat import alias_tilelang
from tilewright.compat.paths import resolve_attribute as __getattr__  # noqa: F401 (imports the tools on first use)
from tilewright.dtypes import dtype as DataType
from tilewright.jit import JITImpl, jit
from tilewright.kernel import JITKernel, compile, par_compile
from tilewright.layout import Fragment, Layout
from tilewright.math import cdiv, next_power_of_2
from tilewright.tracer.warnings import CompileWarning
from tilewright.transform import PassConfigKey

__version__ = "0.1.0"

__all__ = [
    "CompileError", "CompileWarning", "DataType", "Error", "Fragment", "InternalError", "JITImpl", "JITKernel",
    "KernelFault", "Layout", "PassConfigKey", "TargetError", "alias_tilelang", "cdiv", "compile", "jit",
    "language", "layout", "math", "next_power_of_2", "par_compile",
]  # fmt: skip
