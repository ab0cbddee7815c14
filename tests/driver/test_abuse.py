"""Many threads, processes, compiles and calls."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilewright
from tests.driver import programs
from tilewright import cache

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def test_processes_share_one_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    commands = [[sys.executable, programs.__file__, "7", str(index % 4)] for index in range(8)]
    assert [process.wait() for process in [subprocess.Popen(command) for command in commands]] == [0] * 8
    assert cache.cache_usage().entries == 5


def test_threads_compile_and_call_at_once(target):
    shared = tilewright.compile(programs.offset(1), out_idx=-1, target=target)

    def work(index):
        programs.check_offset(index % 2, target)
        for size in range(60, 70):
            x = np.arange(size + 1, dtype="int32")[index % 2 :]  # half of them need the unaligned variant
            np.testing.assert_array_equal(shared(x), x + 1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@on_linux
def test_calls_and_compiles_leave_memory_flat_and_code_unloaded():
    program, x = programs.offset(1), np.arange(8, dtype="int32")

    def churn(compiles):
        for _ in range(compiles):
            kernel = tilewright.compile(program, out_idx=-1, target="cpu")
            for _ in range(100):
                kernel(x)
        del kernel
        return resident_megabytes(), Path("/proc/self/maps").read_text().count("kernel.so")

    megabytes, mapped = churn(50)
    later_megabytes, later_mapped = churn(1000)
    assert later_megabytes - megabytes < 2 and later_mapped == mapped
