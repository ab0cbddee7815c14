"""Computes PyTorch's 16-bit products in float32. On most CPUs one float16 product of 4096 cubed takes minutes."""

from __future__ import annotations

import warnings
from typing import Any

import torch

# Every matmul, linear, einsum and convolution comes down to these, in the backward pass too.
_PRODUCTS = ["addmm", "addmv", "baddbmm", "bmm", "convolution", "convolution_backward", "mm", "mv"]
_WITH_OUT = ["addmm", "baddbmm", "bmm", "mm"]
_library: Any = None  # the overrides last as long as this does


def _narrow_dtype(args: tuple[Any, ...]) -> Any:
    dtypes = {arg.dtype for arg in args if isinstance(arg, torch.Tensor)}
    return dtypes.pop() if dtypes in ({torch.float16}, {torch.bfloat16}) else None


def _override(name: str, operator: Any) -> None:
    original = torch.library.get_kernel(f"aten::{name}", "CPU")

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        dtype = _narrow_dtype(args)
        if dtype is None:
            return original.call_boxed(keys, *args, **kwargs)
        out = kwargs.pop("out", None)
        result = operator(*(arg.float() if isinstance(arg, torch.Tensor) else arg for arg in args), **kwargs)
        if out is not None:
            return out.resize_(result.shape).copy_(result)
        if isinstance(result, tuple):
            return tuple(None if part is None else part.to(dtype) for part in result)
        return result.to(dtype)

    _library.impl(name, kernel, "CPU", with_keyset=True)


def install() -> None:
    global _library
    _library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that an operator is overridden
        for name in _PRODUCTS + [f"{name}.out" for name in _WITH_OUT]:
            _override(name, getattr(torch.ops.aten, name.removesuffix(".out")).default)
