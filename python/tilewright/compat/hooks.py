"""TileLang's hooks into its own compiler. Libraries set them as they are imported, so refusing one would stop them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from tilewright.tracer.warnings import CompileWarning


def register_cuda_postproc(func: Callable[..., str], override: bool = True) -> Callable[..., Any]:
    """Warns, and gives `func` back."""
    message = "a function that edits TileLang's generated CUDA will not be called; T.import_source adds code here"
    warnings.warn(message, CompileWarning, stacklevel=2)
    return func
