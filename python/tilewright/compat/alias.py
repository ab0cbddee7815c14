"""Makes `import tilelang` mean tilewright."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import tilewright
from tilewright.compat.paths import Substitute

LANGUAGE_VERSION = "0.1.15"
STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_ROOTS = {"tilelang": "tilewright", "tvm": "tilewright.tvm"}


def alias_tilelang() -> None:
    """From now on `tilelang` and `tvm` are ours, here and in child processes, even if TileLang is installed.

    If TILEWRIGHT_DEVICE is `cpu` or `sim`, the host also stands in for PyTorch's `cuda` device.
    """
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        for name in [name for name in sys.modules if name.partition(".")[0] in _ROOTS]:
            del sys.modules[name]
        sys.meta_path.insert(0, _Finder())
        alias_in_children()

    from tilewright.compat import stand_ins

    stand_ins.install()


def alias_in_children() -> None:
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([STARTUP_FOLDER, *folders]))


class _Tilelang(ModuleType):
    """`tilewright`, but for its version. Every module below it is the very same object as ours."""

    def __getattr__(self, name: str) -> Any:
        return getattr(tilewright, name)

    def __setattr__(self, name: str, value: object) -> None:
        # Importing `tilelang.jit` binds the module here, which would hide the decorator.
        if not isinstance(value, ModuleType):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return dir(tilewright)


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        root, dot, inner = name.partition(".")
        if root not in _ROOTS:
            return None
        if name == "tilelang":
            return ModuleSpec(name, self, is_package=True)
        ours = _ROOTS[root] + dot + inner
        if ours not in sys.modules and not importlib.util.find_spec(ours):
            raise ModuleNotFoundError(f"tilewright, which stands in for TileLang, has no module {name!r}", name=name)
        return ModuleSpec(name, Substitute(ours))

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Tilelang(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(__version__=LANGUAGE_VERSION, __path__=list(tilewright.__path__))
