"""What the process's environment says: the device override, and the settings that TileLang programs read."""

from __future__ import annotations

import logging
import os
import shutil
import sys
from typing import Any

from tilewright import gpu
from tilewright.cache import cache_folder, disable_cache, enable_cache, is_cache_enabled

__all__ = ["disable_cache", "enable_cache", "env", "gpus", "host_device", "is_cache_enabled", "set_log_level"]

env = sys.modules[__name__]  # TileLang has an object `env` within the module `env`


def host_device() -> str | None:
    """`cpu`, `sim` or `ascend` if `tilewright run --device` has put every kernel on the host."""
    device = os.environ.get("TILEWRIGHT_DEVICE", "").partition(" ")[0]
    return device if device in ("cpu", "sim", "ascend") else None


def gpus() -> list[Any]:
    """The GPUs that kernels may run on."""
    return [] if host_device() else list(gpu.devices())


def set_log_level(level: int | str) -> None:
    logging.getLogger("tilewright").setLevel(level.upper() if isinstance(level, str) else level)


def _cuda_home() -> str | None:
    nvcc = shutil.which("nvcc")
    return os.environ.get("CUDA_HOME") or (nvcc and os.path.dirname(os.path.dirname(os.path.realpath(nvcc))))


def __getattr__(name: str) -> str | None:
    if name == "CUDA_HOME":
        return _cuda_home()
    if name in ("TILEWRIGHT_CACHE_DIR", "TILELANG_CACHE_DIR"):
        return str(cache_folder())
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
