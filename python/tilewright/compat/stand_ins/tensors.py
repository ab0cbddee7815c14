"""Puts tensors meant for `cuda` or `npu` in host memory, and tells the program that they are where it asked.

PyTorch's functions are wrapped in place. A TorchFunctionMode would be tidier, but is off in other threads and inside
`backward`, where autograd functions allocate too.

A storage remembers the place that it was made for or moved to. The result of an operation has no such mark, and is
taken to be on the accelerator that the program last asked for.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

from tilewright.compat.stand_ins import npu

Function = Callable[..., Any]

_PLACES = ("cpu", "cuda", "npu")
_PLACE = "_tilewright_place"
_latest_accelerator = "cpu"


def called_by_program() -> bool:
    """Whether the caller's caller is outside PyTorch and tilewright, which are told the truth."""
    package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    return package not in ("torch", "tilewright")


@functools.cache
def device_of(place: str) -> Any:
    if place == "npu":  # PyTorch knows no such device until a plug-in claims its spare one
        torch.utils.rename_privateuse1_backend("npu")
        torch._C._acc.register_python_privateuseone_hook(torch.utils.backend_registration._DummyPrivateUse1Hook())
        torch._C._acc.register_python_privateuseone_device_guard(torch.utils.backend_registration._DummyDeviceGuard())
        npu.install(called_by_program)
        _wrap_clone()
    return torch.device(place) if place == "cpu" else torch.device(place, 0)


def _kind_of(device: object) -> str | None:
    """`cpu`, `cuda` or `npu`, if the argument names one."""
    if type(device) is int:
        return "cuda"
    kind = str(device).partition(":")[0] if isinstance(device, str | torch.device) else None
    return kind if kind in _PLACES else None


def _on_host(device: object) -> object:
    return "cpu" if _kind_of(device) else device


def _has_storage(tensor: Any) -> bool:
    """Not sparse, nor one of the wrappers that tracing and `vmap` use."""
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(tensor) and tensor.is_cpu


def _mark(tensor: Any, place: str | None) -> Any:
    global _latest_accelerator
    if place in ("cuda", "npu"):
        _latest_accelerator = device_of(place).type
    if place and _has_storage(tensor):
        setattr(tensor.untyped_storage(), _PLACE, place)
    return tensor


def _marked_place(tensor: Any) -> str | None:
    return getattr(tensor.untyped_storage(), _PLACE, None) if _has_storage(tensor) else None


def _place_of(tensor: Any) -> str | None:
    return (_marked_place(tensor) or _latest_accelerator) if _has_storage(tensor) else None


def _wrap_factory(factory: Function) -> Function:
    inherits_place = factory.__name__.endswith("_like") or factory.__name__.startswith(("new", "as", "normal"))

    @functools.wraps(factory)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop("pin_memory", None)
        if place := _kind_of(kwargs.get("device")):
            kwargs["device"] = "cpu"
        elif kwargs.get("device") is None and not inherits_place:
            place = _default_place()
        tensor = factory(*args, **kwargs)
        # PyTorch's own code passes the true device, which says nothing about the place.
        return _mark(tensor, place) if place != "cpu" or called_by_program() else tensor

    return wrapper


def _default_place() -> str:
    modes = torch.overrides._get_current_function_mode_stack()
    return next((getattr(mode, _PLACE) for mode in reversed(modes) if hasattr(mode, _PLACE)), "cpu")


def _wrap_moves() -> None:
    """A move between devices copies, and programs rely on it: they keep `x.cpu()` while a kernel writes `x`."""
    convert = torch.Tensor.to

    def move(tensor: Any, device: object, by_program: bool, *args: Any, **kwargs: Any) -> Any:
        place, result = _kind_of(device), convert(tensor, "cpu", *args, **kwargs)
        if not by_program:
            return result if place == "cpu" else _mark(result, place)
        # Unmarked, it may be anywhere. Then only `x.to(y.device)`, which is usually a precaution, does not copy.
        is_there = (_marked_place(tensor) or (place if device is device_of(place) else None)) == place
        return _mark(tensor.clone() if result is tensor and not is_there else result, place)

    def to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device", args[0] if args else None)
        if not _kind_of(device):
            return convert(tensor, *args, **kwargs)
        if kwargs.pop("device", None) is None:
            args = args[1:]
        return move(tensor, device, called_by_program(), *args, **kwargs)

    def move_to(place: str) -> Function:
        def method(tensor: Any, device: object = None, non_blocking: bool = False, **kwargs: Any) -> Any:
            return move(tensor, place, called_by_program(), **kwargs)

        return method

    torch.Tensor.to = to
    for place in _PLACES:
        setattr(torch.Tensor, place, move_to(place))


def _wrap_clone() -> None:
    """Programs for `npu` check that a reference gets CPU tensors, and make them with `x.cpu().clone()`."""
    clone = torch.Tensor.clone
    torch.Tensor.clone = lambda tensor, *args, **kwargs: _mark(clone(tensor, *args, **kwargs), _marked_place(tensor))


def _wrap_default_device() -> None:
    """This is behind both `torch.set_default_device` and `with torch.device(...)`."""
    initialize = torch.utils._device.DeviceContext.__init__

    def initialize_on_host(context: object, device: object) -> None:
        initialize(context, _on_host(device))
        setattr(context, _PLACE, _kind_of(device))

    torch.utils._device.DeviceContext.__init__ = initialize_on_host


class _AnyGenerator(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)

    def __call__(cls, device: object = "cpu") -> Any:
        return torch._C.Generator(_on_host(device))


def install() -> None:
    functions = {factory.__name__ for factory in torch.utils._device._device_constructors()} | {"normal"}
    functions |= {name for name in dir(torch) if name.endswith("_like")}
    methods = [name for name in dir(torch.Tensor) if name.startswith("new")]
    for owner, names in [(torch, functions), (torch.Tensor, methods)]:
        for name in filter(functools.partial(hasattr, owner), names):
            setattr(owner, name, _wrap_factory(getattr(owner, name)))
    _wrap_moves()
    _wrap_default_device()

    true_device = torch.Tensor.device.__get__
    torch.Tensor.device = property(
        lambda tensor: device_of(place) if called_by_program() and (place := _place_of(tensor)) else true_device(tensor)
    )
    torch.Tensor.is_cuda = property(lambda tensor: called_by_program() and _place_of(tensor) == "cuda")
    torch.Tensor.is_npu = property(lambda tensor: called_by_program() and _place_of(tensor) == "npu")
    torch.Tensor.is_pinned = lambda tensor, device=None: called_by_program()
    torch.Tensor.pin_memory = lambda tensor, device=None: _mark(tensor.clone(), "cpu")
    torch.Tensor.record_stream = lambda tensor, stream: None
    torch.Generator = _AnyGenerator("Generator", (), {})
