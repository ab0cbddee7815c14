"""Runs many random programs, and shrinks those that fail."""

import argparse
import collections
import multiprocessing
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

from .generator import generate
from .shrink import shrink
from .trial import failure_of

CRASH = "a crash or a hang"


class Worker(threading.local):
    """Each thread's own process, which a crash or a hang may end."""

    pool = None

    def call(self, function, *arguments):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return self.pool.submit(function, *arguments).result()

    def failure_of(self, source, target):
        try:
            failure = self.call(failure_of, source, target)
        except BrokenProcessPool:
            failure = CRASH
        if failure == CRASH or (failure and target.startswith("cuda")):  # a fault on a GPU spoils its process
            self.pool.shutdown()
            self.pool = None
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
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this long")
    options = parser.parse_args()

    worker, kinds, deadline = Worker(), collections.Counter(), time.monotonic() + options.seconds

    def keep(seed, source, target, kind):
        small = shrink(source, lambda text: kind_of(worker.failure_of(text, target)) == kind)
        comment = f"{target}: {worker.failure_of(small, target)}".splitlines()[:12]
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / f"seed_{seed}.txt").write_text(small + "".join(f"# {line}\n" for line in comment))

    def examine(name):
        """Whether there was time for it."""
        if time.monotonic() > deadline:
            return False
        source = name.read_text() if options.files else worker.call(generate, name)
        for target in options.targets.split(","):
            if failure := worker.failure_of(source, target):
                print(f"{name} on {target}: {failure if options.files else failure.splitlines()[0]}", flush=True)
                kinds[kind_of(failure)] += 1
                if not options.files and kinds[kind_of(failure)] <= options.shrink:
                    keep(name, source, target, kind_of(failure))
                break
        return True

    with ThreadPoolExecutor(options.jobs) as threads:
        examined = sum(threads.map(examine, options.files or range(options.first, options.first + options.count)))
    print(f"{kinds.total()} failures in {examined} programs")
    for kind, count in kinds.most_common():
        print(f"{count:6} {kind}")
    return bool(kinds)


if __name__ == "__main__":
    sys.exit(main())
