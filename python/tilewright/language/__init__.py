"""The language that kernels are written in, usually imported as `T`. docs/language.md describes it."""

# ruff: noqa: F403
import typing as _typing

from tilewright._core.language import Expr as Expr
from tilewright._core.language import Region as Region
from tilewright.dtypes import dtype as dtype
from tilewright.language.control import *
from tilewright.language.debug import *
from tilewright.language.functions import *
from tilewright.language.hints import *
from tilewright.language.hopper import *
from tilewright.language.layouts import *
from tilewright.language.memory import *
from tilewright.language.older import *
from tilewright.language.parameters import *
from tilewright.language.scalars import *
from tilewright.language.threads import *
from tilewright.language.tiles import *
from tilewright.language.vectors import *

PrimExpr = Expr

bool = boolean = dtype("bool")
int4, int8, int16, int32, int64 = map(dtype, ["int4", "int8", "int16", "int32", "int64"])
uint8, uint16, uint32, uint64 = map(dtype, ["uint8", "uint16", "uint32", "uint64"])
bfloat16, float16, float32, float64 = map(dtype, ["bfloat16", "float16", "float32", "float64"])
float8_e4m3fn, float8_e5m2, float8_e8m0fnu = map(dtype, ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"])
float4_e2m1fn = dtype("float4_e2m1fn")
short, int, long, uint = int16, int32, int64, uint32
half, float, double, tfloat32, float8_e4m3 = float16, float32, float64, float32, float8_e4m3fn
bfloat16x2, float16x2, float32x2 = map(dtype, ["bfloat16x2", "float16x2", "float32x2"])
ptr = handle = dtype("handle")

if not _typing.TYPE_CHECKING:  # so that editors flag a misspelt name

    def __getattr__(name):
        if name.endswith("__"):
            raise AttributeError(name)
        element, _, lanes = name.rpartition("x")
        if isinstance(globals().get(element), dtype) and lanes in ("2", "4", "8", "16"):
            return dtype(name)
        from tilewright.language.unsupported import unknown

        raise unknown(name, globals())
