"""Names, messages and paths reach generated code and command lines only as text."""

import runpy
import shutil

import numpy as np
import pytest

import tilewright
import tilewright.language as T
from tests.driver import programs
from tilewright import cache

# It closes a comment, a string and a line, holds a trigraph, formats and shell syntax, and ends in a line splice.
AWKWARD = "*/ \"; ')\n#error ??/ %s %n {} $(false) `false` größe \r\x01 \\"

PROGRAM = """
import tilewright.language as T

@T.prim_func
def {0}({1}: T.Tensor((64,), "int32"), {2}: T.int32, {3}: T.Tensor((64,), "int32")):
    with T.Kernel(1, threads=64) as {4}:  # */ #error \\
        {5} = T.alloc_shared((64,), "int32")
        T.copy({1}, {5})
        for {6} in T.Parallel(64):
            {7} = {5}[63 - {6}] * {2}
            {3}[{6}] = {7} + {7} + {4}
"""
NAMES = {
    "keywords": "template int float double this new auto switch",
    "vendors": "main threadIdx blockIdx __shared__ dim3 uint4 half __syncthreads",
    "macros": "linux NULL errno __LINE__ CUDARTAPI M_PI _Pragma INT_MAX",
    "nvrtc": "cudaMemcpy STD warpSize cudaStreamDefault NV_IS_HOST CUDART_VERSION NV_PROVIDES_SM_80 NOMINMAX",
    "unicode": "größe 入力 出力 é è ê переменная π",
}


@pytest.mark.parametrize("names", NAMES)
def test_any_name_in_a_file_as_windows_saves_it_in_any_folder(names, target, tmp_path, monkeypatch):
    folder = tmp_path / "my files; $(false) 'é' */ \"\n#error \\"
    folder.mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(folder))
    words = NAMES[names].split()
    (folder / "a kernel.py").write_text(PROGRAM.format(*words), encoding="utf-8-sig", newline="\r\n")
    kernel = tilewright.compile(runpy.run_path(str(folder / "a kernel.py"))[words[0]], out_idx=-1, target=target)
    x = np.arange(64, dtype="int32")
    np.testing.assert_array_equal(kernel(x, 3), x[::-1] * 6)


def test_messages_and_the_names_of_sizes_stay_text(target, capsys):
    size = T.dynamic(AWKWARD.replace(" ", "").replace("\n", "").replace("\r", ""))

    @T.prim_func
    def program(X: T.Tensor((size,), "int32")):
        with T.Kernel(1, threads=1):
            T.print(X[size - 1], AWKWARD)
            T.device_assert(X[0] == 0, AWKWARD)

    kernel = tilewright.compile(program, target=target)
    kernel(np.arange(3, dtype="int32"))
    assert AWKWARD in capsys.readouterr().out
    with pytest.raises(tilewright.KernelFault) as fault:
        kernel(np.ones(3, "int32"))
    assert all(line in str(fault.value) for line in AWKWARD.split("\n"))


def test_a_cache_folder_may_start_at_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", "~/kernels")
    assert str(cache.cache_folder()) == "/home/someone/kernels"


def test_a_nul_and_a_negative_nan_print_alike_on_every_target(target, capsys):
    @T.prim_func
    def program(X: T.Tensor((1,), "float16")):
        with T.Kernel(1, threads=1):
            T.print(X[0], "a\0b")
            T.device_assert(X[0] == X[0], "c\0d")

    with pytest.raises(tilewright.KernelFault, match=r"error: assertion failed: c\\0d"):
        tilewright.compile(program, target=target)(np.uint16([0xFE00]).view("float16"))
    first, second, _ = capsys.readouterr().out.splitlines()
    assert first.startswith(r"msg='a\0b'") and first.endswith("dtype=half_t value=nan")
    assert second == r"Device assert failed: c\0d"


def test_a_compiler_whose_path_has_a_space(tmp_path, monkeypatch):
    compiler = tmp_path / "my tools" / "c++"
    compiler.parent.mkdir()
    compiler.symlink_to(shutil.which("c++"))
    monkeypatch.setenv("CXX", str(compiler))
    programs.check_offset(1)
