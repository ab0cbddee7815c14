"""Races several ways of computing one thing, fairly."""

from __future__ import annotations

import functools
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright import arrays
from tilewright.accuracy import Tolerance, describe_failure
from tilewright.arrays import Array
from tilewright.profiler.devices import device_for
from tilewright.profiler.kernel_profiler import reference_outputs
from tilewright.profiler.report import Report, Result
from tilewright.profiler.timing import SCOPES, STATISTICS, Counts, Timer, check_choices


@dataclass(frozen=True)
class Candidate:
    """A function of the inputs that returns the outputs, with more said about it."""

    run: Callable[..., Any]
    config: Mapping[str, Any] | None = None  # its compile-time choices; a tuned kernel's are found
    check: bool = True  # False for a yardstick that computes something else, like a copy; it gets no speed-up
    nbytes: int | None = None  # if it moves other bytes than the rest; speed-ups then compare bytes a second


def compare(
    candidates: Mapping[str, Callable[..., Any] | Candidate],
    inputs: Sequence[Any],
    reference: Callable[..., Any],
    *,
    title: str = "Comparison",
    baseline: str | None = None,
    flops: float | None = None,
    nbytes: int | None = None,
    accumulation: str = "not stated",
    epilogue: str = "not stated",
    rtol: float = 1e-2,
    atol: float = 1e-2,
    backend: str = "event",
    warmup: float = 25,
    rep: float = 100,
    rounds: int = 3,
    return_mode: str = "median",
    cache_size: int = 256,
    device: object = None,
) -> Report:
    """Checks every element of each `candidate(*inputs)` against `reference(*inputs)`, and times the right ones.

    They take turns for `rounds` rounds, so that heat and noise hit all alike, and the median round counts. Speed-ups
    are over `baseline`, by default the first. `flops` and `nbytes` are the work of one call. `accumulation` and
    `epilogue` are for the record. The other options are those of `do_bench`.
    """
    check_choices(backend, return_mode)
    entries = {name: value if isinstance(value, Candidate) else Candidate(value) for name, value in candidates.items()}
    baseline = baseline or next(iter(entries), None)
    if baseline not in entries:
        raise ValueError(f"the baseline {baseline!r} is not among the candidates {list(entries)}")
    if rounds < 1:
        raise ValueError(f"rounds must be at least 1, not {rounds}")
    if nbytes is None and any(entry.nbytes for entry in entries.values()):
        raise ValueError("a candidate has its own nbytes, so compare needs nbytes for the others")
    expected = reference_outputs(reference, inputs)
    if all(output is None for output in expected):
        raise ValueError("the reference returned nothing to check against")

    tolerance = Tolerance(rtol, atol)
    output_types: set[str] = set()
    results = [_check(name, entry, inputs, expected, tolerance, output_types) for name, entry in entries.items()]
    timer = Timer(device_for(list(inputs) or expected, device, cache_size), backend)
    right = [(result, functools.partial(entries[result.name].run, *inputs)) for result in results if not result.problem]
    _race(right, timer, warmup, rep, rounds, STATISTICS[return_mode])
    _rate(results, entries, baseline, flops, nbytes)

    tensors = [value for value in inputs if arrays.is_array(value)]
    work = [f"{flops:.6g} FLOP (a multiply-add counts 2)" if flops else "", f"{nbytes} bytes" if nbytes else ""]
    method = {
        "baseline": baseline,
        "shapes": ", ".join(f"{tuple(tensor.shape)} {_order(tensor)}" for tensor in tensors) or "no inputs",
        "dtypes": f"inputs {', '.join(map(arrays.dtype_name, tensors)) or 'none'}; accumulation {accumulation}; "
        f"outputs {', '.join(sorted(output_types)) or 'unknown'}{_tf32_setting(tensors)}",
        "epilogue": epilogue,
        "timing": SCOPES[timer.backend],
        "repeats": f"{warmup:g} ms of warm-up and {rep:g} ms of timing, in each of {rounds} alternating rounds",
        "statistic": f"{return_mode} of each round, then the median round; {timer.flushing()}",
        "work": ", ".join(filter(None, work)) or "not stated",
        "parameters": "; ".join(f"{result.name} {result.config}" for result in results if result.config) or "none",
        "correctness": f"every element against one reference, {tolerance}",
    }
    return Report(title, timer.device.name, results, method)


def _check(
    name: str,
    candidate: Candidate,
    inputs: Sequence[Any],
    expected: list[Array],
    tolerance: Tolerance,
    output_types: set[str],
) -> Result:
    result = Result(name, dict(candidate.config or getattr(candidate.run, "config", None) or {}), candidate.check)
    try:
        outputs = arrays.honest_outputs(lambda: candidate.run(*inputs), inputs)
        if candidate.check:
            output_types.update(arrays.dtype_name(output) for output in outputs if arrays.is_array(output))
            result.largest_error = tolerance.check_outputs(outputs, expected)
    except Exception as error:
        result.problem = describe_failure(error)
    return result


def _race(
    runners: list[tuple[Result, functools.partial[Any]]],
    timer: Timer,
    warmup: float,
    rep: float,
    rounds: int,
    statistic: Callable[[list[float]], float],
) -> None:
    for result, work in runners:
        counts = Counts.within(warmup, rep, timer.estimate(work))
        result.warmup_calls, result.timed_calls = counts.warmup, counts.repeats
    for turn in range(rounds):
        for place in range(len(runners)):
            result, work = runners[(turn + place) % len(runners)]  # each round starts with another
            result.rounds.append(statistic(timer.measure(work, Counts(result.warmup_calls, result.timed_calls))))


def _rate(
    results: list[Result], entries: Mapping[str, Candidate], baseline: str, flops: float | None, nbytes: int | None
) -> None:
    rates = {}
    for result in results:
        if result.rounds:
            result.milliseconds = statistics.median(result.rounds)
            moved = entries[result.name].nbytes or nbytes
            result.tflops = flops / result.milliseconds / 1e9 if flops and result.checked else None
            result.gigabytes_per_second = moved / result.milliseconds / 1e6 if moved else None
            rates[result.name] = (moved or 1) / result.milliseconds
    for result in results:
        if result.checked and result.name in rates and baseline in rates:
            result.speedup = rates[result.name] / rates[baseline]


def _order(array: Array) -> str:
    if arrays.is_torch(array):
        by_rows, by_columns = array.is_contiguous(), array.ndim > 1 and array.mT.is_contiguous()
    elif arrays.is_on_host(array):
        by_rows, by_columns = array.flags.c_contiguous, array.ndim > 1 and array.swapaxes(-1, -2).flags.c_contiguous
    else:
        by_rows, by_columns = True, False
    return "row-major" if by_rows else "column-major" if by_columns else "strided"


def _tf32_setting(tensors: list[Array]) -> str:
    if not any(arrays.is_torch(tensor) and not arrays.is_on_host(tensor) for tensor in tensors):
        return ""
    allowed = sys.modules["torch"].backends.cuda.matmul.allow_tf32
    return f"; PyTorch {'may' if allowed else 'may not'} use TF32"
