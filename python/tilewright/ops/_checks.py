"""Checks that C++ cannot make: of values that are still on the device, and of options while PyTorch traces a call."""

from typing import Any


def check_ignore_index(ignore_index: object) -> None:
    if not isinstance(ignore_index, int) or isinstance(ignore_index, bool):
        raise TypeError(f"ignore_index must be a Python int, not {type(ignore_index).__name__}")
    if not -(2**63) <= ignore_index < 2**63:
        raise ValueError("ignore_index must fit int64")


def check_reduction(reduction: object) -> None:
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"reduction must be 'none', 'sum' or 'mean', not {reduction!r}")


def check_labels(targets: Any, classes: int, ignore_index: int) -> None:
    stray = targets[(targets != ignore_index) & ((targets < 0) | (targets >= classes))]
    if len(stray) > 0:
        raise ValueError(f"the target {int(stray[0])} is neither one of the {classes} classes nor ignore_index")
