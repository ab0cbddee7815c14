"""The eager style, in which the decorated function's own body is the program."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from tilewright._core import language as core
from tilewright.dtypes import dtype
from tilewright.jit.keys import key_of
from tilewright.language.parameters import Tensor, Trace, is_run_time_annotation
from tilewright.tracer.program import PrimFunc, Program, annotation_statements


class Site(NamedTuple):
    """Where in a tensor parameter's shape or strides a T.const stands alone."""

    tensor: str
    axis: int
    rank: int
    is_stride: bool
    scale: int  # four-bit elements arrive two to a byte

    def read(self, tensor: Any) -> int:
        if not hasattr(tensor, "shape"):
            raise TypeError(f"{self.tensor} must be a tensor, not {type(tensor).__name__}")
        if len(tensor.shape) != self.rank:
            raise ValueError(f"{self.tensor} must have {self.rank} dimensions, but its shape is {tuple(tensor.shape)}")
        if not self.is_stride:
            return int(tensor.shape[self.axis]) * self.scale
        stride = (
            tensor.stride()[self.axis] if hasattr(tensor, "stride") else tensor.strides[self.axis] // tensor.itemsize
        )
        return int(stride) * self.scale


class Call(NamedTuple):
    """A call's arguments, sorted by the part that they play."""

    bound: inspect.BoundArguments
    consts: dict[str, Any]
    keywords: list[str]  # that the signature does not list
    key: Hashable


def _is_compile_time(annotation: ast.expr) -> bool:
    if isinstance(annotation, ast.Call):
        return False
    name = ast.unparse(annotation).partition("[")[0]
    return name in ("int", "float", "bool", "str", "list", "tuple", "dict") or name.endswith(".dtype")


def run_time_parameters(program: Program, signature: inspect.Signature) -> dict[str, Any]:
    """The annotation of each, which is None if a statement gives it."""
    stated = {name for name, annotation in annotation_statements(program.source) if not _is_compile_time(annotation)}
    parameters = {}
    for name in signature.parameters:
        try:
            annotation = program.annotation(name)
        except NameError:  # a name imported only for type checkers
            if "T.Tensor" in str(signature.parameters[name].annotation) and name not in stated:
                raise
            annotation = None
        if name in stated or is_run_time_annotation(annotation):
            parameters[name] = None if name in stated else annotation
    return parameters


class EagerProgram:
    def __init__(self, program: Program, signature: inspect.Signature, run_time: dict[str, Any]) -> None:
        self._program = program
        self._signature = signature
        self._name = program.function.__name__
        self._takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        self._sites: dict[Hashable, dict[str, list[Site]]] = {}
        self.run_time = run_time

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Call:
        """Run-time arguments may be missing."""
        listed = self._signature.parameters
        extra = {} if self._takes_any_keyword else {name: kwargs[name] for name in kwargs if name not in listed}
        try:
            bound = self._signature.bind_partial(*args, **{name: kwargs[name] for name in kwargs if name not in extra})
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        bound.apply_defaults()
        self._require([name for name in listed if name not in self.run_time], bound)
        fixed = {name: value for name, value in bound.arguments.items() if name not in self.run_time}

        fixed_key = key_of(fixed)
        if fixed_key not in self._sites:
            self._sites[fixed_key] = self._survey(bound)
        found = {}
        for name, sites in self._sites[fixed_key].items():
            site = next((site for site in sites if bound.arguments.get(site.tensor) is not None), None)
            if site and name not in kwargs and name not in fixed:
                found[name] = site.read(bound.arguments[site.tensor])
        key = fixed_key, key_of(sorted({**found, **extra}.items()))
        given = {name: value for name, value in {**fixed, **kwargs}.items() if name not in self.run_time}
        return Call(bound, {**found, **given}, list(extra), key)

    def _require(self, names: list[str], bound: inspect.BoundArguments) -> None:
        if missing := [name for name in names if name not in bound.arguments]:
            raise TypeError(f"{self._name}() needs an argument for {', '.join(missing)}")

    def _survey(self, bound: inspect.BoundArguments) -> dict[str, list[Site]]:
        symbols: dict[str, Any] = {}
        trace = Trace(lambda name, kind: symbols.setdefault(name, core.dynamic(name, kind)), is_survey=True)
        if any(annotation is None for annotation in self.run_time.values()):
            self._program.survey(bound, self.run_time, trace)
        sites: dict[str, list[Site]] = {name: [] for name in symbols}
        for tensor, annotation in trace.annotations.items():
            if not isinstance(annotation, Tensor):
                continue
            rank, is_packed = len(annotation.shape), dtype(annotation.dtype).bits * dtype(annotation.dtype).lanes == 4
            for is_stride, values in enumerate([annotation.shape, annotation.strides]):
                for axis, value in enumerate(values):
                    scale = 2 if is_packed and (axis == rank - 1) != is_stride else 1
                    for name in (name for name, symbol in symbols.items() if symbol == value):
                        sites[name].append(Site(tensor, axis, rank, bool(is_stride), scale))
        return sites

    def trace(self, call: Call) -> PrimFunc:
        unused = dict.fromkeys(call.keywords)

        def const(name: str, kind: Any) -> Any:
            if name not in call.consts:
                core.refuse(
                    f"T.const cannot find {name}: no tensor given has it alone as an extent or stride\n"
                    f"help: pass {name}=... as a keyword"
                )
            unused.pop(name, None)
            return call.consts[name]

        function = self._program.trace(call.bound, self.run_time, Trace(const))
        if unused:
            raise TypeError(f"{self._name}() has no parameter or T.const named {', '.join(unused)}")
        return function
