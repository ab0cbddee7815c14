"""Runs emitted Ascend C in the host model without some of its waits."""

import itertools
import re
from collections import defaultdict

import tilewright

# Makes each wait and each set depend on whether its line is in SKIPPED, so that one build serves every deletion.
COMPILER = r"""#!/bin/sh
for file; do case "$file" in *.cpp)
  sed -E -i 's/^ +asc_sync(_[a-z_]+\(PIPE|\(\))/if (!skips(__LINE__)) &/' "$file"
  sed -i '1i extern "C" char* getenv(const char*); bool skips(int n) { return getenv("SKIPPED")[n] % 2; }' "$file"
esac; done
exec c++ "$@"
"""
FLAG = re.compile(r" +asc_sync_(notify|wait|intra_arrive|intra_wait)\((.*), (?:event_t)?\(?(\w+_slot)?[ +]*([\d +]*)\)")


def allow_deletions(folder, monkeypatch):
    compiler = folder / "compiler"
    compiler.write_text(COMPILER)
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", f"{compiler} -O0")


class Deletions:
    """`runs` holds the arguments of each call. A deletion draws a report if any of the calls does."""

    def __init__(self, kernel, runs, monkeypatch):
        self.kernel, self.runs, self.monkeypatch = kernel, runs, monkeypatch
        self.lines = ["", *kernel.get_kernel_source().splitlines()]
        assert self.report_without([]) == ""

    def report_without(self, numbers):
        self.monkeypatch.setenv("SKIPPED", "".join("01"[n in numbers] for n in range(len(self.lines))))
        try:
            for arguments in self.runs:
                self.kernel(*arguments)
        except tilewright.KernelFault as fault:
            return str(fault)
        return ""

    def waits(self):
        """The lines that wait, but for the one that ends each kernel."""
        waits = re.compile(r" +asc_sync(_wait|_intra_wait|_pipe|)\(")
        return [n for n, line in enumerate(self.lines) if waits.match(line) and self.lines[n + 1] != "}"]

    def pairs(self):
        """The lines of each wait for a flag, with those of its set. A lone set would be a fault in itself."""
        for sets, waits in self._flags():
            primers = [each for each in sets if self._depth(each) < self._depth(waits[0])]
            if count := len(primers):  # the first wait takes what was set before the loop, or at the end of a round
                yield list(itertools.chain(*primers, waits[0], sets[-1], *waits[-count:]))
                sets, waits = sets[count:-1], waits[1:-count]
            yield from (a + b for a, b in zip(sets, waits, strict=True))

    def needless(self):
        """The waits whose deletion draws no report, alone or with their sets."""
        deletions = [[wait] for wait in self.waits()] + list(self.pairs())
        return [[f"{n}: {self.lines[n].strip()}" for n in each] for each in deletions if not self.report_without(each)]

    def _depth(self, numbers):
        return len(self.lines[numbers[0]]) - len(self.lines[numbers[0]].lstrip())

    def _flags(self):
        """The sets and the waits of each flag, or ring of flags. The cube takes two lines for both vector cores."""
        kernel, on_cube, versions, rings, calls = 0, False, {}, {}, []
        for number, line in enumerate(self.lines):
            kernel += line.startswith('extern "C"')
            on_cube = "ASC_IS_AIC" in line or (on_cube and "ASC_IS_AIV" not in line)
            versions |= {slot: int(count) for slot, count in re.findall(r"\((\w+_slot) \+ 1\) % (\d)", line)}
            if match := FLAG.match(line):
                call, pipes, slot, offsets = match.groups()
                waits, id = "wait" in call, sum(map(int, re.findall(r"\d+", offsets)))
                route = (kernel, on_cube == waits) if "intra" in call else (kernel, on_cube, pipes)
                rings |= {(route, id + turn): id for turn in range(versions.get(slot, 0))}
                calls.append((route, id, waits, number))
        flags = defaultdict(lambda: ([], []))
        for route, id, waits, number in calls:
            found = flags[route, rings.get((route, id % 16), id % 16)][waits]
            found[-1].append(number) if id >= 16 else found.append([number])
        return flags.values()
