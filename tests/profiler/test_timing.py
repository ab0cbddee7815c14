import sys

import numpy as np
import pytest

import tilewright
import tilewright.language as T
from tilewright import gpu
from tilewright.profiler import do_bench
from tilewright.profiler.timing import Counts

HOST = {"device": "cpu", "cache_size": 1}


@pytest.mark.parametrize(("per_call", "counts"), [(0.35, (72, 286)), (5, (5, 20)), (30, (1, 5)), (1000, (1, 5))])
def test_budgets_round_up_to_at_least_five_repeats(per_call, counts):
    assert Counts.within(25, 100, per_call) == Counts(*counts)


@pytest.mark.parametrize("backend", ["event", "cupti", "cudagraph", "wall"])
def test_one_call_and_five_more_then_the_budgets(clock, backend):
    assert do_bench(clock.taking(8), backend=backend, **HOST) == 8
    assert len(clock.calls) == 1 + 5 + 4 + 13


def test_fixed_counts_and_batches_without_a_flush(clock):
    assert do_bench(clock.taking(2), _n_warmup=3, _n_repeat=25, device="cpu", cache_size=0) == 2
    assert len(clock.calls) == 1 + 3 + 25


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 4),
        ({"return_mode": "min"}, 1),
        ({"return_mode": "max"}, 10),
        ({"return_mode": "median"}, 3),
        ({"quantiles": [0.5]}, 3),
        ({"quantiles": [0.5, 0.25, 1]}, [3, 2, 10]),
    ],
)
def test_statistics(clock, options, expected):
    times = iter([99, 99, 1, 2, 3, 4, 10])
    assert do_bench(lambda: clock.taking(next(times))(), _n_warmup=1, _n_repeat=5, **options, **HOST) == expected


@pytest.mark.parametrize(("baseline", "calls"), [(0.5, 1 + 5), (2, 1 + 5 + 10 + 50)])
def test_early_stop(clock, baseline, calls):
    assert do_bench(clock.taking(1), _n_warmup=10, _n_repeat=50, early_stop_baseline=baseline, **HOST) == 1
    assert len(clock.calls) == calls


@pytest.mark.parametrize("option", ["backend", "return_mode", "device"])
def test_unknown_choices_are_named(option):
    with pytest.raises(ValueError, match=f"{option} must be .*'fast'"):
        do_bench(lambda: None, **{option: "fast"})


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("library", "backend"),
    [
        ("torch", "event"),
        ("torch", "cudagraph"),
        ("torch", "cupti"),
        ("torch", "wall"),
        (None, "event"),
        (None, "cudagraph"),
    ],
)
def test_every_backend_runs_the_work_on_a_gpu(library, backend, monkeypatch):
    @T.prim_func
    def count(Calls: T.Tensor((1,), "int32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(1):
                Calls[i] += 1

    kernel = tilewright.compile(count, target="cuda")
    if library:
        torch = pytest.importorskip("torch")
        calls = torch.zeros(1, dtype=torch.int32, device="cuda")
    else:
        monkeypatch.delitem(sys.modules, "torch", raising=False)
        calls = gpu.DeviceArray.from_numpy(np.zeros(1, np.int32))
    assert do_bench(lambda: kernel(calls), _n_warmup=2, _n_repeat=7, backend=backend) > 0
    assert (calls.cpu() if library else calls).numpy()[0] == 1 + 2 + 7 * (6 if backend == "cudagraph" else 1)
