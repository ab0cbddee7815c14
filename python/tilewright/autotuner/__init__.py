"""Finds the fastest of a program's configurations, and remembers it."""

from tilewright.autotuner.decorator import AutoTuneImpl, AutoTuner, autotune
from tilewright.autotuner.search import AutotuneResult, TuningError
from tilewright.autotuner.trials import get_autotune_inputs, set_autotune_inputs

__all__ = [
    "AutoTuneImpl", "AutoTuner", "AutotuneResult", "TuningError", "autotune", "get_autotune_inputs",
    "set_autotune_inputs",
]  # fmt: skip
