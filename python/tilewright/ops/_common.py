"""What the differentiable operators share."""

import operator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from tilewright import _core
from tilewright.ops._checks import check_ignore_index, check_labels, check_reduction

# The loss, each row's log-sum-exp and statistics, and the total weight of a reduced loss.
Results = tuple[Tensor, Tensor, Tensor, Tensor]

LOGIT_TYPES = (torch.float32, torch.float16, torch.bfloat16)


class Options(NamedTuple):
    """In the order that `_core.ops` and the registered operators take them."""

    weight: Tensor | None
    ignore_index: int
    reduction: str
    label_smoothing: float
    z_loss: float
    soft_cap: float


def make_options(
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
    z_loss: float,
    soft_cap: float | None,
) -> Options:
    if not isinstance(ignore_index, int) and hasattr(ignore_index, "__index__"):
        ignore_index = operator.index(ignore_index)
    check_ignore_index(ignore_index)
    check_reduction(reduction)
    if soft_cap is not None and not soft_cap > 0:
        raise ValueError(f"soft_cap must be positive or None, not {soft_cap}")
    if weight is not None:
        if weight.requires_grad and torch.is_grad_enabled():
            raise ValueError("the loss has no gradient for its class weights; pass weight.detach()")
        weight = weight.to(torch.float32).contiguous()
    return Options(weight, ignore_index, reduction, float(label_smoothing), float(z_loss), float(soft_cap or 0))


def check_tensors(required: dict[str, Tensor], **optional: Tensor | None) -> None:
    given = {**required, **{name: tensor for name, tensor in optional.items() if tensor is not None}}
    for name, tensor in given.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a PyTorch tensor, not {type(tensor).__name__}")
        if tensor.device != given["input"].device:
            raise ValueError(f"{name} is on {tensor.device}, but input is on {given['input'].device}")
        # A registered operator would drop the tangent without a word.
        if unpack_dual(tensor).tangent is not None:
            raise NotImplementedError(f"{name} has a tangent, but the loss has no forward-mode derivative")


def flat_labels(target: Tensor, shape: tuple[int, ...]) -> Tensor:
    if target.is_floating_point():
        raise TypeError("target must hold class indices; for probabilities, use torch.nn.functional.cross_entropy")
    if target.dtype == torch.bool or target.is_complex():
        raise TypeError(f"target must hold class indices, not {target.dtype}")
    if target.shape != shape:
        raise ValueError(f"target must have the shape {list(shape)}, not {list(target.shape)}")
    # Even a call that changes nothing delays the kernel by microseconds.
    labels = target if target.ndim == 1 else target.reshape(-1)
    return (labels if labels.dtype == torch.int64 else labels.to(torch.int64)).contiguous()


@torch.library.custom_op("tilewright::checked_labels", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def checked_labels(labels: Tensor, classes: int, ignore_index: int) -> Tensor:
    """The loss must use the copy that this returns, or a compiled graph would drop the check."""
    check_labels(labels, classes, ignore_index)
    return labels.clone()


@checked_labels.register_fake
def _(labels: Tensor, classes: int, ignore_index: int) -> Tensor:
    return torch.empty_like(labels)


def as_rows(logits: Tensor) -> Tensor:
    """The logits as [rows, classes], from classes on the last axis. They are copied only if their strides demand it."""
    rows = logits.reshape(1, -1) if logits.ndim == 1 else logits.flatten(0, -2)
    return rows if rows.stride(1) == 1 and rows.stride(0) >= rows.shape[1] else rows.contiguous()


def is_autocast(like: Tensor) -> bool:
    return not like.is_meta and torch.is_autocast_enabled(like.device.type)


def shaped_results(
    loss: Tensor, log_sum_exp: Tensor | None, like: Tensor, shape: torch.Size, out_dtype: torch.dtype | None
) -> Tensor | tuple[Tensor, Tensor]:
    """Gives the loss the type that PyTorch would, and each row's results the targets' shape."""
    if out_dtype is None:
        out_dtype = torch.float32 if is_autocast(like) else like.dtype
    elif not out_dtype.is_floating_point:
        raise TypeError(f"out_dtype must be a floating-point type, not {out_dtype}")
    loss = (loss.reshape(shape) if loss.ndim > 0 else loss).to(out_dtype)
    return loss if log_sum_exp is None else (loss, log_sum_exp.reshape(shape))


def empty_results(like: Tensor, rows: int, reduction: str) -> Results:
    reduced = reduction != "none"
    shapes = (() if reduced else (rows,), (rows,), (rows, _core.ops.STATISTICS_PER_ROW), () if reduced else (0,))
    loss, log_sum_exp, statistics, total_weight = (like.new_empty(shape, dtype=torch.float32) for shape in shapes)
    return loss, log_sum_exp, statistics, total_weight


def upstream(
    loss: Tensor | None, log_sum_exp: Tensor | None, total_weight: Tensor, reduction: str
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Autograd's gradients as the kernels take them. It gives None for a result that nothing used."""
    if loss is None:
        assert log_sum_exp is not None
        loss = torch.zeros_like(log_sum_exp if reduction == "none" else total_weight)
    log_sum_exp = None if log_sum_exp is None else log_sum_exp.contiguous()
    return loss.contiguous(), log_sum_exp, total_weight if reduction == "mean" else None


def keep(ctx: Any, options: Options, *tensors: Tensor | None) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors, options.weight)
    ctx.options = options._replace(weight=None)


def kept(ctx: Any) -> tuple[Options, list[Any]]:
    if torch.is_grad_enabled():
        raise RuntimeError("tilewright's cross entropy has no second derivative, so create_graph must be False")
    *tensors, weight = ctx.saved_tensors
    return ctx.options._replace(weight=weight), tensors
