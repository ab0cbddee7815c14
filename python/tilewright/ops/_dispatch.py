"""Registers operators straight with PyTorch's dispatcher.

`torch.library.custom_op` does the same, but it walks the schema at every call, which for operators with this many
arguments takes longer than a small batch's kernels.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from tilewright import _core

_LIBRARY = torch.library.Library("tilewright", "FRAGMENT")


def operator(name: str, mutates: tuple[str, ...] = ()) -> Callable[[Callable[..., Any]], Any]:
    """Makes an annotated function `torch.ops.tilewright.<name>`. One with results needs `register_autograd`."""

    def register(function: Callable[..., Any]) -> Any:
        schema = torch.library.infer_schema(function, mutates_args=mutates)
        _LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
        _LIBRARY.impl(name, torch.compiler.disable(function), "CompositeExplicitAutograd")
        registered = getattr(torch.ops.tilewright, name).default
        if mutates:
            parameters = list(inspect.signature(function).parameters)
            _register_mutation(registered, [parameters.index(mutated) for mutated in mutates])
        return registered

    return register


def _register_mutation(registered: Any, positions: list[int]) -> None:
    def tell_autograd(*arguments: Any) -> Any:
        torch.autograd.graph.increment_version([arguments[position] for position in positions])
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return registered(*arguments)

    _LIBRARY.impl(registered, tell_autograd, "ADInplaceOrView")


def _keys_of_plain_tensors(backend: str) -> int:
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView)
    for layer in ("", "Autograd", "Autocast"):
        keys |= torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, layer + backend))
    return int(keys.raw_repr())


_PLAIN_KEYS = (_keys_of_plain_tensors("CUDA"), _keys_of_plain_tensors("CPU"))


def can_bypass(*tensors: torch.Tensor | None) -> bool:
    """Whether the dispatcher would only hand these tensors on, as they are, to autograd and the operator."""
    if (
        torch.compiler.is_compiling()
        or torch.autograd._profiler_enabled()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.AutogradFunctionality)
    ):
        return False
    return all(
        not _core.ops.is_watched(each) and torch._C._dispatch_keys(each).raw_repr() in _PLAIN_KEYS
        for each in tensors
        if each is not None
    )


def register_autograd(
    registered: Any, setup_context: Callable[..., None], gradients: Callable[..., Any]
) -> Callable[..., Any]:
    """As `torch.library.register_autograd`, for an operator whose arguments have no defaults.

    Gives `record(results, *arguments)`, which tells autograd of a call that has been made. The GPU works meanwhile.
    """

    class TilewrightLoss(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            setup_context(ctx, arguments[:-1], arguments[-1])
            return arguments[-1]

        @staticmethod
        def backward(ctx: Any, *upstream: torch.Tensor | None) -> Any:
            return *gradients(ctx, *upstream), None

    def record(results: tuple[torch.Tensor, ...], *arguments: Any) -> Any:
        is_recorded = torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
        return TilewrightLoss.apply(*arguments, results) if is_recorded else results

    def at_autograd(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            results = registered(*arguments)
        return record(results, *arguments)

    # Dynamo also compiles what eager frames call, and would find no gradient in a function that returns its argument.
    _LIBRARY.impl(registered, torch.compiler.disable(at_autograd), "Autograd")
    untraced: Callable[..., Any] = torch.compiler.disable(record)
    return untraced
