"""The little that the host tools do to arrays, alike for PyTorch's, NumPy's and our own `DeviceArray`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright import gpu

Array = Any


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")  # a program that never imported it has no tensors
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def is_on_host(value: object) -> bool:
    array: Array = value
    return isinstance(array, np.ndarray | np.generic) or (is_torch(array) and array.device.type == "cpu")


def dtype_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def describe(value: object) -> str:
    """An argument in a few words, as in `64 x 32 float16`."""
    if not is_array(value):
        return repr(value)
    array: Array = value
    return f"{' x '.join(map(str, array.shape)) or 'scalar'} {dtype_name(array)}"


def to_numpy(array: Array) -> Any:
    if is_torch(array):
        tensor = array.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()
    return array.numpy() if isinstance(array, gpu.DeviceArray) else np.asarray(array)


def copy(value: Any) -> Any:
    """An argument with the same values and strides, in memory of its own."""
    if is_torch(value):
        storage = value.untyped_storage().clone()
        return value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())
    if isinstance(value, gpu.DeviceArray):
        return gpu.DeviceArray.from_numpy(value.numpy())
    if not isinstance(value, np.ndarray):
        return value
    if value.flags.forc or min(value.strides) < 0:
        return value.copy("K")
    span = sum((extent - 1) * stride for extent, stride in zip(value.shape, value.strides)) + value.itemsize
    twin = np.ndarray(value.shape, value.dtype, np.empty(span, np.uint8), strides=value.strides)
    twin[...] = value
    return twin


def _shares_memory(a: object, b: object) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.may_share_memory(a, b)
    if is_torch(a) and is_torch(b):
        tensors: list[Array] = [a, b]
        return len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == 1
    return a is b


def _spoil(array: Array) -> None:
    filler = float("nan") if "float" in dtype_name(array) else 113
    if is_torch(array):
        array.detach().fill_(filler)
    elif isinstance(array, np.ndarray):
        array[...] = filler
    elif isinstance(array, gpu.DeviceArray):
        array.zero_()


def as_outputs(result: object) -> list[Array]:
    """What a kernel or a reference returned, as a list."""
    if isinstance(result, list | tuple):
        return list(result)
    return [] if result is None else [result]


def honest_outputs(call: Callable[[], object], inputs: Sequence[object]) -> list[Array]:
    """What `call` returns. A shared or recycled buffer may still hold another's right answer, so the outputs of a
    first call are spoiled, and it is called again. One that works in place is called only once."""
    outputs = as_outputs(call())
    if any(_shares_memory(output, value) for output in outputs for value in inputs):
        return outputs
    while outputs:
        _spoil(outputs.pop())
    return as_outputs(call())
