from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from tilewright import ops

from .reference import assert_close, backward, cross_entropy, exact_leaves, leaves, random_case

EVERYTHING = {"weighted": True, "label_smoothing": 0.2, "z_loss": 0.01, "soft_cap": 5.0}


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((7, 40), torch.float32, {}),
        ((7, 40), torch.bfloat16, {"reduction": "none", **EVERYTHING}),
        ((7, 40), torch.float16, {"reduction": "sum", "ignore_index": 39}),
        ((4, 4104), torch.float32, {"weighted": True, "label_smoothing": 0.1, "z_loss": 0.001}),
        ((2, 36868), torch.float32, EVERYTHING),
    ],
)
def test_loss_and_gradient(shape, dtype, options, device):
    logits, targets = random_case(*shape, dtype, device)
    options = dict(options)
    targets[targets < 0] = options.get("ignore_index", -100)
    weight = torch.linspace(0, 2, shape[1], device=device) if options.pop("weighted", False) else None
    (ours,), (exact,) = leaves(logits), exact_leaves(logits)
    found = ops.cross_entropy(ours, targets, weight, return_log_sum_exp=True, out_dtype=torch.float32, **options)
    expected = cross_entropy(exact, targets, weight, **options)
    used = 1 if weight is None else 2
    backward(*found[:used])
    backward(*expected[:used])
    assert_close(found[0], expected[0])
    assert_close(found[1], expected[1])
    assert_close(ours.grad, exact.grad, atol=2e-7)


def test_smoothing_near_1e8(device):
    logits, targets = random_case(4, 40, device=device)
    logits = logits * 8 + 1e8
    (ours,), (exact,) = leaves(logits), exact_leaves(logits)
    found, expected = (
        ops.cross_entropy(ours, targets, label_smoothing=0.5),
        cross_entropy(exact, targets, label_smoothing=0.5)[0],
    )
    torch.autograd.backward([found, expected])
    assert_close(found, expected)
    assert_close(ours.grad, exact.grad, atol=2e-7)


def test_a_confident_row_keeps_its_small_gradient(device):
    logits = torch.zeros(1, 40, dtype=torch.bfloat16, device=device)
    logits[0, 3] = 11  # its probability would round to one
    targets = torch.tensor([3], device=device)
    (ours,), (exact,) = leaves(logits), exact_leaves(logits)
    ops.cross_entropy(ours, targets).backward()
    cross_entropy(exact, targets)[0].backward()
    assert_close(ours.grad, exact.grad, atol=2e-7)


def test_gradients_of_ignored_masked_and_stray_rows(device):
    logits, targets = random_case(3, 40, device=device)
    logits[0, :38] = -torch.inf
    logits[2] = torch.nan
    targets[1] = 40
    ops.cross_entropy(logits.requires_grad_(), targets).backward()
    assert not logits.grad[0, :38].any()
    assert logits.grad[0].isfinite().all()
    assert logits.grad[1].isnan().all()
    assert not logits.grad[2].any()

    logits.grad = None
    loss = ops.cross_entropy(logits, targets.fill_(-100))
    loss.backward()
    assert loss.isnan()
    assert not logits.grad.any()


@pytest.mark.parametrize("shape", [(40,), (6, 40), (2, 40, 3), (2, 40, 3, 2), (0, 40)])
def test_any_dimensions_and_strides(shape):
    transposed = torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))
    target_shape = () if len(shape) == 1 else shape[:1] + shape[2:]
    targets = torch.randint(40, (*target_shape, 2))[..., 0]
    (ours,), (exact,) = leaves(transposed), exact_leaves(transposed)
    found, expected = (
        ops.cross_entropy(ours, targets, reduction="none"),
        F.cross_entropy(exact, targets, reduction="none"),
    )
    (found.sum() + expected.sum()).backward()  # an upstream gradient of stride zero
    assert_close(found, expected)
    assert_close(ours.grad, exact.grad)


@pytest.mark.parametrize(("rows", "stride"), [(3, 2**30 + 8), (2, 2**31 + 8)])
def test_rows_more_than_2_to_the_31_elements_apart(rows, stride, device):
    """As in `logits[:, -1]` of long sequences. The host gives no memory to the gaps, which nothing touches."""
    values, targets = random_case(rows, 40, torch.bfloat16, device)
    logits = values.new_empty_strided(values.shape, (stride, 1)).copy_(values)
    (exact,) = exact_leaves(values)
    found = ops.cross_entropy(
        logits.requires_grad_(), targets.clamp_(0), out_dtype=torch.float32, overwrite_logits=True
    )
    expected = cross_entropy(exact, targets)[0]
    expected.backward()
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, logits)[0], exact.grad, atol=2e-7)


def test_overwriting_is_asked_for_and_told_to_autograd():
    logits, targets = random_case(7, 40)
    (leaf,), (exact,) = leaves(logits), exact_leaves(logits)
    cross_entropy(exact, targets)[0].backward()
    made = leaf * 1
    ops.cross_entropy(made, targets).backward(retain_graph=True)
    assert torch.equal(made, logits)

    other = made.square().sum()
    ops.cross_entropy(made, targets, overwrite_logits=True).backward()
    assert_close(made, exact.grad)
    assert_close(leaf.grad, 2 * exact.grad)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        other.backward()

    loss = ops.cross_entropy(leaf * 1, targets, overwrite_logits=True)
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def with_hooks(function, logits):
    with torch.autograd.graph.save_on_cpu():
        return function(logits)


def compiled_backward(loss):
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: loss.backward(), backend="eager")()


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
@pytest.mark.parametrize(
    ("call", "differentiate"),
    [
        (partial(checkpoint, use_reentrant=False), torch.Tensor.backward),
        (with_hooks, torch.Tensor.backward),
        (lambda function, logits: function(logits), compiled_backward),
    ],
)
def test_logits_stay_where_autograd_would_not_notice_their_loss(call, differentiate):
    logits, targets = random_case(7, 40)

    def loss(leaf):
        made = leaf * 1
        return made.logsumexp(1).square().mean() + ops.cross_entropy(made, targets, overwrite_logits=True)

    (ours,), (exact,) = leaves(logits), exact_leaves(logits)
    differentiate(call(loss, ours))
    (exact.logsumexp(1).square().mean() + cross_entropy(exact, targets)[0]).backward()
    assert_close(ours.grad, exact.grad)


def test_float16_gradients_survive_under_a_scaler():
    logits, targets = random_case(700, 40, torch.float16)
    (ours,), (exact,) = leaves(logits.float()), exact_leaves(logits)
    scaler = torch.amp.GradScaler("cpu")
    with torch.autocast("cpu", torch.float16):
        scaler.scale(ops.cross_entropy(ours.half(), targets)).backward()
    scaler.unscale_(torch.optim.SGD([ours]))
    cross_entropy(exact, targets)[0].backward()
    assert_close(ours.grad, exact.grad, rtol=2**-10, atol=2**-24 / scaler.get_scale())


def test_the_module_passes_its_options_on():
    logits, targets = random_case(7, 40)
    options = {"weight": torch.linspace(0, 2, 40), "ignore_index": 39, "reduction": "none"}
    options |= {"label_smoothing": 0.2, "z_loss": 0.01, "soft_cap": 5.0}
    module = ops.CrossEntropyLoss(**options, return_log_sum_exp=True, overwrite_logits=True, check_targets=True)
    with pytest.raises(ValueError, match="the target -100"):
        module(logits, targets)
    (ours,), (exact,) = leaves(logits), exact_leaves(logits)
    found, expected = module(ours, targets.clamp_(0)), cross_entropy(exact, targets, **options)
    backward(*found)
    backward(*expected)
    assert_close(found[0], expected[0])
    assert_close(ours, exact.grad)


def test_module_and_result_types():
    logits, targets = random_case(7, 40, torch.bfloat16)
    assert ops.CrossEntropyLoss()(logits, targets).dtype == torch.bfloat16
    with torch.autocast("cpu"):
        loss = ops.cross_entropy(logits, targets)
    assert loss.dtype == torch.float32
    assert loss == ops.CrossEntropyLoss(out_dtype=torch.float32)(logits, targets)


@pytest.mark.filterwarnings("ignore:size_average and reduce")
def test_unusual_arguments_that_pytorch_takes():
    logits, targets = random_case(7, 40)
    for rows, *rest in [
        (logits, targets, None, None, -100, False),
        (logits, targets, None, None, -100, 0),
        (logits, targets, None, 0),
        (logits, targets.abs().byte(), None, None, np.int64(100)),
        (logits[0], targets[:1], None, None, -100, None, "none"),
    ]:
        assert_close(ops.cross_entropy(rows, *rest), F.cross_entropy(rows.double(), *rest))


def test_bad_arguments():
    logits, targets = random_case(7, 40)
    with pytest.raises(TypeError, match="class indices"):
        ops.cross_entropy(logits, logits.softmax(1))
    with pytest.raises(TypeError, match="class indices"):
        ops.cross_entropy(logits, targets > 0)
    with pytest.raises(ValueError, match="target is on meta"):
        ops.cross_entropy(logits, targets.to("meta"))
    with pytest.raises(ValueError, match="shape"):
        ops.cross_entropy(logits, targets[:3])
    with pytest.raises(ValueError, match="label_smoothing"):
        ops.cross_entropy(logits, targets, label_smoothing=1.5)
    with pytest.raises(ValueError, match="soft_cap"):
        ops.cross_entropy(logits, targets, soft_cap=0)
    with pytest.raises(ValueError, match="class_weights"):
        ops.cross_entropy(logits, targets, torch.ones(39))
    with pytest.raises(ValueError, match="the target -100"):
        ops.cross_entropy(logits, targets, ignore_index=0, check_targets=True)
