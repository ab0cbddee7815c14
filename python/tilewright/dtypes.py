"""Element types. Each is a `str`, so `T.float16 == "float16"` and `getattr(torch, T.float16)` works."""

from __future__ import annotations

import builtins
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilewright.language import Expr

_BITS = {
    "bool": 8,
    **{f"int{bits}": bits for bits in (4, 8, 16, 32, 64)},
    **{f"uint{bits}": bits for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits for bits in (16, 32, 64)},
    "bfloat16": 16,
    "float8_e4m3fn": 8,
    "float8_e5m2": 8,
    "float8_e8m0fnu": 8,
    "float4_e2m1fn": 4,
    "handle": 64,
}
_ALIASES = {
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "uint": "uint32",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "tfloat32": "float32",
    "float8_e4m3": "float8_e4m3fn",
    "float4_e2m1fn_x2": "float4_e2m1fn",  # PyTorch's name for two of them in a byte
}
_TORCH_NAMES = {"float4_e2m1fn": "float4_e2m1fn_x2", "int4": "int8", "handle": "int64"}
_known: dict[object, dtype] = {}


def _spelling(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, type):
        return value.__name__
    return str(value).removeprefix("torch.")


class dtype(str):
    """An element type, from its name or from a PyTorch, NumPy or Python type. Calling it converts a value."""

    __slots__ = ("bits", "element", "lanes")

    element: str
    """The type of each lane: "bfloat16" for `bfloat16x2`."""
    bits: int
    """The width of each lane."""
    lanes: int

    def __new__(cls, value: object) -> dtype:
        try:
            return _known[value]
        except (KeyError, TypeError):
            pass
        spelling = _spelling(value)
        packed = re.fullmatch(r"(.*[^_])x(2|4|8|16)", spelling)
        element, lanes = (packed[1], builtins.int(packed[2])) if packed else (spelling, 1)
        element = _ALIASES.get(element, element)
        if element not in _BITS:
            raise TypeError(f"{value!r} is not a supported dtype; the dtypes are {', '.join(_BITS)}")
        made = super().__new__(cls, element if lanes == 1 else f"{element}x{lanes}")
        made.element, made.bits, made.lanes = element, _BITS[element], lanes
        made = _known[value] = _known.setdefault(str(made), made)
        return made

    def __reduce__(self) -> tuple[type[dtype], tuple[str]]:
        return dtype, (str(self),)

    def __call__(self, *values: Any) -> Expr:
        from tilewright.language.scalars import construct

        value: Expr = construct(self, values)
        return value

    @property
    def bytes(self) -> int:
        """The size of one value, rounded up to whole bytes."""
        return (self.bits * self.lanes + 7) // 8

    itemsize = bytes

    def as_torch(self) -> Any:
        """The PyTorch dtype that holds such values. Four-bit ones lie two to a byte."""
        import torch

        return getattr(torch, _TORCH_NAMES.get(self, self))


def torch_type(value: object) -> Any:
    """The PyTorch dtype for any spelling of a dtype."""
    return dtype(value).as_torch()


class _TorchNames:
    def __getitem__(self, torch_dtype: object) -> str:
        return dtype(torch_dtype)


_TORCH_DTYPE_TO_STR = _TorchNames()  # some TileLang programs import it
