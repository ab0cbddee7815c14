"""Each barrier, wait and fence that the compiler puts in the example kernels is needed: omitting it draws a report."""

import itertools
import re
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilewright

EXAMPLES = Path(__file__).parents[2] / "examples"


def halves(*shapes):
    return [np.random.default_rng(0).standard_normal(shape).astype(np.float16) for shape in shapes]


def attention(heads, length, stages):
    shape = (1, heads, length, 32)
    return shape, {"block_m": 64, "block_n": 32, "stages": stages, "threads": 128}, halves(shape, shape, shape)


# Rings wrap, and persistent blocks take several turns. Attention needs to wait for its next queries only when its rows
# are short, as otherwise the waits for keys hold the producer back.
CASES = {
    "gemm": [((256, 256, 320), {"block_m": 64, "block_n": 64}, halves((256, 320), (320, 256)))],
    "attention": [attention(4, 192, 2), attention(20, 64, 4)],
    "cross_entropy": [((2, 9000), {}, [halves((2, 9000))[0].astype(ml_dtypes.bfloat16), np.array([1, 2], np.int64)])],
}


def needless_waits(kernel, arguments, monkeypatch, capfd):
    monkeypatch.delenv("TILEWRIGHT_SIM_OMIT", raising=False)
    kernel(*arguments)
    for number in itertools.count(1):
        monkeypatch.setenv("TILEWRIGHT_SIM_OMIT", str(number))
        capfd.readouterr()
        try:
            kernel(*arguments)
        except tilewright.KernelFault:
            continue
        except ValueError as error:
            assert number > 1 and f"has only {number - 1} barriers" in str(error)
            return
        yield re.sub(r"wait \d+ of \d+", "", capfd.readouterr().err)


@pytest.mark.parametrize("chip", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("name", CASES)
def test_no_wait_can_be_omitted(name, chip, monkeypatch, capfd):
    factory = runpy.run_path(str(EXAMPLES / f"{name}.py"))[name]
    needless = []
    for sizes, options, arguments in CASES[name]:
        kernel = tilewright.compile(factory.get_tir(*sizes, **options), [-1], target=f"sim -arch={chip}")
        needless.append(set(needless_waits(kernel, arguments, monkeypatch, capfd)))
    # A warp barrier before one lane's arrival guards against lanes that fall behind, which the simulator's never do.
    assert not [note for note in set.intersection(*needless) if "warp_barrier" not in note]
