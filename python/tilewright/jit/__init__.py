"""`@jit`: compiles a function when it is first called with new compile-time arguments."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, overload

from tilewright.jit.eager import EagerProgram, run_time_parameters
from tilewright.jit.keys import key_of
from tilewright.jit.shortcuts import Shortcuts
from tilewright.kernel import JITKernel, compile, par_compile
from tilewright.tracer.program import PrimFunc, Program

__all__ = ["JITImpl", "JITKernel", "compile", "jit", "par_compile"]


class JITImpl:
    """A function under `@jit`.

    A factory defines or returns a `T.prim_func`, and calling it gives the compiled kernel. Any other function is eager:
    its body is the program, and calling it runs the kernel and gives the outputs.
    """

    def __init__(
        self,
        func: Callable[..., Any] | PrimFunc,
        *,
        out_idx: int | Sequence[int] | None = None,
        target: object = None,
        pass_configs: Mapping[Any, Any] | None = None,
        compile_flags: str | Sequence[str] | None = None,
    ) -> None:
        self.func: Callable[..., Any] = (lambda: func) if isinstance(func, PrimFunc) else func
        self.signature = inspect.signature(self.func)
        self.out_idx, self.target, self.pass_configs, self.compile_flags = out_idx, target, pass_configs, compile_flags
        self._program = Program(self.func) if inspect.isfunction(self.func) else None
        self._kernels: dict[Hashable, JITKernel] = {}
        self._is_wrapped = hasattr(self.func, "__wrapped__")
        functools.update_wrapper(self, self.func, updated=())

    @functools.cached_property
    def _eager(self) -> EagerProgram | None:
        program = self._program
        if not program or self._is_wrapped:
            return None
        # Most factories show what they are without their source being read.
        code = program.function.__code__
        if code.co_name == "<lambda>" or "prim_func" in code.co_names:
            return None
        run_time = run_time_parameters(program, self.signature)
        if not run_time and not _launches_or_allocates(program.source.parse()):
            return None
        if self.out_idx is not None:
            raise ValueError(f"{code.co_name} is eager, so it takes no out_idx: return a T.empty tensor")
        return EagerProgram(program, self.signature, run_time)

    @property
    def is_eager(self) -> bool:
        return self._eager is not None

    @property
    def run_time_names(self) -> list[str]:
        """The parameters that the compiled kernel takes. A factory has none."""
        return list(self._eager.run_time) if self._eager else []

    def make_shortcuts(self) -> Shortcuts:
        return Shortcuts(
            getattr(self.func, "__name__", "jit"), self.signature, self.run_time_names if self._eager else None
        )

    _shortcuts = functools.cached_property(make_shortcuts)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._shortcuts.call(args, kwargs, self._choose)

    def _choose(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[JITKernel, dict[str, Any]]:
        return self.compile(*args, **kwargs), {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def key(self, /, *args: Any, **kwargs: Any) -> Hashable:
        """Equal for calls that use the same kernel."""
        if self._eager:
            return self._eager.bind(args, kwargs).key
        call = self.signature.bind(*args, **kwargs)
        call.apply_defaults()
        return key_of(call.arguments)

    def get_tir(self, /, *args: Any, **kwargs: Any) -> PrimFunc:
        """The traced program. An eager function's tensors may be left out if its consts are given as keywords."""
        if self._eager:
            return self._eager.trace(self._eager.bind(args, kwargs))
        function = self.func(*args, **kwargs)
        if not isinstance(function, PrimFunc):
            raise TypeError(
                f"{self.func.__name__} must return a T.prim_func or hold a T.Kernel, "
                f"but it returned {type(function).__name__}"
            )
        return function

    def compile(self, /, *args: Any, **kwargs: Any) -> JITKernel:
        """The kernel for these arguments, which are as for `get_tir`."""
        key = self.key(*args, **kwargs)
        if key not in self._kernels:
            self._kernels[key] = compile(self.get_tir(*args, **kwargs), **self.options())
        return self._kernels[key]

    def par_compile(
        self,
        configs: Iterable[Mapping[str, Any] | Sequence[Any]],
        num_workers: int | None = None,
        ignore_error: bool = False,
    ) -> list[JITKernel | None]:
        """Compiles a kernel for each dict of keywords or tuple of arguments, side by side."""
        functions = [self.get_tir(**given) if isinstance(given, Mapping) else self.get_tir(*given) for given in configs]
        return par_compile(functions, num_workers=num_workers, ignore_error=ignore_error, **self.options())

    def get_kernel_source(self, /, *args: Any, **kwargs: Any) -> str:
        return self.compile(*args, **kwargs).get_kernel_source()

    def options(self) -> dict[str, Any]:
        """What the decorator was given, as arguments for `compile`."""
        return {name: getattr(self, name) for name in ("out_idx", "target", "pass_configs", "compile_flags")}


def _launches_or_allocates(tree: ast.FunctionDef) -> bool:
    """Whether the function's own body, not counting those nested in it, calls T.Kernel or T.empty."""
    own = (statement for statement in tree.body if not isinstance(statement, ast.FunctionDef))
    callees = (
        ast.unparse(node.func) for statement in own for node in ast.walk(statement) if isinstance(node, ast.Call)
    )
    return any(callee.rpartition(".")[2] == "Kernel" or callee == "T.empty" for callee in callees)


@overload
def jit(func: Callable[..., Any] | PrimFunc, **options: Any) -> JITImpl: ...
@overload
def jit(
    *,
    out_idx: int | Sequence[int] | None = None,
    target: object = None,
    pass_configs: Mapping[Any, Any] | None = None,
    compile_flags: str | Sequence[str] | None = None,
    **ignored: Any,
) -> Callable[[Callable[..., Any] | PrimFunc], JITImpl]: ...
def jit(func: Any = None, **options: Any) -> Any:
    """Makes a `JITImpl`. `target_host`, `execution_backend`, `verbose` and `debug_root_path` change nothing."""
    for ignored in ("target_host", "execution_backend", "verbose", "debug_root_path"):
        options.pop(ignored, None)
    return functools.partial(JITImpl, **options) if func is None else JITImpl(func, **options)


# As an attribute of the package, the decorator hides this module.
vars(jit).update(JITImpl=JITImpl, JITKernel=JITKernel, compile=compile, jit=jit)
