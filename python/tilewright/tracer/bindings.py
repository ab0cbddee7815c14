"""Warns of changes that Python makes once, while recording, where the program means them to happen as it runs."""

from __future__ import annotations

import ast
import functools
import numbers
from typing import Any, NamedTuple

from tilewright._core import language as core
from tilewright._core.language import Buffer
from tilewright.tracer.source import Source


class _Scope(NamedTuple):
    """A run-time branch or loop."""

    line: int
    serial: int
    containers: list[tuple[str, Any, list[Any]]]  # each list and dict, by name, and what it held at the start


class Bindings:
    """What each name of one call was last bound to, and in which scope."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._bound: dict[str, tuple[Any, int]] = {}
        self._open: list[_Scope] = []

    def bind(self, name: str, value: Any) -> None:
        self._bound[name] = value, core.scope_serial()

    def check_assignment(self, name: str, value: Any, line: int, *, ends_with_scope: bool) -> None:
        before, since = self._bound.get(name, (None, None))
        if since is None or _is_same(before, value) or not core.is_conditional_since(since):
            return
        around = _uses(self._source, name, line)
        if ends_with_scope:
            opened_since = {scope.line for scope in self._open if scope.serial > since}
            if any(uses.next_round and start in opened_since for start, uses in around.items()):
                core.warn(
                    f"each round of the loop starts again with the {name} from before it, and not with this one\n"
                    "help: to carry it round, create it with T.alloc_var; otherwise give this value another name"
                )
        elif any(uses.afterwards or uses.next_round for uses in around.values()):
            core.warn(
                f"{name} is a compile-time value, so it changes once, here, whether the branch or loop around it runs "
                "or not\nhelp: create it with T.alloc_var to change it at run time"
            )

    def open(self, line: int) -> None:
        held = [
            (name, value, _contents(value)) for name, (value, _) in self._bound.items() if type(value) in (list, dict)
        ]
        self._open.append(_Scope(line, core.scope_serial(), held))

    def close(self) -> None:
        line, _, containers = self._open.pop()
        for name, container, before in containers:
            after = _contents(container)
            if len(before) == len(after) and all(map(_is_same, before, after)):
                continue
            if _uses(self._source, name, line)[line].afterwards:
                core.at(*self._source.place(line))
                core.warn(
                    f"{name} is a Python {type(container).__name__}, so this changes it once, however often the "
                    "body runs\nhelp: keep the values in T.alloc_local, or loop over list(range(n)) to unroll"
                )


class _Uses(NamedTuple):
    """Whether a name is read before it is set again."""

    afterwards: bool
    next_round: bool


@functools.lru_cache(maxsize=4096)
def _uses(source: Source, name: str, line: int) -> dict[int, _Uses]:
    """For each branch and loop around `line`, by its first line."""
    nodes = list(ast.walk(source.parse()))
    uses = []  # (line, whether it only writes), so that a line's reads sort first
    for node in nodes:
        if isinstance(node, ast.Name) and node.id == name:
            uses.append((node.lineno, isinstance(node.ctx, ast.Store)))
        elif isinstance(node, ast.AugAssign) and getattr(node.target, "id", None) == name:
            uses.append((node.lineno, False))

    def is_read_first(start: int) -> bool:
        return not min((use for use in uses if use[0] >= start), default=(0, True))[1]

    return {
        node.lineno: _Uses(
            is_read_first((node.end_lineno or 0) + 1),
            not isinstance(node, ast.If)
            and is_read_first(node.body[0].lineno if isinstance(node, ast.For) else node.lineno),
        )
        for node in nodes
        if isinstance(node, (ast.If, ast.For, ast.While)) and node.lineno <= line <= (node.end_lineno or 0)
    }


def _contents(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _is_same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, (numbers.Real, str, Buffer)) and a == b)
