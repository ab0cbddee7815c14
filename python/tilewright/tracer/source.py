"""Finds a function's source, and the names that its annotations can see."""

from __future__ import annotations

import ast
import functools
import linecache
import sys
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

from tilewright._core import CompileError


@dataclass(frozen=True, eq=False)
class Source:
    code: CodeType
    lines: list[str]
    """All of the file."""

    def parse(self) -> ast.FunctionDef:
        """A fresh tree, with the file's own line numbers."""
        first = self.code.co_firstlineno - 1
        margin = _indentation(self.lines[first]) if first < len(self.lines) else 0
        opening = "\n" * (first - 1) + "if True:\n" if margin else "\n" * first
        # The definition ends before the first line at its margin that leaves nothing open.
        for end in range(first + 1, len(self.lines) + 1):
            text = self.lines[end].strip() if end < len(self.lines) else None
            if text is not None and (not text or text[0] == "#" or _indentation(self.lines[end]) > margin):
                continue
            try:
                statements = ast.parse(opening + "".join(self.lines[first:end])).body
            except SyntaxError:
                continue
            found = statements[0].body[0] if statements and isinstance(statements[0], ast.If) else statements[0]
            if isinstance(found, ast.FunctionDef) and found.name == self.code.co_name:
                return found
            break
        raise CompileError(
            f"{self.code.co_filename}:{first + 1}: error: cannot find the source of {self.code.co_name}\n"
            "  help: define it with `def`, in a notebook or a file that has not changed since it was imported"
        )

    def place(self, line: int) -> tuple[str, int, str, str]:
        """The file, line, function and text that the builder's messages show."""
        file = self.code.co_filename.encode(errors="replace").decode()
        return file, line, self.code.co_name, self.lines[line - 1].strip()


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    sources = _cached_source(id(code), code)
    if not sources:
        linecache.checkcache(code.co_filename)  # a module may have been edited and reloaded
        lines = linecache.getlines(code.co_filename, function.__globals__)
        if not lines and code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
            lines = sys.orig_argv[-len(sys.argv)].removeprefix("-c").splitlines(keepends=True)
        sources.append(Source(code, lines))
    return sources[0]


@functools.lru_cache(maxsize=1024)
def _cached_source(identity: int, code: CodeType) -> list[Source]:
    """A place to keep it. Equal code is not enough, since a body's annotations leave no trace in its code."""
    return []


def enclosing_names(function: FunctionType) -> dict[str, Any]:
    """The variables of the calls that are defining `function` now. Closures omit those used only in annotations."""
    names: dict[str, Any] = {}
    code = function.__code__
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_code.co_name != "<module>" and any(constant is code for constant in frame.f_code.co_consts):
            names = {**frame.f_locals, **names}
            code = frame.f_code
        frame = frame.f_back
    return names
