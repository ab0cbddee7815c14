"""A linear layer and its cross entropy together, holding only some rows of the logits at a time.

The gradients need the logits again. When the loss is one number, they are found along with it, for an upstream gradient
of one, and the backward pass only scales them. Otherwise the backward pass makes the logits a second time.
"""

from typing import Any

import torch
from torch import Tensor

from tilewright import _core
from tilewright.ops import _common as common
from tilewright.ops._common import Options
from tilewright.ops._dispatch import operator, register_autograd

# Of the input, the weight and the bias. One that is not wanted is empty.
Gradients = tuple[Tensor, Tensor, Tensor]


def _empty_gradients(input: Tensor, projection: Tensor, wanted: list[bool]) -> Gradients:
    return (
        input.new_empty(input.shape if wanted[0] else 0),
        input.new_empty(projection.shape if wanted[1] else 0),
        input.new_empty(projection.shape[0] if wanted[2] else 0, dtype=torch.float32),
    )


@operator("linear_cross_entropy")
def _forward(
    input: Tensor, projection: Tensor, bias: Tensor | None, targets: Tensor, early: list[bool],
    weight: Tensor | None, ignore_index: int, reduction: str, label_smoothing: float, z_loss: float, soft_cap: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """Gives the loss, the log-sum-exp, the total weight, and the summed loss's gradients that are wanted `early`.

    With any of those the log-sum-exp is empty, since they would leave its gradient out.
    """
    options = Options(weight, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    upstream = (input.new_ones((), dtype=torch.float32), None, None)
    summed = options._replace(reduction="sum")
    statistics, *gradients = _core.ops.linear(input, projection, bias, targets, upstream, early, summed)
    loss, log_sum_exp, _, total_weight = _core.ops.loss_of_shards(statistics[None], targets, len(projection), options)
    log_sum_exp = loss.new_empty(0) if any(early) else log_sum_exp
    return loss, log_sum_exp, total_weight, gradients[0], gradients[1], gradients[2]


@torch.library.register_fake(_forward)
def _(input: Tensor, projection: Tensor, bias: object, targets: object, early: list[bool], *options: Any) -> Any:
    loss, log_sum_exp, _, total_weight = common.empty_results(input, input.shape[0], Options(*options).reduction)
    log_sum_exp = loss.new_empty(0) if any(early) else log_sum_exp
    return loss, log_sum_exp, total_weight, *_empty_gradients(input, projection, early)


@torch.library.custom_op("tilewright::linear_cross_entropy_backward", mutates_args=())
def _backward(
    input: Tensor, projection: Tensor, bias: Tensor | None, targets: Tensor, wanted: list[bool],
    loss_gradient: Tensor, log_sum_exp_gradient: Tensor | None, total_weight: Tensor | None,
    weight: Tensor | None, ignore_index: int, reduction: str, label_smoothing: float, z_loss: float, soft_cap: float,
) -> Gradients:  # fmt: skip
    options = Options(weight, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    upstream = (loss_gradient, log_sum_exp_gradient, total_weight)
    gradients: Gradients = _core.ops.linear(input, projection, bias, targets, upstream, wanted, options)[1:]
    return gradients


@_backward.register_fake
def _(input: Tensor, projection: Tensor, bias: object, targets: object, wanted: list[bool], *rest: object) -> Gradients:
    return _empty_gradients(input, projection, wanted)


@torch.library.custom_op("tilewright::scale", mutates_args=())
def _scale(values: Tensor, factor: Tensor) -> Tensor:
    """PyTorch's own product would first round the factor to the values' type."""
    return _core.ops.scale(values, factor)


@_scale.register_fake
def _(values: Tensor, factor: Tensor) -> Tensor:
    return values.new_empty(values.shape)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    input, projection, bias, targets, early, *options = inputs
    total_weight, *gradients = output[2:]
    # An exported graph holds the `early` of its example inputs, which may have needed fewer gradients than these.
    ctx.is_early = all(found for found, needed in zip(early, ctx.needs_input_grad[:3], strict=True) if needed)
    ctx.mark_non_differentiable(*output[1 if any(early) else 2 :])
    tensors = gradients if ctx.is_early else (input, projection, bias, targets)
    common.keep(ctx, Options(*options), total_weight, *tensors)


def _gradients(ctx: Any, loss: Tensor | None, log_sum_exp: Tensor | None, *_: object) -> tuple[Tensor | None, ...]:
    if loss is None and log_sum_exp is None:
        return (None,) * 11
    options, (total_weight, *tensors) = common.kept(ctx)
    wanted = list(ctx.needs_input_grad[:3])
    if ctx.is_early:
        factor = torch.where(total_weight == 0, 0, loss / total_weight) if options.reduction == "mean" else loss
        found = [_scale(part, factor) if part.ndim == 2 else part * factor for part in tensors]
    else:
        found = _backward(
            *tensors, wanted, *common.upstream(loss, log_sum_exp, total_weight, options.reduction), *options
        )
    return *(part if needed else None for part, needed in zip(found, wanted, strict=True)), *(None,) * 8


register_autograd(_forward, _setup_context, _gradients)


def _at_each_position(
    input: Tensor, projection: Tensor, bias: Tensor | None, labels: Tensor, options: Options
) -> tuple[Tensor, Tensor]:
    """The loss and the log-sum-exp for a projection [classes, ..., features], which is a layer for each position."""
    layers = projection.flatten(1, -2).transpose(0, 1).contiguous()
    biases = [None] * len(layers) if bias is None else bias.flatten(1).T.contiguous().unbind()
    targets = labels.view(len(input), len(layers)).T.contiguous()
    each = options._replace(reduction="none" if options.reduction == "none" else "sum")
    found = [
        _forward(input, *layer, [False] * 3, *each)[:3]
        for layer in zip(layers.unbind(), biases, targets.unbind(), strict=True)
    ]
    loss, log_sum_exp, total_weight = (torch.stack(parts, -1) for parts in zip(*found, strict=True))
    if options.reduction != "none":
        loss = loss.sum() / total_weight.sum() if options.reduction == "mean" else loss.sum()
    return loss, log_sum_exp


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    soft_cap: float | None = None,
    return_log_sum_exp: bool = False,
    out_dtype: torch.dtype | None = None,
    check_targets: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`cross_entropy(linear(input, linear_weight, linear_bias), target, ...)`, in about a gigabyte of memory at most.

    `input` is [..., features], `linear_weight` is [classes, features], and `target` has the input's leading shape.
    Any axes that `linear_weight` has between those two also end the shapes of `target` and `linear_bias`.
    """
    common.check_tensors(
        {"input": input, "linear_weight": linear_weight, "target": target}, linear_bias=linear_bias, weight=weight
    )
    ignore_index = -100 if ignore_index is None else ignore_index
    options = common.make_options(weight, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    if input.ndim == 0 or linear_weight.ndim < 2:
        raise ValueError("input must be [..., features], and linear_weight [classes, ..., features]")
    if linear_bias is not None and linear_bias.shape != linear_weight.shape[:-1]:
        raise ValueError(
            f"linear_bias must have the shape {list(linear_weight.shape[:-1])}, not {list(linear_bias.shape)}"
        )
    labels = common.flat_labels(target, input.shape[:-1] + linear_weight.shape[1:-1])
    if check_targets:
        labels = common.checked_labels(labels, linear_weight.shape[0], options.ignore_index)

    cast = torch.get_autocast_dtype(input.device.type) if common.is_autocast(input) else None
    operands: list[Any] = [
        None if part is None else part.to(cast or part.dtype).contiguous()
        for part in (common.as_rows(input), linear_weight, linear_bias)
    ]
    if linear_weight.ndim > 2:
        loss, log_sum_exp = _at_each_position(operands[0], operands[1], operands[2], labels, options)
    else:
        # Float16 gradients would underflow before the loss's scale is known.
        is_early = reduction != "none" and not return_log_sum_exp and (cast or input.dtype) != torch.float16
        early = [is_early and torch.is_grad_enabled() and part is not None and part.requires_grad for part in operands]
        loss, log_sum_exp, *_ = _forward(*operands, labels, early, *options)
    return common.shaped_results(loss, log_sum_exp if return_log_sum_exp else None, input, target.shape, out_dtype)
