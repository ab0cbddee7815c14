"""A Python function as something to trace: a whole program, or a macro within one."""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any, NoReturn

from tilewright._core import language as core
from tilewright._core.language import Buffer, Expr
from tilewright.dtypes import dtype
from tilewright.language.parameters import Trace, declare, tracing
from tilewright.tracer.frame import Frame, Thunk, is_run_time
from tilewright.tracer.names import undefined_name
from tilewright.tracer.rewrite import rewritten
from tilewright.tracer.source import Source, enclosing_names, source_of
from tilewright.tracer.warnings import warn


class PrimFunc:
    """A traced program, ready for `tilewright.compile`."""

    def __init__(self, ir: Any, pass_configs: dict[Any, Any], compile_flags: list[str]) -> None:
        self.ir = ir
        self.name: str = ir.name
        self.pass_configs = pass_configs
        self.compile_flags = compile_flags

    @property
    def params(self) -> list[Expr]:
        """A symbol with the `name` of each parameter."""
        return [core.dynamic(name, "int64") for name in self.ir.parameter_names]

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("attrs", "body", "buffer_map", "specialize", "with_attr", "with_attrs", "with_body"):
            raise AttributeError(
                f"PrimFunc.{name} is not supported: a program is not TVM's IR, and cannot be rewritten"
            )
        raise AttributeError(f"a PrimFunc has no attribute {name!r}")

    def script(self) -> str:
        """The tile IR, as text."""
        return str(self.ir)

    __repr__ = script

    def show(self) -> None:
        print(self.script())


@functools.lru_cache(maxsize=1024)
def annotation_statements(source: Source) -> list[tuple[str, ast.expr]]:
    """Each `name: annotation` in the function's own body."""
    found = []
    pending = source.parse().body[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and not node.value:
            found.append((node.target.id, node.annotation))
        elif isinstance(node, ast.If):
            pending += (node.body + node.orelse)[::-1]
    return found


class Program:
    """Made while the function is being decorated, when the names in its annotations are still at hand."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"expected a function, not {type(function).__name__}")
        self.function = function
        self.source = source_of(function)
        postponed = function.__code__.co_flags & __future__.annotations.compiler_flag
        quoted = any(type(annotation) is str for annotation in function.__annotations__.values())
        self._enclosing = enclosing_names(function) if postponed or quoted else {}

    def _cells(self) -> dict[str, CellType]:
        return dict(zip(self.function.__code__.co_freevars, self.function.__closure__ or ()))

    def annotation(self, name: str) -> Any:
        """The value of a parameter's annotation, or None."""
        annotation = self.function.__annotations__.get(name)
        if type(annotation) is not str:
            return annotation
        names = {**self.function.__globals__, **self._enclosing}
        for free_name, cell in self._cells().items():
            with suppress(ValueError):  # not yet assigned
                names[free_name] = cell.cell_contents
        try:
            return eval(annotation, names)
        except NameError:
            with suppress(TypeError):
                return dtype(annotation)
            raise

    @functools.cached_property
    def _body(self) -> Any:
        function = self.function
        if inspect.isgeneratorfunction(function):
            core.refuse(f"{function.__name__} holds a `yield`, so it cannot be traced")
        cells = self._cells()
        for _, annotation in annotation_statements(self.source) if self._enclosing else ():
            for node in ast.walk(annotation):
                if isinstance(node, ast.Name) and node.id in self._enclosing:
                    cells.setdefault(node.id, CellType(self._enclosing[node.id]))
        code = rewritten(self.source, tuple(cells))
        closure = tuple(cells[name] for name in code.co_freevars)
        body = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
        body.__kwdefaults__ = function.__kwdefaults__
        return body

    def inline(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the body as a macro."""
        core.enter_macro()
        try:
            return self._call(Frame(self.source), args, kwargs)
        finally:
            core.leave_macro()

    def trace(self, call: inspect.BoundArguments, run_time: Mapping[str, Any], trace: Trace) -> PrimFunc:
        """Records the program. `run_time` has the annotation of each run-time parameter; `call` has the others."""

        def record() -> PrimFunc:
            with tracing(trace):
                results = self._run(_EntryFrame(self.source, trace), call, run_time)
            results = [] if results is None else list(results) if isinstance(results, (tuple, list)) else [results]
            if not all(isinstance(result, Buffer) for result in results):
                core.refuse("a kernel can return only tensors made by T.empty")
            core.set_results(results)
            function = PrimFunc(core.finish(), trace.pass_configs, trace.compile_flags)
            warn(core.warnings())
            return function

        function: PrimFunc = self._with_builder(record)
        return function

    def survey(self, call: inspect.BoundArguments, run_time: Mapping[str, Any], trace: Trace) -> None:
        """Runs the body only until each parameter has its annotation, which `trace` then holds."""

        def record() -> None:
            with tracing(trace), suppress(Trace.Surveyed):
                self._run(_SurveyFrame(self.source, trace), call, run_time)

        self._with_builder(record)

    def _with_builder(self, record: Thunk) -> Any:
        if not self.source.lines:
            self.source.parse()  # raises
        line = self.source.code.co_firstlineno
        # Messages name the `def`, not its decorators.
        starts = (n for n, text in enumerate(self.source.lines[line - 1 :], line) if text.lstrip().startswith("def "))
        return core.trace(*self.source.place(next(starts, min(line, len(self.source.lines)))), record)

    def _run(self, frame: Frame, call: inspect.BoundArguments, run_time: Mapping[str, Any]) -> Any:
        call = inspect.BoundArguments(call.signature, call.arguments.copy())
        for name in run_time:
            core.reserve_parameter(name)
        for name, annotation in run_time.items():
            call.arguments[name] = declare(name, annotation)
        return self._call(frame, call.args, call.kwargs)

    def _call(self, frame: Frame, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        try:
            return self._body(frame, *args, **kwargs)
        except NameError as error:
            raise undefined_name(error, self._body) from None
        except TypeError as error:
            if "Expr' does not support ufuncs" not in str(error):
                raise
        core.refuse("NumPy cannot compute with a kernel's values\nhelp: use T's functions, such as T.exp and T.max")


class _EntryFrame(Frame):
    """The outermost function, whose statements may annotate its parameters."""

    def __init__(self, source: Source, trace: Trace) -> None:
        super().__init__(source)
        self._trace = trace

    def annotate(self, name: str, value: Any, annotation: Thunk) -> Any:
        return declare(name, annotation()) if name in self._trace.annotations else value


class _SurveyFrame(_EntryFrame):
    """Here T.const gives symbols, so what depends on them is passed over."""

    def annotate(self, name: str, value: Any, annotation: Thunk) -> Any:
        value = super().annotate(name, value, annotation)
        last, _ = annotation_statements(self._source)[-1]
        if name == last and all(given is not None for given in self._trace.annotations.values()):
            raise Trace.Surveyed
        return value

    def check(self, condition: Any, message: Thunk) -> None:
        if not is_run_time(condition):
            super().check(condition, message)

    def test(self, condition: Any) -> bool | None:
        return True if is_run_time(condition) else bool(condition)
