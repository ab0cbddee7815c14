"""One bar for each case: speed as a ratio to its baseline."""

from pathlib import Path

from matplotlib.figure import Figure

from tilewright.profiler import Report

COLOURS = {"tilewright": "#1f6feb", "Triton": "#b0b7c0"}


def draw(reports: list[Report], path: Path) -> None:
    figure = Figure(figsize=(11, 1.2 + 0.24 * len(reports)), layout="constrained")
    axes = figure.subplots()
    for offset, (name, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        speedups = [next((r.speedup or 0 for r in report.results if r.name == name), 0) for report in reports]
        bars = axes.barh([row + offset for row in range(len(reports))], speedups, 0.4, label=name, color=colour)
        axes.bar_label(bars, [f"{speedup:.2f}" if speedup else "" for speedup in speedups], fontsize=6, padding=2)
    axes.set_yticks(
        range(len(reports)), [f"{report.title} ({report.results[0].name})" for report in reports], fontsize=8
    )
    axes.set(
        ylim=(len(reports) - 0.5, -0.5), xlabel="speed as a ratio to the peer in brackets", title=reports[0].device
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=120)
