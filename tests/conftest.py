"""What all Python tests share: the targets to run on, a cache of their own, and the `gpu` marker."""

import ctypes
import functools
import os
import shutil
import signal
import tempfile

import pytest


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0


def targets():
    """Those named in TILEWRIGHT_TEST_TARGETS, a comma-separated list, or else all that this machine can run."""
    if named := os.environ.get("TILEWRIGHT_TEST_TARGETS"):
        return [name.strip() for name in named.split(",")]
    return ["cpu", "sim", "sim -arch=sm_80"] + (["cuda"] if has_gpu() else [])


@pytest.fixture(params=targets())
def target(request):
    return request.param


def pytest_configure(config):
    # A background job starts with Ctrl-C ignored, and the tests that interrupt an endless kernel would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(config, "workerinput"):
        return  # a worker of pytest-xdist inherits all this
    folder = tempfile.mkdtemp(prefix="tilewright-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["TILEWRIGHT_CACHE_DIR"] = folder
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests themselves fill the cores
    for name in ("TILEWRIGHT_DEVICE", "TILEWRIGHT_DISABLE_CACHE", "TILELANG_DISABLE_CACHE"):
        os.environ.pop(name, None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """With TILEWRIGHT_TEST_NVRTC=1, each kernel that a test simulates must also get through NVRTC, for that chip."""
    if os.environ.get("TILEWRIGHT_TEST_NVRTC") != "1":
        return (yield)

    from tilewright import kernel

    simulated = []

    def note(made):
        if made.target.startswith("sim"):
            simulated.append(made)

    kernel.on_compile.append(note)
    try:
        result = yield
    finally:
        kernel.on_compile.remove(note)
    for each in simulated:
        kernel.compile(each, target=each.target.replace("sim", "cuda"))
    return result
