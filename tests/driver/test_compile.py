"""Targets, options, and the way from a `@jit` call to its kernel."""

import shutil

import numpy as np
import pytest

import tilewright
import tilewright.language as T
from tests.driver import programs
from tilewright import gpu

X = np.arange(5, dtype="int32")


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (None, "auto"),
        ("llvm -mcpu=native", "cpu"),
        ("c", "cpu"),
        ("sim  --arch sm_90", "sim -arch=sm_90a"),
        ({"kind": "cuda", "arch": "sm_80"}, "cuda -arch=sm_80"),
        ("cuda -arch=sm_120a", "cuda -arch=sm_120"),
    ],
)
def test_targets_have_one_name(given, name):
    assert tilewright.compile(programs.offset(1), target=given).target == name


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        ("hip", ValueError, "`hip` is not supported; there are auto, cuda, cpu, sim and ascend"),
        ("cuda -arch=hopper", ValueError, "`hopper` is not a chip"),
        ("cuda -arch", ValueError, "cannot read the target"),
        ("cuda -arch=sm_75", tilewright.TargetError, r"(?s)oldest GPUs that are supported are sm_80.*--device cpu"),
    ],
)
def test_a_wrong_target_is_refused(target, error, message):
    with pytest.raises(error, match=message):
        tilewright.compile(programs.offset(1), target=target)


def test_the_environment_overrides_the_target_but_keeps_its_chip(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_DEVICE", "sim")
    assert tilewright.compile(programs.offset(1), target="maca").target == "sim"
    assert tilewright.compile(programs.offset(1), target="cuda -arch=sm_80").target == "sim -arch=sm_80"


def test_cuda_compiles_with_no_gpu_and_a_call_says_what_to_do():
    kernel = tilewright.compile(programs.offset(1), out_idx=-1, target="cuda")
    assert "__global__" in kernel.get_kernel_source()
    if not gpu.devices():
        with pytest.raises(tilewright.TargetError, match="--device cpu"):
            kernel(X)


def test_a_kernel_can_be_compiled_again():
    first = tilewright.compile(programs.offset(3), out_idx=-1, target="sim")
    again = tilewright.compile(first, target="sim -arch=sm_80")
    assert (again.out_idx, again(X).tolist()) == ([1], [3, 4, 5, 6, 7])


def test_pass_configs_reach_the_compiler():
    def source(**options):
        return tilewright.compile(programs.product(), target="cuda -arch=sm_90a", **options).get_kernel_source()

    assert "wgmma" in source()
    assert "wgmma" not in source(pass_configs={"tl.disable_wgmma": True, "tir.disable_vectorize": True})
    with pytest.raises(ValueError, match="did you mean 'tl.disable_wgmma'"):
        source(pass_configs={"tl.disable_wgma": True})


def test_nvccs_flags_are_translated():
    flags = ["-O3 --expt-relaxed-constexpr", "-D", "ANSWER=42", "-Xcompiler -fPIC", "-Xptxas -O1", "--use_fast_math"]
    assert tilewright.compile(programs.offset(1), target="cuda", compile_flags=flags).explain().kernels[0].registers
    with pytest.raises(tilewright.CompileError, match="--no-such-flag"):
        tilewright.compile(programs.offset(1), target="cuda", compile_flags="--no-such-flag")


def test_tilelangs_own_headers_are_not_included():
    flags = ["-include", "tl_templates/cuda/gemm.h", "--pre-include=tl_templates/cuda/copy.h", "-Xptxas -O1,-v"]
    assert tilewright.compile(programs.offset(1), target="cuda", compile_flags=flags).explain().kernels[0].registers


def test_the_users_header_is_included_afresh_each_time(tmp_path):
    header = tmp_path / "own.h"
    flags = ["-include", f"tl_templates/cuda/gemm.h,{header}"]
    header.write_text("#define ANSWER 42\n")
    tilewright.compile(programs.offset(1), target="cuda", compile_flags=flags)
    header.write_text("#error edited since\n")
    with pytest.raises(tilewright.CompileError, match="edited since"):
        tilewright.compile(programs.offset(1), target="cuda", compile_flags=flags)


def test_par_compile_keeps_the_order_and_may_skip_failures():
    kernels = tilewright.par_compile(map(programs.offset, range(4)), out_idx=-1, target="sim")
    assert [kernel(X)[0] for kernel in kernels] == [0, 1, 2, 3]
    assert tilewright.par_compile([programs.offset(1)], target="cuda -arch=sm_75", ignore_error=True) == [None]


def test_repeated_eager_calls_find_the_right_kernel():
    @tilewright.jit(target="sim")
    def affine(X, shift: T.float32 = 0.5, factors=(1,), flag=0):
        n = T.const("n")
        X: T.Tensor((n,), "float32")
        Y = T.empty((n,), "float32")
        with T.Kernel(n, threads=1) as i:
            Y[i] = X[i] * sum(factors) + shift + {int: 0, bool: 100, float: 200}[type(flag)]
        return Y

    x, factors = np.ones(2, "float32"), [1]
    for _ in range(2):
        assert affine(x).tolist() == [1.5] * 2
        assert affine(np.ones(3, "float32")).tolist() == [1.5] * 3
        assert [affine(x, shift)[0] for shift in (1, 2.0)] == [2, 3]
        assert affine(factors=(2, 3), shift=1, X=x)[0] == 6
        assert [affine(x, 0, flag=flag)[0] for flag in (1, True, 1.0)] == [1, 101, 201]
        factors.append(1)
        assert affine(x, 0, factors)[0] == len(factors)
        with pytest.raises(TypeError, match="needs an argument for X"):
            affine(shift=1)
        with pytest.raises(TypeError, match="X must hold float32, not int32"):
            affine(x.astype("int32"))


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs Clang")
def test_clang_compiles_kernels_for_the_cpu(monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    programs.check_offset(1)
