"""Times one function. All times are in milliseconds."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.profiler.devices import Device, Gpu, TorchGpu, device_for

Work = Callable[[], object]

STATISTICS: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
}
SCOPES = {
    "event": "each call between two events on the GPU",
    "cudagraph": "a captured batch of calls, replayed, so without the host's launch time",
    "cupti": "kernels only, as CUPTI reports them",
    "wall": "the whole call by the host's clock, launch included",
}
MINIMUM_REPEATS = 5
_ESTIMATE_CALLS = 5
_ESTIMATE_LIMIT = 1000  # work this slow needs no better estimate
_BATCHES = 10
_LARGEST_GRAPH = 1000


@dataclass(frozen=True)
class Counts:
    warmup: int
    repeats: int

    @staticmethod
    def within(warmup: float, rep: float, per_call: float) -> Counts:
        """The calls that fill two time budgets."""
        return Counts(max(1, math.ceil(warmup / per_call)), max(MINIMUM_REPEATS, math.ceil(rep / per_call)))


def check_choices(backend: str, return_mode: str) -> None:
    for name, value, choices in [
        ("backend", backend, [*SCOPES, "msprof"]),
        ("return_mode", return_mode, [*STATISTICS]),
    ]:
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


class Timer:
    """One way of timing on one device."""

    def __init__(self, device: Device, backend: str) -> None:
        self.device = device
        self.backend = backend if isinstance(device, Gpu) and backend in SCOPES else "wall"

    def estimate(self, work: Work) -> float:
        """What one timed call costs, its flush included, since a budget is time spent."""
        with self.device.selected():
            self.device.flush()  # allocates
            self.device.synchronize()
            start, calls = _now(), 0
            while calls < _ESTIMATE_CALLS and _now() - start < _ESTIMATE_LIMIT:
                self.device.flush()
                work()
                calls += 1
            self.device.synchronize()
            return (_now() - start) / calls

    def measure(self, work: Work, counts: Counts) -> list[float]:
        with self.device.selected():
            _repeat(work, counts.warmup)
            device = self.device
            if self.backend == "wall" or not isinstance(device, Gpu):
                return self._by_clock(work, counts.repeats)
            if self.backend == "event":
                return _by_events(device, work, counts.repeats)
            if self.backend == "cudagraph":
                batch = min(counts.repeats, _LARGEST_GRAPH)
                replay = device.capture(lambda: _repeat(work, batch))
                replay()  # the first also uploads the graph
                return [total / batch for total in _by_events(device, replay, MINIMUM_REPEATS)]
            if not isinstance(device, TorchGpu):
                raise ValueError("backend='cupti' needs PyTorch's profiler; use 'cudagraph' or 'event'")
            return device.trace(work, counts.repeats)

    def flushing(self) -> str:
        if not self.device.flush_bytes:
            return "cache not flushed"
        before = "replay" if self.backend == "cudagraph" else "call"
        return f"cache flushed with {self.device.flush_bytes >> 20} MiB before each {before}"

    def _by_clock(self, work: Work, repeats: int) -> list[float]:
        # With nothing to do between calls they go back to back, and waiting for a GPU is paid once a batch.
        batch = 1 if self.device.flush_bytes else max(1, repeats // _BATCHES)
        times = []
        for done in range(0, repeats, batch):
            calls = min(batch, repeats - done)
            self.device.flush()
            self.device.synchronize()
            start = _now()
            _repeat(work, calls)
            self.device.synchronize()
            times.append((_now() - start) / calls)
        return times


def _by_events(device: Gpu, work: Work, repeats: int) -> list[float]:
    pairs = [(device.event(), device.event()) for _ in range(repeats)]
    for start, end in pairs:
        device.flush()
        start.record()
        work()
        end.record()
    device.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


def _repeat(work: Work, count: int) -> None:
    for _ in range(count):
        work()


def _now() -> float:
    return time.perf_counter() * 1000


def do_bench(
    fn: Work,
    warmup: float = 25,
    rep: float = 100,
    _n_warmup: int = 0,
    _n_repeat: int = 0,
    quantiles: Sequence[float] | None = None,
    fast_flush: bool = True,
    backend: str = "event",
    return_mode: str = "mean",
    device: object = None,
    cache_size: int = 256,
    early_stop_baseline: float | None = None,
) -> Any:
    """The milliseconds that `fn()` takes: a float, or a list for several `quantiles`.

    `warmup` and `rep` are time budgets in milliseconds, unless `_n_warmup` or `_n_repeat` fix the number of calls.
    `cache_size` MiB are written before each timed call to flush the cache. `backend` is `event`, `cudagraph`, `cupti`
    or `wall`; on a CPU all mean the host's clock. Work slower than `early_stop_baseline` is timed only five times.
    `fast_flush` has no effect.
    """
    check_choices(backend, return_mode)
    timer = Timer(device_for(fn(), device, cache_size), backend)
    counts = Counts(_n_warmup, _n_repeat)
    if _n_warmup <= 0 or _n_repeat <= 0:
        planned = Counts.within(warmup, rep, timer.estimate(fn))
        counts = Counts(max(_n_warmup, 0) or planned.warmup, max(_n_repeat, 0) or planned.repeats)

    times = None if early_stop_baseline is None else timer.measure(fn, Counts(0, MINIMUM_REPEATS))
    if times is None or min(times) <= (early_stop_baseline or 0):
        times = timer.measure(fn, counts)
    if quantiles is None:
        return STATISTICS[return_mode](times)
    values = np.quantile(times, quantiles).tolist()
    return values[0] if len(values) == 1 else values
