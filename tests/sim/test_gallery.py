"""Each kernel in examples/debugging is reported at the lines that it marks, and its mended twin is right."""

import re
import runpy
from pathlib import Path

import pytest

import tilewright

GALLERY = Path(__file__).parents[2] / "examples" / "debugging"
REPORTS = {
    "deadlock": r"deadlock in block \(0, 0, 0\).*threads 128-255 wait here .* ready\[0\], which has 128 of its 256",
    "divergent_barrier": r"only some threads reach this barrier.*threads 0-99 of block",
    "division_by_zero": r"integer division by zero.*thread \d+ of block",
    "failed_assertion": r"assertion failed: the logarithm needs a positive number.*threads 36-63 of block \(1, 0, 0\)",
    "global_race": r"race on Y\[0\] in global memory.*thread 1 of block \(0, 0, 0\) writes it.*thread 0 writes it",
    "index_overflow": r"signed integer overflow.*thread 108 of block.*decides a branch",
    "misaligned_address": r"misaligned access to rest",
    "missing_barrier": r"race on tile\[\d+\] in shared memory.*reads it.*writes it",
    "race_between_blocks": r"race on Y\[\d+\] between blocks",
    "shared_race": r"race on tile\[\d+\] in shared memory",
    "stray_fragment": r"stray access to scores: index -1 is outside an axis of 32",
    "stray_local": r"stray access to kept: .* 6 .*thread 1 of block",
    "stray_shared": r"stray access to bins: .* 10 .*thread \d+ of block",
    "uncleared_accumulator": r"unwritten data from total\[0, 0\] reaches C\[0, 0\]",
    "uncleared_output": r"unwritten data from Y\[0\] reaches Y\[0\]",
    "unwritten_branch": r"unwritten data from found\[0\] decides a branch",
    "unwritten_index": r"unwritten data from rows\[100\] decides an address",
    "wrong_parity": r"tile\[\d+, \d+\] is used before a bulk copy is awaited",
}
NAMES = sorted(path.stem for path in GALLERY.glob("*.py"))


def runner(name):
    return runpy.run_path(str(GALLERY / f"{name}.py"))["run"]


@pytest.mark.filterwarnings("ignore:.*uncleared_output")  # the compiler suspects this one too
@pytest.mark.parametrize("name", NAMES)
def test_the_fault_is_reported_at_its_line(name):
    with pytest.raises(tilewright.KernelFault, match=re.compile(REPORTS[name], re.S)) as fault:
        runner(name)(mended=False)
    lines = (GALLERY / f"{name}.py").read_text().splitlines()
    for mark, severity in (("reported", "error"), ("noted", "note")):
        marked = [number for number, line in enumerate(lines, 1) if re.search(f"# .*{mark}", line)]
        assert [int(n) for n in re.findall(rf"{name}\.py:(\d+): {severity}", str(fault.value))] == marked


@pytest.mark.parametrize("chip", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("name", NAMES)
def test_the_mended_twin_is_right(name, chip):
    runner(name)(mended=True, target=f"sim -arch={chip}")
