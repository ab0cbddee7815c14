"""What only programs for `npu` need."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

_GRAPH_BACKENDS = ("npugraph_ex", "npugraphs")


class Generator:
    """The host's generator, with the methods that capturing a graph calls."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.default_generator, name)

    def graphsafe_get_state(self) -> Any:
        return torch.default_generator.clone_state()

    def graphsafe_set_state(self, state: Any) -> None:
        torch.default_generator.set_state(state.get_state())


def install(called_by_program: Callable[[], bool]) -> None:
    """Call it once the program first names the device."""
    # A fake tensor has no storage to mark, so like the result of an operation it reports the accelerator.
    true_device = FakeTensor.device.fget
    FakeTensor.device = property(lambda fake: torch.device("npu", 0) if called_by_program() else true_device(fake))

    compile_graph = torch.compile

    @functools.wraps(compile_graph)
    def compile_on_host(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("backend") in _GRAPH_BACKENDS:
            kwargs["backend"] = "eager"
        return compile_graph(*args, **kwargs)

    torch.compile = compile_on_host
