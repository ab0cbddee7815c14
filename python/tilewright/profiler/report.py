"""The outcome of `compare`, as a table and as JSON."""

from __future__ import annotations

import dataclasses
import io
import json
from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 1


@dataclass
class Result:
    """One candidate. Times are in milliseconds. A wrong one is not timed, so it has no figures."""

    name: str
    config: dict[str, Any] = field(default_factory=dict)
    checked: bool = True
    problem: str | None = None  # why it is wrong, or how it failed
    largest_error: float | None = None
    milliseconds: float | None = None
    rounds: list[float] = field(default_factory=list)
    warmup_calls: int = 0
    timed_calls: int = 0  # in each round
    tflops: float | None = None
    gigabytes_per_second: float | None = None
    speedup: float | None = None  # over the baseline

    @property
    def verdict(self) -> str:
        if self.problem:
            return "WRONG"
        return f"right, within {self.largest_error:.2g}" if self.checked else "not checked"


@dataclass
class Report:
    title: str
    device: str
    results: list[Result]
    method: dict[str, str]  # the ten things to fix before two figures can be compared

    def __getitem__(self, name: str) -> Result:
        return {result.name: result for result in self.results}[name]

    @property
    def ok(self) -> bool:
        return not any(result.problem for result in self.results)

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **dataclasses.asdict(self)}, indent=2, default=str)

    def table(self) -> str:
        """The figures alone, with what was wrong."""
        from rich import box
        from rich.console import Console
        from rich.table import Table

        unit, scale = ("TFLOP/s", 1) if any((result.tflops or 0) >= 2 for result in self.results) else ("GFLOP/s", 1000)
        columns = {
            "ms": [_figure(result.milliseconds, "#.4g") for result in self.results],
            "spread": [_figure(_spread(result.rounds), ".1%") for result in self.results],
            unit: [_figure(result.tflops and result.tflops * scale, "#.4g") for result in self.results],
            "GB/s": [_figure(result.gigabytes_per_second, ".1f") for result in self.results],
            "speed-up": [_figure(result.speedup, ".3f") for result in self.results if len(self.results) > 1],
        }
        columns = {heading: cells for heading, cells in columns.items() if any(cells)}
        table = Table("", box=box.SIMPLE_HEAD, show_edge=False)
        for heading in columns:
            table.add_column(heading, justify="right")
        table.add_column("result")
        for result, *cells in zip(self.results, *columns.values()):
            table.add_row(result.name, *cells, result.verdict)

        text = io.StringIO()
        Console(file=text, width=200, markup=False, emoji=False, color_system=None, force_jupyter=False).print(table)
        rows = [row.rstrip() for row in text.getvalue().splitlines()]
        problems = [f"{result.name}: {result.problem}" for result in self.results if result.problem]
        return "\n".join([f"{self.title} on {self.device}", *rows, *problems])

    def __str__(self) -> str:
        width = max(map(len, self.method))
        return "\n".join([self.table(), "", *(f"  {point:{width}}  {text}" for point, text in self.method.items())])


def _figure(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style).rstrip(".")


def _spread(rounds: list[float]) -> float | None:
    return max(rounds) / min(rounds) - 1 if len(rounds) > 1 else None
