"""Cross entropy of logits, as PyTorch operators."""

from typing import Any

import torch
from torch import Tensor

from tilewright import _core
from tilewright.ops import _common as common
from tilewright.ops._checks import check_reduction
from tilewright.ops._common import Options, Results
from tilewright.ops._dispatch import can_bypass, operator, register_autograd


def _check_metadata(logits: Tensor, targets: Tensor) -> None:
    """While tracing there is no memory for the operator itself to look at."""
    if logits.ndim != 2 or targets.ndim != 1 or logits.shape[0] != targets.shape[0]:
        raise ValueError("logits must be [rows, classes], and targets [rows]")
    if logits.dtype not in common.LOGIT_TYPES or targets.dtype != torch.int64:
        raise TypeError("expected float32, float16 or bfloat16 logits, and int64 targets")
    if logits.device != targets.device:
        raise ValueError(f"the logits are on {logits.device}, but the targets are on {targets.device}")


@torch.library.custom_op("tilewright::cross_entropy_forward", mutates_args=())
def forward_only(logits: Tensor, targets: Tensor, *, ignore_index: int = -100, reduction: str = "none") -> Tensor:
    return _core.ops.forward_only(logits, targets, ignore_index, reduction)


@forward_only.register_fake
def _(logits: Tensor, targets: Tensor, *, ignore_index: int = -100, reduction: str = "none") -> Tensor:
    _check_metadata(logits, targets)
    check_reduction(reduction)
    return common.empty_results(logits, logits.shape[0], reduction)[0]


@operator("cross_entropy")
def _forward(
    logits: Tensor, targets: Tensor, overwrite: bool,
    weight: Tensor | None, ignore_index: int, reduction: str, label_smoothing: float, z_loss: float, soft_cap: float,
) -> Results:  # fmt: skip
    options = Options(weight, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    results: Results = _core.ops.loss(logits, targets, options)
    return results


@torch.library.register_fake(_forward)
def _(logits: Tensor, targets: Tensor, overwrite: bool, *options: Any) -> Results:
    _check_metadata(logits, targets)
    return common.empty_results(logits, logits.shape[0], Options(*options).reduction)


@operator("cross_entropy_backward", mutates=("gradient",))
def _backward(
    gradient: Tensor, logits: Tensor | None, targets: Tensor, statistics: Tensor, first_class: int, classes: int,
    loss_gradient: Tensor, log_sum_exp_gradient: Tensor | None, total_weight: Tensor | None,
    weight: Tensor | None, ignore_index: int, reduction: str, label_smoothing: float, z_loss: float, soft_cap: float,
) -> None:  # fmt: skip
    """Without `logits`, `gradient` holds them at first."""
    options = Options(weight, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    upstream = (loss_gradient, log_sum_exp_gradient, total_weight)
    source = gradient if logits is None else logits
    _core.ops.backward(source, targets, statistics, upstream, gradient, first_class, classes, options)


torch.library.register_fake(_backward, lambda *_: None)


def _would_autograd_notice_a_change(logits: Tensor) -> bool:
    """It misses one to tensors that are saved through hooks, as in checkpointing, or inside a compiled function."""
    maker = (logits if logits._base is None else logits._base).grad_fn
    is_compiled = maker is not None and maker.name() == "CompiledFunctionBackward"
    return not is_compiled and torch._C._autograd._top_saved_tensors_default_hooks(True) is None


def keep_for_backward(
    ctx: Any,
    logits: Tensor,
    targets: Tensor,
    results: Results,
    options: Options,
    overwrite: bool,
    shard: tuple[int, int],
) -> None:
    """`shard` is the first class of these logits, and the number of classes in all."""
    ctx.mark_non_differentiable(*results[2:])
    common.keep(ctx, options, logits, targets, *results[2:])
    ctx.shard = shard
    ctx.overwrite = overwrite and _would_autograd_notice_a_change(logits)


def logits_gradient(ctx: Any, loss_gradient: Tensor | None, log_sum_exp_gradient: Tensor | None) -> Tensor | None:
    if loss_gradient is None and log_sum_exp_gradient is None:
        return None
    options, (logits, targets, statistics, total_weight) = common.kept(ctx)
    upstream = common.upstream(loss_gradient, log_sum_exp_gradient, total_weight, options.reduction)
    # Compiled autograd would miss the change, as it checks all saved tensors before it starts.
    overwrite = ctx.overwrite and not torch._dynamo.compiled_autograd.in_compiled_autograd_region
    # A detached tensor shares its version counter, so whoever else saved the logits learns that they are gone.
    gradient = logits.detach() if overwrite else logits.new_empty(logits.shape)
    _backward(gradient, None if overwrite else logits, targets, statistics, *ctx.shard, *upstream, *options)
    return gradient


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Results) -> None:
    logits, targets, overwrite, *options = inputs
    keep_for_backward(ctx, logits, targets, output, Options(*options), overwrite, (0, logits.shape[1]))


def _gradients(ctx: Any, loss: Tensor | None, log_sum_exp: Tensor | None, *_: object) -> tuple[Tensor | None, ...]:
    return logits_gradient(ctx, loss, log_sum_exp), *(None,) * 8


_record = register_autograd(_forward, _setup_context, _gradients)


def _loss(logits: Tensor, targets: Tensor, overwrite: bool, options: Options) -> Results:
    arguments = (logits, targets, overwrite, *options)
    is_direct = can_bypass(logits, targets, options.weight)
    results: Results = (
        _record(_core.ops.loss(logits, targets, options), *arguments) if is_direct else _forward(*arguments)
    )
    return results


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    *,
    z_loss: float = 0.0,
    soft_cap: float | None = None,
    return_log_sum_exp: bool = False,
    out_dtype: torch.dtype | None = None,
    overwrite_logits: bool = False,
    check_targets: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`torch.nn.functional.cross_entropy` for class indices, in one pass and with no copy of the logits.

    Args:
        z_loss: adds this times the square of each row's log-sum-exp to its loss.
        soft_cap: first replaces each logit by `soft_cap * tanh(logit / soft_cap)`.
        return_log_sum_exp: also returns each row's, in float32. It is differentiable too.
        out_dtype: the loss's type. By default it is the input's, or float32 under autocast.
        overwrite_logits: lets the backward pass put the gradient where the logits were.
        check_targets: waits for the device, and raises ValueError for a target outside the classes. Otherwise that
            row's loss and gradient are NaN.
    """
    common.check_tensors({"input": input, "target": target}, weight=weight)
    if size_average is not None or reduce is not None:
        reduces, averages = (flag is None or flag for flag in (reduce, size_average))
        reduction = "none" if not reduces else "mean" if averages else "sum"
    options = common.make_options(weight, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    if input.ndim == 0:
        raise ValueError("input must have an axis of classes")
    if input.ndim == 1 and target.shape == (1,):
        target = target[0]
    logits = input.movedim(1, -1) if input.ndim > 2 else input
    labels = common.flat_labels(target, logits.shape[:-1])
    if check_targets:
        labels = common.checked_labels(labels, logits.shape[-1], options.ignore_index)
    # A compiled graph plans its own memory, and may not change its inputs during the backward pass.
    overwrite = overwrite_logits and not torch.compiler.is_compiling()
    loss, log_sum_exp, _, _ = _loss(common.as_rows(logits), labels, overwrite, options)
    return common.shaped_results(loss, log_sum_exp if return_log_sum_exp else None, input, target.shape, out_dtype)


class CrossEntropyLoss(torch.nn.CrossEntropyLoss):
    """`torch.nn.CrossEntropyLoss`, with the keyword-only options of `cross_entropy`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        *,
        z_loss: float = 0.0,
        soft_cap: float | None = None,
        return_log_sum_exp: bool = False,
        out_dtype: torch.dtype | None = None,
        overwrite_logits: bool = False,
        check_targets: bool = False,
    ) -> None:
        super().__init__(weight, size_average, ignore_index, reduce, reduction, label_smoothing)
        self.z_loss = z_loss
        self.soft_cap = soft_cap
        self.return_log_sum_exp = return_log_sum_exp
        self.out_dtype = out_dtype
        self.overwrite_logits = overwrite_logits
        self.check_targets = check_targets

    def forward(self, input: Tensor, target: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
            z_loss=self.z_loss,
            soft_cap=self.soft_cap,
            return_log_sum_exp=self.return_log_sum_exp,
            out_dtype=self.out_dtype,
            overwrite_logits=self.overwrite_logits,
            check_targets=self.check_targets,
        )
