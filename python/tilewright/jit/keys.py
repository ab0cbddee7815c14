"""Cache keys for the compile-time arguments of a call."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any


def key_of(value: object) -> Hashable:
    """Equal only for values that trace alike, so 1, 1.0 and True all differ, as do 0.0 and -0.0."""
    kind: Any = type(value)
    if kind is int or value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return float, value.hex()
    if isinstance(value, (tuple, list)):
        return kind, *map(key_of, value)
    if isinstance(value, Mapping):
        return dict, *map(key_of, value.items())
    if isinstance(value, (set, frozenset)):
        return set, frozenset(map(key_of, value))
    if dataclasses.is_dataclass(kind):
        return type(value), *(key_of(getattr(value, field.name)) for field in dataclasses.fields(kind))
    if not isinstance(value, Hashable):
        raise TypeError(
            f"a {kind.__name__} cannot be a compile-time argument, as it is not hashable; "
            "if it is a tensor, annotate its parameter with T.Tensor"
        )
    return kind, value
