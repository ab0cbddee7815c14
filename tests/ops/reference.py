"""The operators in float64, from PyTorch's own."""

import torch
import torch.nn.functional as F


def random_case(rows, classes, dtype=torch.float32, device="cpu"):
    """Logits, and targets of which every third is ignored."""
    generator = torch.Generator().manual_seed(rows * classes)
    logits = 3 * torch.randn(rows, classes, generator=generator)
    targets = torch.randint(classes, (rows,), generator=generator)
    targets[:1] = classes - 1
    targets[2::3] = -100
    return logits.to(device, dtype), targets.to(device)


def cross_entropy(
    logits, targets, weight=None, reduction="mean", label_smoothing=0.0, z_loss=0.0, soft_cap=None, ignore_index=-100
):
    """The loss and the log-sum-exp."""
    logits, targets = logits.double().cpu(), targets.masked_fill(targets == ignore_index, -100).cpu()
    weight = torch.ones(logits.shape[1], dtype=torch.float64) if weight is None else weight.double().cpu()
    if soft_cap:
        logits = soft_cap * torch.tanh(logits / soft_cap)
    log_sum_exp = logits.logsumexp(1)
    counts = torch.where(targets == -100, 0, weight[targets.clamp(min=0)])
    loss = F.cross_entropy(logits, targets, weight, reduction="none", label_smoothing=label_smoothing)
    loss = loss + z_loss * counts * log_sum_exp**2
    return {"none": loss, "sum": loss.sum(), "mean": loss.sum() / counts.sum()}[reduction], log_sum_exp


def leaves(*tensors):
    return [tensor.detach().clone().requires_grad_() for tensor in tensors]


def exact_leaves(*tensors):
    return leaves(*(tensor.double().cpu() for tensor in tensors))


def backward(*results):
    """With a different upstream gradient for each number."""
    upstream = [torch.linspace(0.75, 1.5, r.numel()).reshape(r.shape).to(r) for r in results]
    torch.autograd.backward(results, upstream)


def assert_close(found, expected, atol=1e-5, rtol=None):
    """By default, to within one rounding to `found`'s type."""
    rtol = rtol or max(0.51 * torch.finfo(found.dtype).eps, 1e-5)
    torch.testing.assert_close(found.detach().double().cpu(), expected.detach(), rtol=rtol, atol=atol, equal_nan=True)
