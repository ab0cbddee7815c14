"""What the benchmarks run must compile cleanly: a spill or a serialised product costs a third of the speed."""

import pytest

import tilewright
from bench.cases import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.group}: {case.title}")
def test_no_spill_no_warning_no_fallback(case):
    program = case.program.get_tir(*case.arguments, **case.tiles)
    kernel = tilewright.compile(program, target="cuda -arch=sm_90a", pass_configs=case.program.pass_configs)
    for report in kernel.explain().kernels:
        assert (report.spill_bytes, report.stack_bytes, list(report.warnings)) == (0, 0, [])
        assert [remark.text for remark in report.remarks if remark.kind == "fallback"] == []
