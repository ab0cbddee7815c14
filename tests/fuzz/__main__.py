"""Runs many random programs, and shrinks those that fail."""

import argparse
import collections
import faulthandler
import re
import sys
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

from .generator import generate
from .shrink import shrink
from .trial import check

SECONDS_PER_PROGRAM = 120


def failure_of(source, target):
    faulthandler.dump_traceback_later(SECONDS_PER_PROGRAM, exit=True)
    try:
        check(source, target)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None


class Runner:
    """Checks programs in another process, which a crash or a hang may end."""

    def __init__(self):
        self.pool = ProcessPoolExecutor(1)

    def failure_of(self, source, target):
        try:
            failure = self.pool.submit(failure_of, source, target).result()
        except BrokenProcessPool:
            failure = "a crash or a hang"
        if failure and (target.startswith("cuda") or failure == "a crash or a hang"):
            self.pool.shutdown()  # a fault on a GPU spoils its process
            self.pool = ProcessPoolExecutor(1)
        return failure


def kind_of(failure):
    """The first line of a failure, without its names and numbers."""
    return failure and re.sub(r"random_\w+|\[.*?\]|\b\w*\d\w*", "_", failure.splitlines()[0])[:120]


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="check these programs instead of new ones")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--targets", default="sim,sim -arch=sm_80,cpu", help="separated by commas")
    parser.add_argument("--shrink", type=int, default=2, metavar="N", help="shrink and keep N failures of each kind")
    parser.add_argument("--out", type=Path, default=Path("build/finds"), help="the folder for them")
    options = parser.parse_args()

    runner = Runner()
    kinds = collections.Counter()
    seeds = range(options.first, options.first + options.count)
    for name in options.files or seeds:
        source = name.read_text() if options.files else generate(name)
        for target in options.targets.split(","):
            if not (failure := runner.failure_of(source, target)):
                continue
            kind = kind_of(failure)
            kinds[kind] += 1
            if options.files:
                print(f"{name} on {target}: {failure}", flush=True)
                continue
            print(f"seed {name} on {target}: {failure.splitlines()[0]}", flush=True)
            if kinds[kind] <= options.shrink:
                small = shrink(source, lambda text: kind_of(runner.failure_of(text, target)) == kind)
                comment = f"{target}: {runner.failure_of(small, target)}".splitlines()[:12]
                options.out.mkdir(parents=True, exist_ok=True)
                (options.out / f"seed_{name}.txt").write_text(small + "".join(f"# {line}\n" for line in comment))
            break
    print(f"{kinds.total()} failures in {len(options.files or seeds)} programs")
    for kind, count in kinds.most_common():
        print(f"{count:6} {kind}")
    return bool(kinds)


if __name__ == "__main__":
    sys.exit(main())
