"""What the call path, which is C++, asks about other libraries' tensors. PyTorch is used only if already imported."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tilewright import _core
from tilewright.dtypes import dtype

BOOLEAN = np.bool_
_CUDA = 2  # DLDeviceType
_DEFAULT_STREAM = 1  # DLPack's number for CUDA's stream 0


def _is_torch(kind: type) -> bool:
    return "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor)


def _library(tensor: object) -> Any:
    return sys.modules.get(type(tensor).__module__.partition(".")[0])


def framework_of(kind: type) -> str:
    if issubclass(kind, np.ndarray):
        return "numpy"
    if _is_torch(kind):
        return "torch"
    return "dlpack" if hasattr(kind, "__dlpack__") else ""


def dtype_name(value: object) -> str:
    return str(dtype(value))


def numpy_dtype(name: str) -> Any:
    if dtype(name).bits == 4:
        return np.dtype(np.uint8)
    if name == "bfloat16" or name.startswith("float8"):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def torch_dtype(name: str) -> Any:
    return dtype(name).as_torch()


def torch_allocator(device: str) -> Any:
    """It takes a shape, strides and a dtype. None if this release of PyTorch has no such function."""
    return getattr(sys.modules["torch"]._C._dynamo.guards, f"_empty_strided_{device}", None)


def current_stream(tensor: Any) -> int:
    if _is_torch(type(tensor)):
        if tensor.device.type == "npu":
            return int(sys.modules["torch"].npu.current_stream(tensor.device).npu_stream)
        return int(sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream)
    if (cupy := sys.modules.get("cupy")) and isinstance(tensor, cupy.ndarray):
        return int(cupy.cuda.get_current_stream(tensor.device.id).ptr)
    return 0


def export(tensor: Any) -> object:
    """A DLPack capsule whose contents are ready for work on `current_stream(tensor)`."""
    if _is_torch(type(tensor)):
        tensor = tensor.detach()
    on_gpu = tensor.__dlpack_device__()[0] == _CUDA
    stream = (current_stream(tensor) or _DEFAULT_STREAM) if on_gpu else None
    try:
        return tensor.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # it predates DLPack 1.0
        return tensor.__dlpack__(stream=stream)


def adopt(like: Any, array: object) -> object:
    """One of our arrays as a tensor of `like`'s library, if that can take it."""
    library = like.__array_namespace__() if hasattr(like, "__array_namespace__") else _library(like)
    return library.from_dlpack(array) if hasattr(library, "from_dlpack") else array


def stand_in(device: int) -> object:
    """For a call that has no tensor: one of the kind that its outputs should be, on this GPU or (-1) the host."""
    torch = sys.modules.get("torch")
    if torch is None:
        return np.empty(0) if device < 0 else _core.DeviceArray((0,), "uint8", device)
    return torch.empty(0, device=f"cuda:{device}" if device >= 0 and torch.cuda.is_available() else "cpu")
