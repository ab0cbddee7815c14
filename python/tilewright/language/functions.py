"""The decorators that make Python functions part of the language."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from tilewright.language.parameters import Trace
from tilewright.tracer.program import PrimFunc, Program

__all__ = ["PrimFunc", "macro", "prim_func"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


@overload
def prim_func(func: Callable[..., Any]) -> PrimFunc: ...
@overload
def prim_func() -> Callable[[Callable[..., Any]], PrimFunc]: ...
def prim_func(func: Callable[..., Any] | None = None) -> Any:
    """Traces the function at once. Its parameters are the kernel's, but for those with a default and no annotation."""
    if func is None:
        return prim_func
    program = Program(func)
    signature = inspect.signature(func, follow_wrapped=False)
    run_time = {
        name: program.annotation(name)
        for name, parameter in signature.parameters.items()
        if parameter.annotation is not parameter.empty or parameter.default is parameter.empty
    }
    call = signature.bind_partial()
    call.apply_defaults()
    return program.trace(call, run_time, Trace())


@overload
def macro(func: Callable[_P, _R]) -> Callable[_P, _R]: ...
@overload
def macro() -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def macro(func: Callable[..., Any] | None = None) -> Any:
    """Inlines the function at each call. Scalars pass by value, unless their parameter is annotated `T.Ref`."""
    if func is None:
        return macro
    program = Program(func)

    @functools.wraps(func)
    def inlined(*args: Any, **kwargs: Any) -> Any:
        return program.inline(*args, **kwargs)

    return inlined
