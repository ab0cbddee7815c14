"""Answers TileLang's questions about the GPU: about the real one, or about the one that the host stands in for."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass
from typing import Any

from tilewright import _core, env
from tilewright.dtypes import dtype


@dataclass(frozen=True)
class Chip:
    name: str
    architecture: int
    processors: int

    @property
    def capability(self) -> tuple[int, int]:
        return divmod(self.architecture, 10)

    @property
    def shared_bytes(self) -> int:
        return int(_core.shared_bytes(self.architecture))


def has_chip() -> bool:
    return bool(env.host_device() or env.gpus())


def chip(index: int = 0) -> Chip:
    """With no GPU to ask, the chip that kernels are compiled for, with as many processors as an H100."""
    if gpus := env.gpus():
        return Chip(gpus[index].name, gpus[index].architecture, gpus[index].processors)
    architecture = _architecture_in(os.environ.get("TILEWRIGHT_DEVICE")) or 90
    return Chip(f"tilewright {env.host_device() or 'cuda'} (as sm_{architecture})", architecture, 132)


def _architecture_in(target: object) -> int | None:
    match = re.search(r"sm_(\d+)", str(target))
    return int(match[1]) if match else None


def get_current_device() -> int | None:
    import torch

    return (torch.cuda.current_device() if env.gpus() else 0) if has_chip() else None


def get_device_name(device_id: int = 0) -> str:
    return chip(device_id).name


def get_num_sms(device_id: int = 0) -> int:
    return chip(device_id).processors


def get_max_dynamic_shared_size_bytes(device_id: int = 0) -> int:
    return chip(device_id).shared_bytes


def get_target_compute_version(target: object = None) -> str:
    major, minor = divmod(_architecture_in(target) or chip().architecture, 10)
    return f"{major}.{minor}"


def parse_compute_version(compute_version: str) -> tuple[int, int]:
    match = re.match(r"(\d+)\.(\d+)", compute_version)
    if not match:
        raise ValueError(f"a compute version looks like '9.0', not {compute_version!r}")
    return int(match[1]), int(match[2])


def get_cplus_compiler() -> str | None:
    return os.environ.get("CXX") or shutil.which("c++")


class Target(str):
    """A target's name, with the attributes that programs read from TVM's object."""

    @property
    def kind(self) -> Target:
        return Target(self.name)

    @property
    def name(self) -> str:
        return self.partition(" ")[0]

    @property
    def attrs(self) -> dict[str, str]:
        return dict(re.findall(r"-(\w+)=(\S+)", self))


def determine_target(target: str = "auto", return_object: bool = False) -> Target:
    if target != "auto":
        return Target(target)
    if not has_chip():
        return Target("cpu")
    architecture = chip().architecture
    return Target(f"cuda -arch=sm_{architecture}{'a' * (architecture == 90)}" if return_object else "cuda")


def determine_fp8_type(fp8_format: str = "e4m3") -> dtype:
    if fp8_format not in ("e4m3", "e5m2"):
        raise ValueError(f"fp8_format must be 'e4m3' or 'e5m2', not {fp8_format!r}")
    return dtype("float8_e4m3fn" if fp8_format == "e4m3" else "float8_e5m2")


def determine_torch_fp8_type(fp8_format: str = "e4m3") -> Any:
    return determine_fp8_type(fp8_format).as_torch()
