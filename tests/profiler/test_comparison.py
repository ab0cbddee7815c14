import json

import numpy as np
import pytest

from tilewright.profiler import Candidate, compare

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def twice(x):
    return 2 * x


def race(candidates, **options):
    return compare(candidates, [X], twice, warmup=1, rep=1, cache_size=0, **options)


def test_rates_and_speedups(clock):
    report = race({"peer": clock.taking(4, twice), "ours": clock.taking(1, twice)}, flops=8e9, nbytes=4_000_000)
    ours = report["ours"]
    assert (ours.milliseconds, ours.tflops, ours.gigabytes_per_second, ours.speedup) == (1, 8, 4, 4)
    assert report.ok and report["peer"].speedup == 1


def test_rounds_alternate_and_rotate(clock):
    race({name: clock.taking(1, twice, name) for name in "ab"})
    assert "".join(clock.calls[-36:]) == "".join(name * 6 for name in "abbaab")


def test_a_wrong_or_failing_candidate_gets_no_figure(clock):
    def one_off(x):
        return np.where(x == 4, 0, 2 * x)

    report = race({"right": clock.taking(2, twice), "wrong": clock.taking(1, one_off), "broken": lambda x: 1 / 0})
    assert not report.ok
    assert [(result.milliseconds, result.speedup) for result in report.results] == [(2, 1), (None, None), (None, None)]
    assert "wrong: 1 of 6 elements are wrong (rtol 0.01, atol 0.01); the first is [1, 1], which is 0.0" in str(report)
    assert "broken: ZeroDivisionError" in str(report)


def test_no_speedup_over_a_wrong_baseline(clock):
    report = race({"wrong": clock.taking(1, np.copy), "right": clock.taking(1, twice)})
    assert report["right"].milliseconds == 1 and report["right"].speedup is None
    assert "speed-up" not in report.table()


def test_an_answer_left_in_a_shared_buffer_does_not_pass(clock):
    out = np.empty_like(X)
    report = race({"writes": clock.taking(1, lambda x: np.multiply(x, 2, out=out)), "idle": lambda x: out})
    assert report["writes"].problem is None and "6 of 6" in report["idle"].problem


def test_a_yardstick_is_compared_by_bytes_a_second(clock):
    copy = Candidate(clock.taking(1), check=False, nbytes=100)
    report = race({"copy": copy, "ours": clock.taking(4, twice)}, nbytes=300)
    assert report["ours"].speedup == 0.75
    assert report["copy"].speedup is None and report["copy"].verdict == "not checked"


def test_the_report_states_its_method(clock):
    candidates = {"[ours]": Candidate(clock.taking(1, lambda x, y: x), config={"tile": 64})}
    report = compare(
        candidates,
        [X, X.astype("float16").T],
        lambda x, y: x,
        flops=12,
        accumulation="float32",
        epilogue="none",
        cache_size=1,
    )
    saved = json.loads(report.to_json())
    assert saved["version"] == 1 and saved["results"][0]["timed_calls"] == 100
    assert saved["method"] == {
        "baseline": "[ours]",
        "shapes": "(2, 3) row-major, (3, 2) column-major",
        "dtypes": "inputs float32, float16; accumulation float32; outputs float32",
        "epilogue": "none",
        "timing": "the whole call by the host's clock, launch included",
        "repeats": "25 ms of warm-up and 100 ms of timing, in each of 3 alternating rounds",
        "statistic": "median of each round, then the median round; cache flushed with 1 MiB before each call",
        "work": "12 FLOP (a multiply-add counts 2)",
        "parameters": "[ours] {'tile': 64}",
        "correctness": "every element against one reference, rtol 0.01, atol 0.01",
    }
    assert "[ours]" in report.table()


def test_a_comparison_that_could_not_fail_is_refused():
    with pytest.raises(ValueError, match="nothing to check against"):
        compare({"ours": twice}, [X], lambda x: None)
    with pytest.raises(ValueError, match="baseline 'peer' is not among"):
        race({"ours": twice}, baseline="peer")


@pytest.mark.gpu
def test_on_a_gpu():
    torch = pytest.importorskip("torch")
    x = torch.randn(256, 256, device="cuda", dtype=torch.float16)
    report = compare({"mm": torch.mm, "add": torch.add}, [x, x.T], lambda a, b: a.float() @ b.float(), warmup=1, rep=2)
    assert report.device == torch.cuda.get_device_name() and "two events" in report.method["timing"]
    assert report["mm"].speedup == 1 and report["add"].problem
