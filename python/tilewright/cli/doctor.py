"""`tilewright doctor`: what this machine has, and whether a kernel runs on each target."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tilewright
import tilewright.language as T
from tilewright import _core, cache, gpu


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("doctor", help="try each target, and say how to mend those that do not work")
    parser.set_defaults(action=lambda arguments: doctor())


def doctor() -> int:
    """Fails if a target that the hardware allows does not work."""
    print(f"tilewright {tilewright.__version__}, Python {platform.python_version()}, {platform.platform()}")
    if device := os.environ.pop("TILEWRIGHT_DEVICE", None):
        print(f"TILEWRIGHT_DEVICE={device} overrides every program's target; it is ignored here.")
    _report("PyTorch", _torch_version)
    _report("cache", _cache_folder)
    cache.disable_cache()  # or a compiler that has since broken would go untried

    print("\ncpu")
    works = _report("compiler", _core.cpu_compiler) and _report("kernel", lambda: _try_kernel("cpu"))
    print("\nsim")
    works &= _report("kernel", lambda: _try_kernel("sim"))
    print("\nascend (tried here in a model on the host; its build and launch have never run on an NPU)")
    if _report("CANN", _cann_folder):
        _report("bisheng", _core.ascend.find_compiler)
        _report("ACL", _core.ascend.find_runtime)
    works &= _report("kernel", lambda: _try_kernel("ascend"))
    print("\ncuda")
    compiles = _report("NVRTC", _try_nvrtc)
    if _report("driver", _driver_version) and _report("GPU", _gpu_names):
        works &= compiles and _report("kernel", lambda: _try_kernel("cuda"))
    return 0 if works else 1


def _report(subject: str, probe: Callable[[], str]) -> bool:
    try:
        found, text = True, probe()
    except (tilewright.Error, ValueError) as error:
        found, text = False, str(error)
    print(f"  {'ok' if found else '--'}  {subject:9} " + text.replace("\n", "\n" + " " * 16))
    return found


def _torch_version() -> str:
    try:
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        raise tilewright.TargetError("not installed, and not needed: kernels also take NumPy arrays") from None


def _cache_folder() -> str:
    if not cache.is_cache_enabled():
        raise tilewright.TargetError("turned off, so each run compiles anew")
    if obstacle := _core.cache_obstacle():
        raise tilewright.TargetError(f"{obstacle}\nhelp: set TILEWRIGHT_CACHE_DIR, or each run compiles anew")
    return str(cache.cache_folder())


def _cann_folder() -> str:
    usual = [Path(root, "Ascend", name) for root in ("/usr/local", "~") for name in ("cann", "ascend-toolkit/latest")]
    for folder in filter(None, [os.environ.get("ASCEND_HOME_PATH"), *map(os.path.expanduser, usual)]):
        if os.path.isdir(folder):
            return folder
    raise tilewright.TargetError("not found, and the model does not need it; if it is installed, source its set_env.sh")


def _driver_version() -> str:
    try:
        return f"for CUDA {gpu.driver_version()}"
    except tilewright.TargetError as error:
        advice = "with an NVIDIA GPU, install its driver for CUDA 12 or later; a container needs `--gpus all`"
        raise tilewright.TargetError(f"{str(error).splitlines()[0]}\nhelp: {advice}") from None


def _gpu_names() -> str:
    if not gpu.devices():
        raise tilewright.TargetError("none is visible; see CUDA_VISIBLE_DEVICES and `nvidia-smi`")
    return "\n".join(f"{each.name} (sm_{each.architecture}, {each.memory_bytes >> 30} GiB)" for each in gpu.devices())


def _compile(target: str) -> tilewright.JITKernel:
    tensor: Any = T.Tensor((100,), "float32")

    @T.prim_func
    def twice(X: tensor, Y: tensor) -> None:
        with T.Kernel(1):
            for i in T.Parallel(100):
                Y[i] = X[i] * 2

    return tilewright.compile(twice, out_idx=1, target=target)


def _try_nvrtc() -> str:
    _compile("cuda")
    return f"{gpu.nvrtc_info().version}, {gpu.nvrtc_info().path}"


def _try_kernel(target: str) -> str:
    x = np.arange(100, dtype=np.float32)
    if not np.array_equal(_compile(target)(x), 2 * x):
        raise tilewright.InternalError("it ran, but its result is wrong; please report this")
    return "runs, and is right"
