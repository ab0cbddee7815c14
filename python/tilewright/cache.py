"""The disk cache of compiled kernels. It changes no result, only how long compiling takes."""

from __future__ import annotations

from pathlib import Path

from tilewright import _core
from tilewright._core import cache_usage, clear_cache

__all__ = ["cache_folder", "cache_usage", "clear_cache", "disable_cache", "enable_cache", "is_cache_enabled"]


def cache_folder() -> Path:
    return Path(_core.cache_folder())


def is_cache_enabled() -> bool:
    return bool(_core.cache_enabled())


def enable_cache() -> None:
    _core.set_cache_enabled(True)


def disable_cache() -> None:
    _core.set_cache_enabled(False)
