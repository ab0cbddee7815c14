"""Checks and times one configuration."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright import arrays
from tilewright.accuracy import Tolerance
from tilewright.arrays import Array
from tilewright.kernel import JITKernel
from tilewright.profiler.inputs import TensorSupplyType, input_params, make_inputs, runs_on_gpu
from tilewright.profiler.kernel_profiler import for_reference, reference_outputs
from tilewright.profiler.timing import do_bench

_fixed_inputs: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("autotune_inputs", default=None)


@contextlib.contextmanager
def set_autotune_inputs(*inputs: Any) -> Iterator[None]:
    """Tuning within this block runs on copies of these arguments, which may also be given as one list."""
    token = _fixed_inputs.set(list(inputs[0] if len(inputs) == 1 and isinstance(inputs[0], list | tuple) else inputs))
    try:
        yield
    finally:
        _fixed_inputs.reset(token)


def get_autotune_inputs() -> list[Any] | None:
    return _fixed_inputs.get()


@dataclass(frozen=True)
class Options:
    warmup: float = 25
    rep: float = 100
    timeout: float = 100  # seconds to wait for one compile
    backend: str = "event"
    supply_type: TensorSupplyType = TensorSupplyType.Auto
    supply_prog: Callable[..., Sequence[Any]] | None = None  # from the input parameters to the arguments
    cache_input_tensors: bool = False  # no effect: inputs are always made once, and copied for each trial
    ref_prog: Callable[..., Any] | None = None
    manual_check_prog: Callable[[list[Array], list[Array]], object] | None = None
    skip_check: bool = False
    rtol: float = 1e-2
    atol: float = 1e-2
    max_mismatched_ratio: float = 0.01
    early_stop: bool = False
    early_stop_factor: float = 2.0


@dataclass
class _Problem:
    inputs: list[Any]
    expected: list[Array] | None


class Trials:
    """`arguments` are those of the call that started the tuning, if it had any. They are never written."""

    def __init__(self, options: Options, arguments: Sequence[Any] | None) -> None:
        self._options = options
        self._problems: dict[str, _Problem] = {}
        self.given = get_autotune_inputs() or (None if options.supply_prog else arguments)

    def prepare(self, kernel: JITKernel) -> _Problem:
        """Configurations share their inputs and the reference's answer, unless their parameters differ."""
        options, params = self._options, input_params(kernel)
        key = "" if self.given is not None else str([(param.dtype, list(map(str, param.shape))) for param in params])
        if key not in self._problems:
            inputs = self.given
            if inputs is None:
                inputs = (
                    options.supply_prog(params) if options.supply_prog else make_inputs(kernel, options.supply_type)
                )
            reference = None if options.skip_check else options.ref_prog
            expected = reference_outputs(reference, _copies(inputs)) if reference else None
            self._problems = {key: _Problem(list(inputs), expected)}  # one at a time: they may be large
        return self._problems[key]

    def check(self, kernel: JITKernel) -> None:
        options, problem = self._options, self.prepare(kernel)
        if problem.expected is not None:
            tolerance = Tolerance(options.rtol, options.atol, options.max_mismatched_ratio)
            outputs = arrays.honest_outputs(lambda: kernel(*_copies(problem.inputs)), [])
            (options.manual_check_prog or tolerance.check_outputs)(outputs, problem.expected)

    def time(self, kernel: JITKernel, best: float | None = None, function: Callable[..., Any] | None = None) -> float:
        """The milliseconds that the kernel takes, or `function` on its inputs."""
        options, inputs = self._options, _copies(self.prepare(kernel).inputs)
        if function:
            inputs = for_reference(inputs)
        on_gpu = runs_on_gpu(kernel.target, inputs)
        milliseconds: float = do_bench(
            lambda: (function or kernel)(*inputs),
            options.warmup,
            options.rep,
            backend=options.backend,
            return_mode="median",
            device=None if on_gpu else "cpu",
            cache_size=256 if on_gpu else 0,  # flushing a CPU's caches would take most of the tuning time
            early_stop_baseline=best * options.early_stop_factor if best and options.early_stop else None,
        )
        return milliseconds


def _copies(inputs: Sequence[Any]) -> list[Any]:
    return [arrays.copy(value) for value in inputs]
