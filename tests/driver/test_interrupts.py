"""Ctrl-C returns control, whatever is running, and leaves no compiler behind."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilewright
import tilewright.language as T
from tests.driver import programs

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def interrupted(action):
    timer = threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            action()
    finally:
        timer.cancel()


@pytest.fixture
def main_thread():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread hears signals")


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_an_interrupt_stops_an_endless_kernel(main_thread, target):
    @T.prim_func
    def spin(X: T.Tensor((2,), "uint32")):
        with T.Kernel(1, threads=1):
            while X[0] % 2 == 0:
                X[0] += X[1]

    kernel = tilewright.compile(spin, target=target)
    interrupted(lambda: kernel(np.array([0, 2], "uint32")))
    assert kernel(np.array([0, 1], "uint32")) == []


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def compilers_in(folder):
    """The CPU seconds so far of each process whose command names a file in `folder`."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.fsencode(folder) in (process / "cmdline").read_bytes():
                ticks = (process / "stat").read_text().rpartition(")")[2].split()[11]
                found[int(process.name)] = int(ticks) / os.sysconf("SC_CLK_TCK")
    return found


OUTLIVES_NVRTC = """
import tilewright
from programs import endless_template, offset

try:
    tilewright.compile(endless_template(), target="cuda")
except (KeyboardInterrupt, tilewright.TargetError) as error:
    print(repr(error))
print("__global__" in tilewright.compile(offset(1), target="cuda").get_kernel_source())
"""


@pytest.fixture
def busy_nvrtc(tmp_path):
    """A program whose compile is deep in an endless template, and the id of the process that runs NVRTC for it."""
    options = {"cwd": Path(programs.__file__).parent, "env": {**os.environ, "TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", OUTLIVES_NVRTC], stdout=subprocess.PIPE, text=True, **options) as user:
        try:
            wait_until(lambda: user.poll() is not None or sum(compilers_in(tmp_path).values()) > 0.2)
            (compiler,) = compilers_in(tmp_path)
            yield user, compiler
        finally:
            user.kill()


@on_linux
def test_an_interrupt_stops_nvrtc_and_the_program_goes_on(busy_nvrtc, tmp_path):
    user, _ = busy_nvrtc
    user.send_signal(signal.SIGINT)
    assert user.communicate(timeout=60)[0] == "KeyboardInterrupt()\nTrue\n" and user.returncode == 0
    assert not compilers_in(tmp_path) and not os.listdir(tmp_path)


@on_linux
def test_a_crash_in_nvrtc_is_an_exception(busy_nvrtc):
    user, compiler = busy_nvrtc
    os.kill(compiler, signal.SIGKILL)
    assert user.communicate(timeout=60)[0] == "TargetError('NVRTC ended with the status 137')\nTrue\n"


@on_linux
def test_nvrtc_ends_with_a_program_that_is_killed(busy_nvrtc, tmp_path):
    user, _ = busy_nvrtc
    user.kill()
    wait_until(lambda: not compilers_in(tmp_path))


@pytest.fixture
def hanging_compiler(tmp_path):
    """Its path, and that of the file to which each run of it adds its process's id."""
    compiler, started = tmp_path / "endless", tmp_path / "started"
    compiler.write_text(f"#!/bin/sh\necho $$ >> '{started}'\nexec sleep 1000\n")
    compiler.chmod(0o755)
    return str(compiler), started


SIDE_BY_SIDE = {
    "par_compile": "tilewright.par_compile([offset(1), offset(2)], target='cpu')",
    "tuning": "tilewright.autotune(configs=[{'amount': 1}, {'amount': 2}])(tilewright.jit(target='cpu')(offset))()",
}


@pytest.mark.parametrize("work", SIDE_BY_SIDE)
def test_an_interrupt_ends_a_process_that_compiles_in_threads_and_its_compilers(hanging_compiler, work):
    compiler, started = hanging_compiler
    code = f"import tilewright; from programs import offset; {SIDE_BY_SIDE[work]}"
    options = {"cwd": Path(programs.__file__).parent, "env": {**os.environ, "CXX": compiler}}
    process = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True, **options)
    try:
        wait_until(lambda: process.poll() is not None or started.exists())
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
    finally:
        process.kill()
    for child in started.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(child), 0)


def test_an_interrupt_stops_a_compiler_that_hangs(main_thread, hanging_compiler, monkeypatch):
    monkeypatch.setenv("CXX", hanging_compiler[0])
    program = programs.offset(1)
    interrupted(lambda: tilewright.compile(program, target="cpu"))


def test_an_interrupt_stops_the_wait_for_another_threads_compile(main_thread, hanging_compiler, monkeypatch):
    compiler, started = hanging_compiler
    kernel, unaligned = tilewright.compile(programs.offset(1), out_idx=-1, target="cpu"), np.zeros(9, "int32")[1:]
    monkeypatch.setenv("CXX", compiler)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kernel, unaligned)
        wait_until(lambda: started.exists() and started.read_text())
        try:
            interrupted(lambda: kernel(unaligned))
        finally:
            os.kill(int(started.read_text()), signal.SIGKILL)
