"""Cross entropy of logits whose classes are spread over processes."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from tilewright import _core
from tilewright.ops import _common as common
from tilewright.ops._common import Options, Results
from tilewright.ops.loss import keep_for_backward, logits_gradient


def _gather(mine: Tensor, group: Any) -> Tensor:
    """Every rank's tensor, stacked in the order of the ranks."""
    gathered = mine.new_empty((dist.get_world_size(group), *mine.shape))
    dist.all_gather(list(gathered), mine, group=group)
    return gathered


class _ShardedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, targets: Tensor, group: Any, shard: tuple[int, int], overwrite: bool, options: Options
    ) -> Results:
        mine = _core.ops.shard_statistics(logits, targets, *shard, options)
        results: Results = _core.ops.loss_of_shards(_gather(mine, group), targets, shard[1], options)
        keep_for_backward(ctx, logits, targets, results, options, overwrite, shard)
        return results

    @staticmethod
    def backward(ctx: Any, loss: Tensor | None, log_sum_exp: Tensor | None, *_: object) -> tuple[Tensor | None, ...]:
        return logits_gradient(ctx, loss, log_sum_exp), *(None,) * 5


def vocab_parallel_cross_entropy(
    input: Tensor,
    target: Tensor,
    group: Any = None,
    *,
    shard_sizes: list[int] | None = None,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    soft_cap: float | None = None,
    return_log_sum_exp: bool = False,
    out_dtype: torch.dtype | None = None,
    overwrite_logits: bool = False,
    check_targets: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`cross_entropy` of the ranks' logits side by side. Each rank gets the whole loss, and its own logits' gradient.

    The ranks exchange five numbers a row, and nothing in the backward pass.

    Args:
        input: [..., this rank's classes].
        target: indices into all the classes, the same on every rank. So is `weight`.
        group: a process group; by default, all the processes.
        shard_sizes: each rank's number of classes. Without it they are exchanged too, which waits for the device.
    """
    common.check_tensors({"input": input, "target": target}, weight=weight)
    options = common.make_options(weight, ignore_index, reduction, label_smoothing, z_loss, soft_cap)
    if input.ndim == 0:
        raise ValueError("input must have an axis of classes")
    labels = common.flat_labels(target, input.shape[:-1])
    rank, columns = dist.get_rank(group), input.shape[-1]
    sizes = _gather(labels.new_full((), columns), group).tolist() if shard_sizes is None else shard_sizes
    if len(sizes) != dist.get_world_size(group) or sizes[rank] != columns:
        raise ValueError(f"shard_sizes must have an entry for each rank, and {columns} for rank {rank}, not {sizes}")
    if min(sizes) < 1:
        raise ValueError(f"each rank needs at least one class, but they have {sizes}")
    if check_targets:
        labels = common.checked_labels(labels, sum(sizes), options.ignore_index)
    shard = (sum(sizes[:rank]), sum(sizes))
    loss, log_sum_exp, _, _ = _ShardedLoss.apply(common.as_rows(input), labels, group, shard, overwrite_logits, options)
    return common.shaped_results(loss, log_sum_exp if return_log_sum_exp else None, input, target.shape, out_dtype)
