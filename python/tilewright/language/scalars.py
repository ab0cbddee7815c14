"""Conversions and scalar functions. Many names here hide Python's built-ins."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, TypeAlias

from tilewright._core import language as core
from tilewright._core.language import Buffer, Expr, Region
from tilewright.dtypes import dtype as DType

__all__ = [
    "And", "Cast", "Not", "Or", "Select", "__cos", "__exp", "__exp10", "__ffs", "__log", "__log2", "__log10", "__sin",
    "__tan", "abs", "acos", "acosh", "align_up", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_not", "bitwise_or", "bitwise_xor", "call_extern", "call_pure_extern", "cast", "cdiv", "ceil", "ceildiv",
    "clamp", "clz", "copysign", "cos", "cosh", "erf", "evaluate", "exp", "exp2", "exp10", "expm1", "fabs", "fast_rcp",
    "floor", "floordiv", "floormod", "fma", "fmod", "fmul", "hypot", "ieee_add", "ieee_fdiv", "ieee_fmaf", "ieee_frcp",
    "ieee_frsqrt", "ieee_fsqrt", "ieee_mul", "ieee_sub", "if_then_else", "import_source", "index_to_coordinates",
    "infinity", "isfinite", "isinf", "isnan", "ldexp", "likely", "log", "log1p", "log2", "log10", "max", "max_value",
    "meta_var", "min", "min_value", "nearbyint", "nextafter", "popcount", "pow", "reinterpret", "rng_init", "rng_rand",
    "rng_rand_float", "round", "rsqrt", "shift_left", "shift_right", "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh",
    "trunc", "truncdiv", "truncmod",
]  # fmt: skip

Int: TypeAlias = "int | Expr"
Number: TypeAlias = "int | float | Expr"


def construct(dtype: DType, values: Sequence[Number]) -> Any:
    """What calling a dtype gives: a converted value, packed lanes, or with no value a fresh size."""
    if dtype == "handle" and not any(isinstance(value, Expr) for value in values):
        return dtype
    if not values:
        return core.dynamic("size", dtype)
    if len(values) == 1 and dtype.bytes <= 8:
        return cast(values[0], dtype)
    if len(values) not in (1, dtype.lanes):
        core.refuse(f"a {dtype} cannot be made of {len(values)} values")
    return core.make_vector(list(values) * (dtype.lanes // len(values)), dtype.element)


def cast(value: Number, dtype: Any, round: str = "", sat: bool = True, rbits: Int | None = None) -> Expr:
    """Converts. Floats narrow to the nearest even, truncate into integers, and saturate into fp8 and fp4.

    With `round="rs"`, the 32 random bits `rbits` choose between a narrow float's two neighbours.
    """
    if round not in ("", "rn", "rs") or not sat:
        core.refuse("T.cast always saturates, and rounds to nearest or stochastically\nhelp: leave out round and sat")
    if (round == "rs") != (rbits is not None):
        core.refuse('round="rs" and rbits, its random bits, go together')
    return core.convert(value, dtype) if rbits is None else core.round_stochastically(value, dtype, rbits)


def Cast(dtype: Any, value: Number) -> Expr:
    """`cast`, with the dtype first."""
    return cast(value, dtype)


def reinterpret(value: Any, dtype: Any) -> Any:
    """The same bits as another dtype of that width. The two arguments may come in either order."""
    value, wanted = (dtype, DType(value)) if isinstance(value, (str, type)) else (value, DType(dtype))
    return core.reinterpret(value, wanted.element, wanted.lanes)


def if_then_else(cond: Number, t: Number, f: Number) -> Expr:
    """`t` where `cond` holds, and otherwise `f`. Only that arm is evaluated."""
    return core.select(cond, t, f)


def Select(condition: Number, true_value: Number, false_value: Number) -> Expr:
    """Like `if_then_else`, but may evaluate both arms."""
    return core.select(condition, true_value, false_value)


class Function:
    """A function that the builder knows by name. It keeps its operands' dtype, and ignores a `dtype=`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *operands: Number, dtype: Any = None) -> Expr:
        return core.call(self._name, operands)

    def __repr__(self) -> str:
        return f"T.{self._name}"


class _Fold(Function):
    def __call__(self, *operands: Number, dtype: Any = None) -> Expr:
        return self(self(*operands[:2]), *operands[2:]) if len(operands) > 2 else super().__call__(*operands)


class _Approximation(Function):
    """On a GPU, float32 takes CUDA's faster and rougher function."""

    def __call__(self, *operands: Number, dtype: Any = None) -> Expr:
        exact = super().__call__(*operands)
        if exact.dtype != "float32" or exact.is_constant:
            return exact
        approximate: Expr = call_pure_extern("float32", f"__{self._name}f", *operands)
        return approximate


abs = fabs = Function("abs")
max, min = _Fold("max"), _Fold("min")
fma = Function("fma")
fmul, fmod, pow, copysign, sigmoid = map(Function, ["fmul", "fmod", "pow", "copysign", "sigmoid"])
exp, exp2, exp10, expm1, sqrt, rsqrt = map(Function, ["exp", "exp2", "exp10", "expm1", "sqrt", "rsqrt"])
log, log2, log10, log1p, erf = map(Function, ["log", "log2", "log10", "log1p", "erf"])
sin, cos, tan, asin, acos, atan, atan2 = map(Function, ["sin", "cos", "tan", "asin", "acos", "atan", "atan2"])
sinh, cosh, tanh, asinh, acosh, atanh = map(Function, ["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"])
hypot, ldexp, nextafter = map(Function, ["hypot", "ldexp", "nextafter"])
floor, ceil, trunc, nearbyint = map(Function, ["floor", "ceil", "trunc", "round"])
isnan, isinf, isfinite = map(Function, ["isnan", "isinf", "isfinite"])
floordiv, floormod, truncdiv, truncmod = map(Function, ["floordiv", "floormod", "truncdiv", "truncmod"])
bitwise_and, bitwise_or, bitwise_xor = map(Function, ["bitwise_and", "bitwise_or", "bitwise_xor"])
bitwise_not, shift_left, shift_right = map(Function, ["bitwise_not", "shift_left", "shift_right"])
popcount, clz, __ffs = map(Function, ["popcount", "clz", "ffs"])
And, Or, Not = map(Function, ["and", "or", "not"])
__exp, __exp10, __sin, __cos, __tan = map(_Approximation, ["exp", "exp10", "sin", "cos", "tan"])
__log, __log2, __log10 = map(_Approximation, ["log", "log2", "log10"])
ieee_frsqrt = rsqrt


def round(x: Number, rounding_mode: str = "ties-to-even", dtype: Any = None) -> Expr:
    """The nearest whole number. `rounding_mode` may also be "ties-away-from-zero"."""
    functions = {"ties-to-even": "round", "ties-away-from-zero": "round_away"}
    if rounding_mode not in functions:
        core.refuse(f"rounding_mode must be {' or '.join(functions)}, not {rounding_mode!r}")
    return core.call(functions[rounding_mode], [x])


def clamp(dst: Number, min_val: Number, max_val: Number) -> Expr:
    """The value, held between two bounds."""
    return core.call("clamp", [dst, min_val, max_val])


def _int_if_constant(value: Expr) -> Any:
    return builtins.int(value) if value.is_constant else value


def ceildiv(lhs: Int, rhs: Int) -> Any:
    """Division that rounds up. Constants give an `int`."""
    return _int_if_constant(core.call("ceildiv", [lhs, rhs]))


cdiv = ceildiv


def align_up(value: Int, multiple: Int) -> Any:
    """The least multiple that is no smaller than `value`."""
    return _int_if_constant(core.call("align_up", [value, multiple]))


def index_to_coordinates(index: Int, shape: Sequence[Int]) -> list[Int]:
    """The indices of a row-major position."""
    coordinates = []
    for extent in reversed(shape):
        coordinates.append(index % extent)
        index = index // extent
    return coordinates[::-1]


def infinity(dtype: Any) -> Expr:
    return core.infinity(dtype)


def max_value(dtype: Any) -> Expr:
    """The highest finite value."""
    return core.max_value(dtype)


def min_value(dtype: Any) -> Expr:
    """The lowest finite value."""
    return core.min_value(dtype)


def fast_rcp(x: Number) -> Expr:
    """`1 / x` in float32, which is approximate on a GPU."""
    reciprocal: Expr = call_pure_extern("float32", "__fdividef", 1, x)
    return reciprocal


class _Rounded:
    """An IEEE operation that is never fused. A last argument may name the rounding: "rn", "rz", "ru" or "rd"."""

    def __init__(self, name: str, arity: int) -> None:
        self._name, self._arity = name, arity

    def __call__(self, *operands: Any, rounding_mode: str = "rn") -> Expr:
        if operands and isinstance(operands[-1], str):
            operands, rounding_mode = operands[:-1], operands[-1]
        if len(operands) != self._arity:
            core.refuse(f"{self._name} takes {self._arity} operands, not {len(operands)}")
        return core.rounded(self._name, rounding_mode, operands)


ieee_add, ieee_sub, ieee_mul, ieee_fdiv = (_Rounded(name, 2) for name in ["add", "sub", "mul", "div"])
ieee_fmaf, ieee_frcp, ieee_fsqrt = _Rounded("fma", 3), _Rounded("rcp", 1), _Rounded("sqrt", 1)


def _call(given: Sequence[Any], dtype: Any, pure: bool) -> Any:
    if len(given) < (2 if dtype is None else 1):
        core.refuse("a call needs the result's dtype, and then the function's name")
    result, name, *arguments = given if dtype is None else (dtype, *given)
    values = [core.address_of(part, 0) if isinstance(part, (Buffer, Region)) else part for part in arguments]
    return core.call_extern(None if result in ("handle", "void", "") else result, name, values, pure)


def call_extern(*args: Any, dtype: Any = None) -> Any:
    """`call_extern(dtype, name, *arguments)` calls a CUDA function, or one from `import_source`.

    A dtype of "handle" or "void" means no result. It may also be given last, by keyword.
    """
    return _call(args, dtype, False)


def call_pure_extern(*args: Any, dtype: Any = None) -> Any:
    """`call_extern` for a function with no side effects."""
    return _call(args, dtype, True)


def import_source(source: str | None = None) -> None:
    """Adds CUDA source to this kernel, for `call_extern`."""
    core.import_source(source or "")


def evaluate(value: Any) -> None:
    """Does nothing: a call has had its effect by the time that it gives a value."""


def likely(value: Any) -> Any:
    """Gives its argument."""
    return value


meta_var = likely


def rng_init(seed: Int, seq: Int | None = None, off: Int = 0, generator: str = "curandStatePhilox4_32_10_t") -> None:
    """Starts this thread's Philox generator, as `curand_init` does. Each thread has its own `seq` by default."""
    if generator != "curandStatePhilox4_32_10_t":
        core.refuse(f"the generator {generator} is not supported\nhelp: use the default, Philox")
    core.rng_init(seed, seq, off)


def rng_rand() -> Expr:
    """The next 32 random bits."""
    return core.rng_bits()


def rng_rand_float(bit: int = 32, dist: str = "uniform") -> Expr:
    """A random float: "uniform" in (0, 1], or standard "normal"."""
    if dist not in ("uniform", "normal"):
        core.refuse(f"dist must be 'uniform' or 'normal', not {dist!r}")
    return core.rng_real(f"float{bit}", dist == "normal")
