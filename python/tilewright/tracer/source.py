"""Finds a function's source, and the names that its annotations can see."""

from __future__ import annotations

import ast
import functools
import linecache
import sys
from dataclasses import dataclass, field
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
            if margin:
                statements = getattr(statements[0], "body", [])
            found = statements[0] if statements else None
            if isinstance(found, ast.FunctionDef) and found.name == self.code.co_name:
                return found
            break
        raise CompileError(
            f"{self.code.co_filename}:{first + 1}: error: cannot find the source of {self.code.co_name}\n"
            "  help: define it with `def`, in a notebook or a UTF-8 file that is as it was when imported"
        )

    def place(self, line: int) -> tuple[str, int, str, str]:
        """The file, line, function and text that the builder's messages show."""
        file = self.code.co_filename.encode(errors="replace").decode()
        return file, line, self.code.co_name, self.lines[line - 1].strip()


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def source_of(function: FunctionType) -> Source:
    return _source(id(function.__code__), function.__code__, _Unkeyed(function.__globals__))


@dataclass(frozen=True)
class _Unkeyed:
    names: dict[str, Any] = field(compare=False)


@functools.lru_cache(maxsize=1024)
def _source(identity: int, code: CodeType, module: _Unkeyed) -> Source:
    """Equal code is not enough of a key, since a body's annotations leave no trace in its code."""
    file, loader = code.co_filename, module.names.get("__loader__")
    if getattr(loader, "path", None) == file:
        return Source(code, _lines_as_loaded(id(loader), loader, file, module))
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        return Source(code, sys.orig_argv[-len(sys.argv)].removeprefix("-c").splitlines(keepends=True))
    return Source(code, _lines(file, module))


def _lines(file: str, module: _Unkeyed) -> list[str]:
    linecache.checkcache(file)
    return linecache.getlines(file, module.names)


@functools.lru_cache(maxsize=1024)
def _lines_as_loaded(identity: int, loader: object, file: str, module: _Unkeyed) -> list[str]:
    """Read once for each import, so that editing a file does not change a program that is running."""
    return _lines(file, module)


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
