"""Helpers for tests of kernels, under TileLang's names."""

from __future__ import annotations

import importlib.util
import operator
import random
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tilewright.accuracy import Tolerance
from tilewright.arrays import Array
from tilewright.compat import hardware

Test = TypeVar("Test")


def main() -> None:
    """Runs the calling file's tests."""
    import pytest

    sys.exit(pytest.main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))


def set_random_seed(seed: int = 42) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if importlib.util.find_spec("torch"):
        import torch

        torch.manual_seed(seed)


def torch_assert_close(
    tensor_a: Array,
    tensor_b: Array,
    rtol: float = 1e-2,
    atol: float = 1e-3,
    max_mismatched_ratio: float = 1e-3,
    verbose: bool = False,
    equal_nan: bool = True,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    base_name: str = "LHS",
    ref_name: str = "RHS",
) -> None:
    """Lets a share of the elements be off. Takes NumPy arrays too."""
    try:
        checks = {"device": check_device, "dtype": check_dtype, "layout": check_layout, "stride": check_stride}
        for name in [name for name, wanted in checks.items() if wanted and hasattr(tensor_a, name)]:
            a, b = (getattr(tensor, name) for tensor in (tensor_a, tensor_b))
            a, b = (a(), b()) if name == "stride" else (a, b)
            if a != b:
                raise AssertionError(f"the {name} is {a}, but {b} was expected")
        Tolerance(rtol, atol, max_mismatched_ratio, equal_nan).check(tensor_a, tensor_b)
    except AssertionError as error:
        raise AssertionError(f"{base_name} differs from {ref_name}: {error}") from None


def _requires(met: bool, what: str) -> Callable[[Test], Test]:
    import pytest

    mark: Callable[[Test], Test] = pytest.mark.skipif(not met, reason=f"needs {what}")
    return mark


def requires_cuda(test: Test) -> Test:
    """A GPU, or `tilewright run --device cpu|sim` standing in for one."""
    return _requires(hardware.has_chip(), "a GPU, or tilewright run --device cpu")(test)


def requires_llvm(test: Test) -> Test:
    """The `cpu` target, which is always there."""
    return test


def requires_package(*names: str) -> Callable[[Test], Test]:
    return _requires(all(importlib.util.find_spec(name) for name in names), ", ".join(names))


def requires_cuda_compute_version(major: int, minor: int = 0, mode: str = "ge") -> Callable[[Test], Test]:
    relation = {"eq": "exactly", "ge": "at least", "gt": "above", "le": "at most", "lt": "below"}[mode]
    met = hardware.has_chip() and getattr(operator, mode)(hardware.chip().capability, (major, minor))
    return _requires(met, f"compute capability {relation} {major}.{minor}")


def _with_mode(mode: str) -> Callable[..., Callable[[Any], Any]]:
    return lambda major, minor=0: requires_cuda_compute_version(major, minor, mode)


requires_cuda_compute_version_eq = _with_mode("eq")
requires_cuda_compute_version_ge = _with_mode("ge")
requires_cuda_compute_version_gt = _with_mode("gt")
requires_cuda_compute_version_le = _with_mode("le")
requires_cuda_compute_version_lt = _with_mode("lt")
requires_cuda_or_cdna = requires_cuda


def _requires_other_vendor(test: Test) -> Test:
    return _requires(False, "an AMD or Apple GPU, which tilewright does not support")(test)


requires_rocm = requires_cdna = requires_gfx950 = requires_metal = _requires_other_vendor
