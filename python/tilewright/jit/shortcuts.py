"""Lets a repeated call of a `@jit` function reach its kernel in about a microsecond."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from tilewright._core import fingerprint
from tilewright.kernel import JITKernel

Choose = Callable[[tuple[Any, ...], dict[str, Any]], tuple[JITKernel, dict[str, Any]]]
"""The slow way from a call to its kernel, and to any arguments that the caller did not pass."""

_MOST_SHORTCUTS = 4096  # each shape of a dynamic tensor has its own


class Shortcut(NamedTuple):
    kernel: JITKernel
    picks: list[int]
    """Where the kernel's arguments are, among the call's positional ones, then its keywords, then `defaults`."""
    defaults: list[Any]


class Shortcuts:
    def __init__(self, name: str, signature: inspect.Signature, run_time: list[str] | None) -> None:
        """`run_time` names what the kernel takes, or is None for a factory, whose call gives the kernel itself."""
        self._name = name
        self._is_factory = run_time is None
        self._run_time = run_time or []
        parameters = signature.parameters.values()
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        positions = [position for position, name in enumerate(self._positional) if name in self._run_time]
        self._places = frozenset([*self._run_time, *positions])
        self._known: dict[Hashable, Shortcut] = {}

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], choose: Choose) -> Any:
        mark = fingerprint(args, kwargs, self._places)
        kernel, picks, defaults = self._known.get(mark) or self._learn(mark, args, kwargs, choose)
        if self._is_factory:
            return kernel
        values = (*args, *kwargs.values(), *defaults) if kwargs or defaults else args
        return kernel(*[values[pick] for pick in picks])

    def _learn(self, mark: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any], choose: Choose) -> Shortcut:
        given = [*(self._positional + [""] * len(args))[: len(args)], *kwargs]
        omitted = [name for name in self._run_time if name not in given]
        if missing := [name for name in omitted if name not in self._defaults]:
            raise TypeError(f"{self._name}() needs an argument for {', '.join(missing)}")
        kernel, chosen = choose(args, kwargs)
        shortcut = Shortcut(
            kernel,
            [(given + omitted).index(name) for name in self._run_time],
            [chosen.get(name, self._defaults[name]) for name in omitted],
        )
        if len(self._known) >= _MOST_SHORTCUTS:
            self._known.clear()
        if mark is not None:
            self._known[mark] = shortcut
        return shortcut
