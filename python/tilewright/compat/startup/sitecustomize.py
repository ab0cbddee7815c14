"""Python runs this at start-up when the folder is on PYTHONPATH. It then runs the `sitecustomize` that it hides."""

import os
import sys
from importlib.machinery import PathFinder

__import__("tilewright_startup")

_hidden = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != os.path.dirname(__file__)])
if _hidden and _hidden.loader:
    from importlib.util import module_from_spec

    sys.modules[__name__] = module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules[__name__])
