"""Tuning results on disk, a small JSON file each. One that is missing, damaged or unwritable costs only time."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tilewright import cache

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Winner:
    index: int  # among the configurations, which are part of the key
    program: str  # the digest of its traced program
    latency: float
    ref_latency: float | None


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def load(key: str) -> Winner | None:
    if not cache.is_cache_enabled():
        return None
    try:
        entry = json.loads((_folder() / f"{key}.json").read_bytes())
        if entry["version"] != FORMAT_VERSION:
            return None
        ref_latency = None if entry["ref_latency"] is None else float(entry["ref_latency"])
        return Winner(int(entry["index"]), entry["program"], float(entry["latency"]), ref_latency)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def store(key: str, winner: Winner) -> None:
    if not cache.is_cache_enabled():
        return
    with contextlib.suppress(OSError):
        _folder().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _folder().mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=_folder(), suffix=".partial", delete=False) as file:
            json.dump({"version": FORMAT_VERSION, **dataclasses.asdict(winner)}, file)
        os.replace(file.name, _folder() / f"{key}.json")


def count() -> int:
    return len(list(_folder().glob("*.json")))


def clear() -> None:
    for path in [*_folder().glob("*.json"), *_folder().glob("*.partial")]:
        path.unlink(missing_ok=True)


def _folder() -> Path:
    return Path(cache.cache_folder()) / "tuning"
