"""Checks and times one compiled kernel on inputs made for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright import arrays, gpu
from tilewright.accuracy import Tolerance
from tilewright.arrays import Array
from tilewright.kernel import JITKernel
from tilewright.profiler.inputs import TensorSupplyType, make_inputs, runs_on_gpu
from tilewright.profiler.timing import do_bench

Function = Callable[..., Any]


def for_reference(inputs: Sequence[Array]) -> list[Array]:
    """A DeviceArray has no arithmetic, so a reference gets its values in NumPy."""
    return [value.numpy() if isinstance(value, gpu.DeviceArray) else value for value in inputs]


def reference_outputs(reference: Function, inputs: Sequence[Array]) -> list[Array]:
    """Copies, since a reference may return a buffer that the kernel then writes."""
    return [arrays.copy(output) for output in arrays.as_outputs(reference(*for_reference(inputs)))]


class Profiler:
    def __init__(self, kernel: JITKernel, supply_type: TensorSupplyType | None = None) -> None:
        self.func = kernel
        self.supply_type = supply_type or TensorSupplyType.Auto

    def __call__(self, *args: Any) -> Any:
        return self.func(*args)

    def run_once(self, func: Function | None = None) -> Any:
        return (func or self.func)(*self._get_inputs())

    def assert_allclose(
        self,
        reference_program: Function,
        input_tensors: Sequence[Array] | None = None,
        atol: float = 1e-2,
        rtol: float = 1e-2,
        max_mismatched_ratio: float = 0.01,
    ) -> None:
        self.manual_assert_close(
            reference_program, input_tensors, Tolerance(rtol, atol, max_mismatched_ratio).check_outputs
        )

    def manual_assert_close(
        self,
        reference_program: Function,
        input_tensors: Sequence[Array] | None = None,
        manual_check_prog: Function | None = None,
    ) -> None:
        """`manual_check_prog` gets the kernel's outputs and the reference's, as two lists."""
        if manual_check_prog is None:
            raise TypeError("manual_assert_close needs manual_check_prog")
        inputs = self._get_inputs() if input_tensors is None else input_tensors
        expected = reference_outputs(reference_program, inputs)  # first, since the kernel may write its inputs
        manual_check_prog(arrays.as_outputs(self.func(*inputs)), expected)

    def assert_consistent(self, repeat: int = 10) -> None:
        """Runs on the same inputs again and again; a difference suggests a race."""
        inputs = self._get_inputs()
        first = arrays.as_outputs(self.func(*inputs))
        for _ in range(repeat):
            Tolerance(rtol=1e-5, atol=1e-8).check_outputs(arrays.as_outputs(self.func(*inputs)), first)

    def do_bench(
        self,
        func: Function | None = None,
        warmup: float = 25,
        rep: float = 100,
        n_warmup: int = 0,
        n_repeat: int = 0,
        input_tensors: Sequence[Array] | None = None,
        backend: str = "event",
        quantiles: Sequence[float] | None = None,
        return_mode: str = "mean",
        dynamic_symbolic_constraints: Mapping[str, int] | None = None,
        early_stop_baseline: float | None = None,
    ) -> Any:
        """The milliseconds that the kernel takes, or `func` on the same inputs."""
        inputs = self._get_inputs(dynamic_symbolic_constraints) if input_tensors is None else input_tensors
        timed = func or self.func
        return do_bench(
            lambda: timed(*inputs),
            warmup,
            rep,
            n_warmup,
            n_repeat,
            quantiles,
            backend=backend,
            return_mode=return_mode,
            device=None if runs_on_gpu(self.func.target, inputs) else "cpu",
            early_stop_baseline=early_stop_baseline,
        )

    def _get_inputs(self, sizes: Mapping[str, int] | None = None) -> list[Array]:
        return make_inputs(self.func, self.supply_type, sizes)
