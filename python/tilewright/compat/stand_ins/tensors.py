"""Puts tensors meant for `cuda` in host memory.

PyTorch's functions are wrapped in place. A TorchFunctionMode would be tidier, but is off in other threads and inside
`backward`, where autograd functions allocate too.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

Function = Callable[..., Any]

_OTHER_FACTORIES = "empty_like zeros_like ones_like full_like rand_like randn_like randint_like normal"
_TENSOR_FACTORIES = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_ON_DEVICE = "_tilewright_on_device"  # marks a storage that the program asked to have on the GPU


def is_gpu(device: object) -> bool:
    if isinstance(device, str | torch.device):
        return str(device).partition(":")[0] == "cuda"
    return type(device) is int


def called_by_program() -> bool:
    """Whether the caller's caller is outside PyTorch and tilewright, which are told the truth."""
    package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    return package not in ("torch", "tilewright")


def _mark(tensor: Any) -> Any:
    if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
        setattr(tensor.untyped_storage(), _ON_DEVICE, True)
    return tensor


def _on_host(factory: Function) -> Function:
    @functools.wraps(factory)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop("pin_memory", None)
        if not is_gpu(kwargs.get("device")):
            return factory(*args, **kwargs)
        return _mark(factory(*args, **{**kwargs, "device": "cpu"}))

    return wrapper


def _install_moves() -> None:
    """A move between devices copies, and programs rely on it: they keep `x.cpu()` while a kernel writes `x`."""
    convert = torch.Tensor.to

    def move(tensor: Any, device: object, by_program: bool, *args: Any, **kwargs: Any) -> Any:
        result = convert(tensor, "cpu", *args, **kwargs)
        if result is tensor and by_program and tensor.layout == torch.strided:
            is_there = is_gpu(device) and hasattr(tensor.untyped_storage(), _ON_DEVICE)
            result = tensor if is_there else tensor.clone()
        return _mark(result) if is_gpu(device) else result

    def to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device", args[0] if args else None)
        # Only the name "cpu" asks for a copy: `x.to(y.device)` gives a torch.device, and means the stand-in.
        if not is_gpu(device) and not (isinstance(device, str) and device == "cpu"):
            return convert(tensor, *args, **kwargs)
        if kwargs.pop("device", None) is None:
            args = args[1:]
        return move(tensor, device, called_by_program(), *args, **kwargs)

    def cuda(tensor: Any, device: object = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        return move(tensor, "cuda", called_by_program(), **kwargs)

    def cpu(tensor: Any, **kwargs: Any) -> Any:
        return move(tensor, "cpu", called_by_program(), **kwargs)

    torch.Tensor.to, torch.Tensor.cuda, torch.Tensor.cpu = to, cuda, cpu


class _AnyGenerator(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)

    def __call__(cls, device: object = "cpu") -> Any:
        return torch._C.Generator("cpu" if is_gpu(device) else device)


def install() -> None:
    factories = {factory.__name__ for factory in torch.utils._device._device_constructors()}
    for owner, names in [(torch, factories | {*_OTHER_FACTORIES.split()}), (torch.Tensor, _TENSOR_FACTORIES.split())]:
        for name in names:
            if hasattr(owner, name) and not isinstance(getattr(owner, name), type):
                setattr(owner, name, _on_host(getattr(owner, name)))
    _install_moves()

    torch.Generator = _AnyGenerator("Generator", (), {})
    torch.Tensor.is_cuda = property(lambda tensor: called_by_program())
    torch.Tensor.pin_memory = lambda tensor, device=None: tensor.clone()
    torch.Tensor.is_pinned = lambda tensor, device=None: called_by_program()
    torch.Tensor.record_stream = lambda tensor, stream: None

    # Behind both `torch.set_default_device` and `with torch.device(...)`.
    context = torch.utils._device.DeviceContext
    initialize = context.__init__
    context.__init__ = lambda self, device: initialize(self, "cpu" if is_gpu(device) else device)
