"""Times cold compiles and the import, each in a new process with all caches off. This needs no GPU.

python -m bench.compiling [--tilelang PYTHON]
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

NO_CACHES = {"TILEWRIGHT_DISABLE_CACHE": "1", "TILELANG_DISABLE_CACHE": "1", "CUDA_CACHE_DISABLE": "1"}
AS_TILELANG = """
import sys, tilelang, tilelang.language
sys.modules.update({"tilewright": tilelang, "tilewright.language": tilelang.language})
"""
PROGRAMS = {
    "gemm": "4096, 4096, 4096, block_n=256, threads=256",
    "attention": "4, 16, 4096, 128",
}


def seconds(python: str, setup: str, work: str, rounds: int) -> float:
    script = f"{setup}\nimport time\nstart = time.perf_counter()\n{work}\nprint(time.perf_counter() - start)"
    command = [python, "-c", script]
    options = {"cwd": Path(__file__).parents[1], "env": {**os.environ, **NO_CACHES}, "text": True}
    return statistics.median(float(subprocess.check_output(command, **options).split()[-1]) for _ in range(rounds))


def compiling(python: str, name: str, target: object, rounds: int, preamble: str = "") -> float:
    setup = f"{preamble}\nimport tilewright\nfrom examples.{name} import {name} as f\ncompile = tilewright.compile"
    work = f"compile(f.get_tir({PROGRAMS[name]}), [-1], target={target!r}, pass_configs=f.pass_configs)"
    return seconds(python, setup, work, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tilelang", metavar="PYTHON", help="the interpreter of an environment that has TileLang")
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many counts")
    options = parser.parse_args()
    rounds = options.rounds
    for module in ("numpy", "tilewright, tilewright.language"):
        print(f"import {module}: {seconds(sys.executable, '', f'import {module}', rounds):.3f} s")
    for name in PROGRAMS:
        print(f"{name}, tracing and our passes: {compiling(sys.executable, name, 'sim', rounds):.3f} s")
        ours = compiling(sys.executable, name, "cuda -arch=sm_90a", rounds)
        print(f"{name}, to a cubin: {ours:.3f} s")
        if options.tilelang:
            theirs = compiling(options.tilelang, name, {"kind": "cuda", "arch": "sm_90a"}, rounds, AS_TILELANG)
            print(f"{name}, to a cubin with TileLang: {theirs:.3f} s, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
