"""Times tile programs beside their peers: on the GPU if there is one, and otherwise on the CPU."""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from bench import chart
from bench.cases import CASES
from tilewright.profiler import Candidate, Report, compare

GROUPS = [*dict.fromkeys(case.group for case in CASES), "calls"]


def on_gpu(groups: list[str]) -> Iterator[Report]:
    from bench import calls, contests

    cases = [case for case in CASES if case.group in groups]
    with ThreadPoolExecutor() as pool:
        kernels = list(pool.map(lambda case: case.program(*case.arguments, **case.tiles), cases))
    for case, kernel in zip(cases, kernels, strict=True):
        torch.manual_seed(0)
        contest = getattr(contests, kernel.name)(*case.arguments)
        candidates = {**contest.pop("peers"), "tilewright": Candidate(kernel, config=case.tiles)}
        yield compare(candidates, title=f"{case.group}: {case.title}", warmup=10, rep=30, rounds=5, **contest)
    if "calls" in groups:
        yield calls.measure()


def summarise(reports: list[Report]) -> None:
    groups = defaultdict(list)
    for report in reports:
        groups[report.title.partition(":")[0]] += [result for result in report.results[1:] if result.speedup]
    for group, results in groups.items():
        for name in dict.fromkeys(result.name for result in results):
            ratios = [result.speedup for result in results if result.name == name]
            mean = statistics.geometric_mean(ratios)
            print(f"{group:26} {name:24} geometric mean {mean:.3f}, least {min(ratios):.3f}, most {max(ratios):.3f}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="the GPU benchmarks to run")
    parser.add_argument(
        "--out", type=Path, default=Path("build/bench"), help="the folder for the reports and the chart"
    )
    options = parser.parse_args()
    if not torch.cuda.is_available():
        from bench import cpu

        return cpu.main()

    reports = []
    for report in on_gpu(options.only):
        print(report.table(), flush=True)
        reports.append(report)
    summarise(reports)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "reports.json").write_text(f"[{','.join(report.to_json() for report in reports)}]", encoding="utf-8")
    chart.draw(reports, options.out / "chart.png")
    return 0 if all(report.ok for report in reports) else 1


if __name__ == "__main__":
    sys.exit(main())
