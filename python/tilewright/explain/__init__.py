"""What `JITKernel.explain()` returns: the compiler's decisions line by line, and what each kernel uses."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

__all__ = ["Explanation", "KernelReport", "Line", "Remark"]


class Line(NamedTuple):
    file: str
    number: int
    text: str


class Remark(NamedTuple):
    kind: str
    """From the compiler: `choice` (what it did), `missed` (why not a faster way) or `fallback` (a fragment went through
    memory). From the simulator: `conflicts` (between banks) or `uncoalesced`."""
    text: str
    line: Line


@dataclasses.dataclass
class KernelReport:
    """One launch. The figures from `registers` on are those of ptxas, and are None where there is no NVRTC."""

    name: str
    threads: int
    shared_bytes: int
    shared: list[Any]
    fragments: list[Any]
    remarks: list[Remark]
    registers: int | None = None
    stack_bytes: int | None = None
    spill_bytes: int | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)

    def figures(self, shared_limit: int) -> list[str]:
        figures = [f"{self.threads} threads", f"{self.shared_bytes:,} of {shared_limit:,} bytes of shared memory"]
        if self.registers is None:
            return [*figures, "registers unknown without NVRTC"]
        figures += [f"{self.registers} registers"]
        figures += [f"{self.spill_bytes:,} bytes of spill traffic" if self.spill_bytes else "no spills"]
        return figures + ([f"{self.stack_bytes:,} bytes of local memory"] if self.stack_bytes else [])


class Explanation:
    """Print it, or `save` it as a page."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.name: str = facts["name"]
        self.line = Line(*facts["where"])
        self.chip: str = facts["chip"]
        self.shared_limit: int = facts["shared_limit"]
        self.source: str = facts["source"]
        self.kernels = [KernelReport(**kernel | {"remarks": _remarks(kernel)}) for kernel in facts["kernels"]]
        self.remarks = [remark for kernel in self.kernels for remark in kernel.remarks] + _waste(facts["traffic"])

    def by_line(self) -> dict[Line, list[Remark]]:
        """Each line's distinct remarks. The lines of the function's own file come first."""
        lines: dict[Line, list[Remark]] = {}
        for remark in sorted(dict.fromkeys(self.remarks), key=lambda r: (r.line.file != self.line.file, r.line)):
            lines.setdefault(remark.line, []).append(remark)
        return lines

    def __str__(self) -> str:
        rows = [f"{self.name}, compiled for {self.chip}", ""]
        for line, remarks in self.by_line().items():
            rows.append(f"{os.path.basename(line.file)}:{line.number}: {line.text}" if line.number else "In general:")
            rows += [f"    {'' if remark.kind == 'choice' else f'{remark.kind}: '}{remark.text}" for remark in remarks]
        for kernel in self.kernels:
            rows += ["", f"{kernel.name}: {', '.join(kernel.figures(self.shared_limit))}"]
            rows += [f"    {describe_shared(tile)}" for tile in kernel.shared]
            rows += [f"    {describe_fragment(fragment)}" for fragment in kernel.fragments]
            rows += [f"    ptxas: {warning}" for warning in kernel.warnings]
        return "\n".join(rows)

    __repr__ = __str__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one self-contained HTML page: the source beside the generated code, and pictures of the tiles."""
        from tilewright.explain.page import render

        Path(path).write_text(render(self), encoding="utf-8", errors="replace")


def _describe_tile(tile: Any) -> str:
    return f"{tile.name} ({' x '.join(map(str, tile.shape)) or 1} {tile.dtype})"


def describe_shared(tile: Any) -> str:
    return f"shared {_describe_tile(tile)}: {tile.bytes:,} bytes at {tile.offset:,}"


def describe_fragment(fragment: Any) -> str:
    return f"fragment {_describe_tile(fragment)}: {fragment.slots} in each of {fragment.threads} threads"


def _remarks(kernel: dict[str, Any]) -> list[Remark]:
    return [Remark(kind, text, Line(*where)) for kind, text, where in kernel["remarks"]]


def _waste(traffic: Iterable[tuple[str, bool, bool, int, int, Any]]) -> list[Remark]:
    remarks = []
    for buffer, shared, store, transactions, ideal, where in traffic:
        if transactions > ideal > 0:
            kind, unit = ("conflicts", "passes over the banks") if shared else ("uncoalesced", "32-byte sectors")
            accesses = f"stores to {buffer}" if store else f"loads from {buffer}"
            text = f"{accesses} took {transactions:,} {unit}, {transactions / ideal:.1f} times the least possible"
            remarks.append(Remark(kind, text, Line(*where)))
    return remarks
