"""The operators under PyTorch's tracing, and what only a GPU can show."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tilewright import ops

from .reference import assert_close, cross_entropy, leaves, random_case
from .test_linear import random_layer

OPTIONS = (None, -100, "mean", 0.0, 0.0, 0.0)


def test_opcheck():
    assert ops.cross_entropy and ops.linear_cross_entropy  # importing them registers the operators
    logits, targets = random_case(70, 40)
    layer = leaves(*random_layer(70, 24, 100, torch.bfloat16))
    registered = torch.ops.tilewright
    torch.library.opcheck(registered.cross_entropy_forward, (logits, targets))
    torch.library.opcheck(registered.cross_entropy, (*leaves(logits), targets, False, *OPTIONS))
    for early in (False, True):
        torch.library.opcheck(registered.linear_cross_entropy, (*layer, targets, [early] * 3, *OPTIONS))


def test_operators_called_directly_hide_nothing_from_autograd():
    assert ops.cross_entropy and ops.linear_cross_entropy
    logits, targets = random_case(70, 40)
    registered, one = torch.ops.tilewright, torch.ones(())
    _, _, statistics, total_weight = registered.cross_entropy(logits, targets, False, *OPTIONS)
    other = logits.requires_grad_().square().sum()
    registered.cross_entropy_backward(
        logits.detach(), None, targets, statistics, 0, 40, one, None, total_weight, *OPTIONS
    )
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        other.backward()

    with pytest.raises(RuntimeError, match="no autograd formula"):
        registered.scale(logits, one).sum().backward()

    layer = leaves(*random_layer(70, 24, 100, torch.bfloat16))
    assert registered.linear_cross_entropy(*layer, targets, [True] * 3, *OPTIONS)[1].numel() == 0


def test_an_undefined_upstream_gradient_counts_as_zero():
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, loss: loss.clone())
        backward = staticmethod(lambda ctx, gradient: None)

    logits, targets = random_case(70, 40)
    tensors = leaves(logits, *random_layer(70, 24, 100, torch.bfloat16))
    Stop.apply(step(tensors[0], targets, *tensors[1:])[0]).backward()
    assert not any(tensor.grad is not None and tensor.grad.any() for tensor in tensors)


def step(logits, targets, hidden, projection, bias):
    loss = ops.cross_entropy(logits * 1, targets, overwrite_logits=True)
    # In float32, since Inductor would fuse a rounding to bfloat16 away.
    loss = loss + ops.linear_cross_entropy(hidden, projection, targets, linear_bias=bias, out_dtype=torch.float32)
    return loss, ops.cross_entropy_forward(logits, targets)


def results(function, logits, targets, *layer):
    logits, *layer = leaves(logits, *layer)
    loss, rows = function(logits, targets, *layer)
    assert not rows.requires_grad
    return loss.detach(), rows, *torch.autograd.grad(loss, [logits, *layer])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_compiles_as_one_graph(device):
    arguments = (*random_case(70, 40, device=device), *random_layer(70, 24, 100, torch.bfloat16, device))
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor")
    torch.testing.assert_close(results(compiled, *arguments), results(step, *arguments), rtol=1e-6, atol=0)


def test_one_compiled_graph_serves_any_rows():
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, stance in [(70, "default"), (9, "fail_on_recompile")]:
        arguments = (*random_case(rows, 40), *random_layer(rows, 24, 100, torch.bfloat16))
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(results(compiled, *arguments), results(step, *arguments), rtol=1e-6, atol=0)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.* is deprecated", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("operator", ["cross_entropy_forward", "cross_entropy"])
def test_other_tracers_see_the_operator(operator):
    def forward(logits, targets):
        return getattr(ops, operator)(logits, targets, reduction="none")

    logits, targets = random_case(7, 40)
    expected = cross_entropy(2 * logits, targets, reduction="none")[0]
    assert_close(make_fx(forward)(logits, targets)(2 * logits, targets), expected)
    assert_close(make_fx(forward, pre_dispatch=True)(logits, targets)(2 * logits, targets), expected)
    assert_close(torch.jit.trace(forward, (logits, targets))(2 * logits, targets), expected)
    assert_close(torch.vmap(forward)(2 * logits[None], targets[None])[0], expected)


@pytest.mark.parametrize("operator", ["cross_entropy_forward", "cross_entropy"])
def test_a_compiled_graph_checks_targets(operator):
    def loss(logits, targets):
        return getattr(ops, operator)(logits, targets, reduction="none", check_targets=True)

    logits, targets = random_case(7, 40)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(logits, targets), loss(logits, targets))
    with pytest.raises(ValueError, match="the target 40 is neither"):
        compiled(logits, torch.full_like(targets, 40))


def test_a_loss_that_dynamo_skips_keeps_its_gradient():
    hidden, projection, bias = random_layer(7, 24, 40, torch.float32)
    logits, targets = random_case(7, 40)
    for loss, first, rest in [(ops.cross_entropy, logits, ()), (ops.linear_cross_entropy, hidden, (projection,))]:
        skipped = torch.compiler.disable(loss, recursive=False)
        compiled = torch.compile(lambda *given, loss=skipped: 2 * loss(*given), backend="aot_eager")
        (leaf,) = leaves(first)
        expected = torch.autograd.grad(2 * loss(leaf, *rest, targets), leaf)
        torch.testing.assert_close(torch.autograd.grad(compiled(leaf, *rest, targets), leaf), expected)


def test_logits_that_a_compiled_function_made_are_not_overwritten():
    def model(hidden, projection):
        return (hidden @ projection).tanh().flatten(0, 1)

    hidden, projection, targets = torch.randn(2, 3, 16), torch.randn(16, 40, requires_grad=True), torch.arange(6)
    expected = torch.autograd.grad(torch.nn.functional.cross_entropy(model(hidden, projection), targets), projection)
    logits = torch.compile(model, backend="aot_eager")(hidden, projection)
    found = torch.autograd.grad(ops.cross_entropy(logits[:], targets, overwrite_logits=True), projection)
    torch.testing.assert_close(found, expected)


def test_only_plain_eager_calls_pass_the_dispatcher_by(monkeypatch):
    logits, targets = random_case(7, 40)
    expected = cross_entropy(logits.requires_grad_(), targets)[0]
    with torch.inference_mode(), torch.enable_grad():
        assert_close(ops.cross_entropy(logits, targets), expected)
    with torch.profiler.profile() as profile:
        ops.cross_entropy(logits, targets)
    assert "tilewright::cross_entropy" in [event.name for event in profile.events()]

    monkeypatch.setattr("tilewright.ops.loss._forward", None)
    assert_close(ops.cross_entropy(logits, targets), expected)


def test_lazily_negated_tensors_keep_their_sign():
    logits, targets = random_case(7, 40)
    weight = torch.rand(40)
    expected = cross_entropy(logits, targets, weight, reduction="sum")[0]
    assert_close(ops.cross_entropy(torch._neg_view(-logits), targets, weight, reduction="sum"), expected)
    assert_close(ops.cross_entropy(logits, targets, torch._neg_view(-weight), reduction="sum"), expected)


def test_meta_tensors():
    loss, rows = step(*random_case(70, 40, device="meta"), *random_layer(70, 24, 100, torch.bfloat16, "meta"))
    assert (loss.is_meta, loss.shape, rows.is_meta, rows.shape) == (True, (), True, (70,))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.* is deprecated")
@pytest.mark.parametrize("linear", [False, True])
def test_derivatives_that_are_missing_are_refused(linear):
    hidden, projection, _ = random_layer(70, 24, 100, torch.bfloat16)
    targets = random_case(70, 24)[1]

    def loss(input):
        return ops.linear_cross_entropy(input, projection, targets) if linear else ops.cross_entropy(input, targets)

    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(loss, (hidden,), (hidden,))
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(loss(hidden.requires_grad_()), hidden, create_graph=True)


@pytest.mark.gpu
def test_replays_in_a_graph_and_never_waits():
    arguments = (*random_case(9, 5000, device="cuda"), *random_layer(9, 24, 5000, torch.bfloat16, "cuda"))
    results(step, *arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # which fails at any wait for the device
        captured = results(step, *arguments)
    for _ in range(3):  # a later replay finds the scratch of the one before
        arguments[0].mul_(2)
        arguments[2].neg_()
        graph.replay()
        torch.testing.assert_close(captured, results(step, *arguments), rtol=0, atol=0)


@pytest.mark.gpu
def test_more_than_2_to_the_31_logits():
    rows, classes = 16700, 129280
    logits = torch.zeros(rows, classes, dtype=torch.bfloat16, device="cuda")
    last, targets = random_case(2, classes, torch.bfloat16, "cuda")
    logits[-2:] = last
    loss = ops.cross_entropy(
        logits.requires_grad_(), targets.repeat(rows // 2), reduction="none", out_dtype=torch.float32
    )
    loss.sum().backward()
    exact = last.double().cpu().requires_grad_()
    expected = cross_entropy(exact, targets, reduction="none")[0]
    expected.sum().backward()
    assert_close(loss[-2:], expected)
    assert_close(logits.grad[-2:], exact.grad, atol=2e-7)
