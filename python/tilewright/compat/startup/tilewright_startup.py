"""Installs the alias when a process first needs it. Until then it costs nothing, not even `import tilewright`.

Child processes run this through `sitecustomize`, and a whole environment does after `tilewright alias on`.
"""

import os
import sys


class _Trigger:
    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if name not in ("tilelang", "tvm") and not (
            name in ("torch", "torch_npu") and os.environ.get("TILEWRIGHT_DEVICE")
        ):
            return None
        from importlib.util import find_spec

        if not find_spec("tilewright"):
            return None  # a child that runs another Python
        sys.meta_path.remove(self)  # type: ignore[arg-type]
        import tilewright

        tilewright.alias_tilelang()
        return find_spec(name)


sys.meta_path.insert(0, _Trigger())  # type: ignore[arg-type]
