"""Warnings about a program. Each message names the user's line."""

import warnings
from collections.abc import Iterable


class CompileWarning(UserWarning):
    """The program compiles, but is unlikely to do what was meant."""


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=2)
