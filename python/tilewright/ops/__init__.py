"""Cross entropy for large vocabularies. docs/operators.md describes each operator.

`cross_entropy_forward` takes PyTorch or NumPy tensors. The rest need PyTorch, and import it when first used.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tilewright import _core
from tilewright.ops._checks import check_ignore_index, check_labels, check_reduction

if TYPE_CHECKING:
    from tilewright.ops.linear import linear_cross_entropy
    from tilewright.ops.loss import CrossEntropyLoss, cross_entropy
    from tilewright.ops.parallel import vocab_parallel_cross_entropy

__all__ = [
    "CrossEntropyLoss",
    "cross_entropy",
    "cross_entropy_forward",
    "linear_cross_entropy",
    "vocab_parallel_cross_entropy",
]

_MODULES = {
    "CrossEntropyLoss": "loss",
    "cross_entropy": "loss",
    "linear_cross_entropy": "linear",
    "vocab_parallel_cross_entropy": "parallel",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def _forward_as_operator(logits: Any, targets: Any, ignore_index: int, reduction: str, check_targets: bool) -> Any:
    """For PyTorch's tracers, which see only registered operators. Their dispatch takes longer than a small kernel."""
    from tilewright.ops._common import checked_labels
    from tilewright.ops.loss import forward_only

    check_ignore_index(ignore_index)
    check_reduction(reduction)
    if check_targets and logits.ndim == 2:
        targets = checked_labels(targets, logits.shape[1], ignore_index)
    return forward_only(logits.detach(), targets, ignore_index=ignore_index, reduction=reduction)


def cross_entropy_forward(
    logits: Any, targets: Any, *, ignore_index: int = -100, reduction: str = "none", check_targets: bool = False
) -> Any:
    """The float32 loss of `logits` [rows, classes] against int64 `targets` [rows]. It has no gradient.

    The columns of `logits` must be contiguous, and so must `targets`. A target outside the classes makes its row NaN,
    unless `check_targets` is set: that waits for the device, and raises ValueError.
    """
    compiler = sys.modules.get("torch.compiler")
    is_compiling = compiler is not None and compiler.is_dynamo_compiling()
    loss = None if is_compiling else _core.ops.forward_unless_watched(logits, targets, ignore_index, reduction)
    if loss is None:
        torch = sys.modules.get("torch")
        if torch and isinstance(logits, torch.Tensor) and isinstance(targets, torch.Tensor):
            return _forward_as_operator(logits, targets, ignore_index, reduction, check_targets)
        loss = _core.ops.forward_only(logits, targets, ignore_index, reduction)
    if check_targets:
        check_labels(targets, logits.shape[1], ignore_index)
    return loss
