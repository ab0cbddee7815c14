"""Timing and checking kernels. docs/measuring.md explains the method."""

from tilewright.profiler.comparison import Candidate, compare
from tilewright.profiler.inputs import TensorSupplyType, get_tensor_supply
from tilewright.profiler.kernel_profiler import Profiler
from tilewright.profiler.report import Report, Result
from tilewright.profiler.timing import do_bench

__all__ = ["Candidate", "Profiler", "Report", "Result", "TensorSupplyType", "compare", "do_bench", "get_tensor_supply"]
