import pytest
import torch
import torch.nn.functional as F

from tilewright import ops

from .reference import assert_close, backward, cross_entropy, exact_leaves, leaves, random_case


def random_layer(rows, features, classes, dtype, device="cpu"):
    """Small multiples of 1/4, so that the logits are exact in every type."""
    generator = torch.Generator().manual_seed(0)
    shapes = (rows, features), (classes, features), (classes,)
    return [(torch.randint(-2, 3, shape, generator=generator) / 4).to(device, dtype) for shape in shapes]


def compare(layer, targets, return_log_sum_exp=False, **options):
    ours, exact = leaves(*layer), exact_leaves(*layer)
    results = {"out_dtype": torch.float32, "return_log_sum_exp": return_log_sum_exp}
    found = ops.linear_cross_entropy(*ours[:2], targets, linear_bias=ours[2], **results, **options)
    expected = cross_entropy(F.linear(*exact), targets, **options)
    if not return_log_sum_exp:
        found, expected = [found], expected[:1]
    backward(*found)
    backward(*expected)
    for mine, theirs in zip(found, expected, strict=True):
        assert_close(mine, theirs)
    for mine, theirs in zip(ours, exact):
        # Each logit's gradient is rounded to the layer's type, or to TF32, before it is multiplied out.
        eps = max(torch.finfo(mine.dtype).eps, 2**-10)
        assert_close(mine.grad, theirs.grad, rtol=eps, atol=eps * theirs.grad.abs().max())


@pytest.mark.parametrize(
    ("dtype", "options"), [(torch.bfloat16, {}), (torch.float32, {"reduction": "none", "label_smoothing": 0.1})]
)
def test_loss_and_gradients(dtype, options, device):
    compare(random_layer(70, 24, 100, dtype, device), random_case(70, 100, device=device)[1], **options)


@pytest.mark.parametrize(("reduction", "return_log_sum_exp"), [("sum", False), ("mean", True)])
def test_every_option(reduction, return_log_sum_exp, device):
    targets, weight = random_case(70, 100, device=device)[1].clamp(0), torch.linspace(0, 2, 100, device=device)
    options = {"weight": weight, "ignore_index": 99, "label_smoothing": 0.2, "z_loss": 0.01, "soft_cap": 5.0}
    layer = random_layer(70, 24, 100, torch.bfloat16, device)
    compare(layer, targets, return_log_sum_exp, reduction=reduction, **options)


def test_a_target_outside_the_classes():
    hidden, projection, bias = leaves(*random_layer(70, 24, 100, torch.bfloat16))
    targets = random_case(70, 100)[1]
    targets[4] = 100
    loss = ops.linear_cross_entropy(hidden, projection, targets, linear_bias=bias)
    loss.backward()
    assert loss.isnan()
    assert torch.equal(hidden.grad.isnan().any(1), targets == 100)
    with pytest.raises(ValueError, match="the target 100"):
        ops.linear_cross_entropy(hidden, projection, targets, check_targets=True)


def test_an_exported_loss_gives_gradients_that_its_example_did_not_need():
    class Head(torch.nn.Linear):
        def forward(self, hidden, targets):
            return ops.linear_cross_entropy(hidden, self.weight, targets, linear_bias=self.bias)

    layer, targets = random_layer(70, 24, 100, torch.float32), random_case(70, 100)[1]
    head = Head(24, 100)
    head.load_state_dict({"weight": layer[1], "bias": layer[2]})
    exported = torch.export.export(head, (layer[0], targets)).module()
    (hidden,), exact = leaves(layer[0]), exact_leaves(*layer)
    exported(hidden, targets).backward()
    cross_entropy(F.linear(*exact), targets)[0].backward()
    for mine, theirs in zip((hidden, exported.weight, exported.bias), exact):
        assert_close(mine.grad, theirs.grad)


def test_rows_that_do_not_fit_at_once():
    compare(random_layer(270, 8, 65536, torch.float32), random_case(270, 65536)[1])


@pytest.mark.parametrize("rows", [0, 5])
def test_nothing_counted_gives_zero_gradients(rows, device):
    layer = leaves(*random_layer(rows, 24, 100, torch.bfloat16, device))
    loss = ops.linear_cross_entropy(*layer[:2], torch.full((rows,), -100, device=device), linear_bias=layer[2])
    loss.backward()
    assert loss.isnan()
    assert not any(part.grad.any() for part in layer)


@pytest.mark.parametrize(("reduction", "counted"), [("none", 70), ("mean", 70), ("mean", 0)])
def test_a_layer_for_each_position(reduction, counted):
    hidden, projection, bias = random_layer(70, 24, 600, torch.float32)
    layer = hidden, projection.view(100, 2, 3, 24), bias.view(100, 2, 3)
    targets = random_case(420, 100)[1].view(70, 2, 3)
    targets[counted:] = -100
    ours, exact = leaves(*layer), exact_leaves(*layer)
    options = {"reduction": reduction, "label_smoothing": 0.1}
    found = ops.linear_cross_entropy(*ours[:2], targets, linear_bias=ours[2], **options)
    expected = F.cross_entropy(torch.einsum("nf,cdef->ncde", *exact[:2]) + exact[2], targets, **options)
    backward(found)
    backward(expected)
    assert_close(found, expected)
    for mine, theirs in zip(ours, exact):
        assert_close(mine.grad, theirs.grad)


def test_autocast_and_leading_dimensions():
    hidden, projection, bias = leaves(*random_layer(70, 24, 100, torch.float32))
    targets = random_case(70, 100)[1]
    with torch.autocast("cpu"):
        loss = ops.linear_cross_entropy(hidden.view(7, 10, 24), projection, targets.view(7, 10), linear_bias=bias)
    loss.backward()
    assert (loss.dtype, projection.grad.dtype) == (torch.float32, torch.float32)
    assert_close(loss, cross_entropy(F.linear(hidden, projection, bias), targets)[0])


def test_float16_gradients_survive_under_a_scaler():
    hidden, projection, _ = random_layer(70, 24, 100, torch.float32)
    hidden *= 2**-20  # which makes the projection's gradient too small for float16, until it is scaled
    targets = random_case(70, 100)[1]
    (ours,), (exact,) = leaves(projection), exact_leaves(projection)
    scaler = torch.amp.GradScaler("cpu")
    with torch.autocast("cpu", torch.float16):
        scaler.scale(ops.linear_cross_entropy(hidden, ours, targets)).backward()
    scaler.unscale_(torch.optim.SGD([ours]))
    cross_entropy(F.linear(hidden.double(), exact), targets)[0].backward()
    assert_close(ours.grad, exact.grad, rtol=1e-3, atol=1e-3 * exact.grad.abs().max())


def test_bad_arguments():
    hidden, projection, _ = random_layer(70, 24, 100, torch.bfloat16)
    targets = torch.zeros(70, dtype=torch.int64)
    with pytest.raises(ValueError, match=r"the weight must have the shape \[100, 24\]"):
        ops.linear_cross_entropy(hidden, projection[:, :8], targets)
    with pytest.raises(TypeError, match="weight"):
        ops.linear_cross_entropy(hidden, projection.float(), targets, linear_bias=projection[:, 0])
    with pytest.raises(ValueError, match="linear_weight"):
        ops.linear_cross_entropy(hidden, projection[0], targets)
    with pytest.raises(ValueError, match="linear_bias must have the shape"):
        ops.linear_cross_entropy(hidden, projection, targets, linear_bias=projection[0])
