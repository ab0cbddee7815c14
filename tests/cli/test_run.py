import os
import subprocess
import sys
import textwrap

import pytest

from tilewright import env

PROGRAM = """
import sys
import numpy as np
import tilelang
import tilelang.language as T

@tilelang.jit(target="cuda")
def twice(X):
    X: T.Tensor((3,), "int32")
    Y = T.empty((3,), "int32")
    with T.Kernel(1):
        for i in T.Parallel(3):
            Y[i] = X[i] * 2
    return Y

print(__name__, twice(np.arange(3, dtype="int32")), sys.argv[1:])
"""


@pytest.fixture
def run(tmp_path):
    def run(*arguments, path=()):
        folders = [*map(str, path), *map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(":")))]
        return subprocess.run(
            [sys.executable, "-m", "tilewright", "run", *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": ":".join(folders)},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize("form", [["my program.py"], ["-m", "my program"], ["-c", PROGRAM]], ids=["file", "-m", "-c"])
def test_runs_a_tilelang_program_with_its_own_arguments(run, tmp_path, form):
    (tmp_path / "my program.py").write_bytes(b"\xef\xbb\xbf" + PROGRAM.replace("\n", "\r\n").encode())
    result = run("--device", "cpu", *form, "--device", "x", "--", "-c")
    assert result.stdout == "__main__ [0 2 4] ['--device', 'x', '--', '-c']\n", result.stderr
    assert "kernels run on the CPU" in result.stderr


def test_explains_each_kernel_at_exit(run):
    result = run("--device", "sim", "--explain", "-c", PROGRAM)
    assert result.stdout == "__main__ [0 2 4] []\n"
    assert "twice" in result.stderr and "128 threads" in result.stderr


def test_wins_over_an_installed_tilelang_in_children_too(run, tmp_path):
    site = tmp_path / "site"
    (site / "tilelang").mkdir(parents=True)
    (site / "tilelang" / "__init__.py").write_text("raise SystemExit('the other one')")
    (site / "sitecustomize.py").write_text("import sys; sys.customized = True")
    (tmp_path / "child.py").write_text(
        textwrap.dedent("""
            import os, sys
            assert "tilewright" not in sys.modules
            import tilelang.jit, tilewright, tvm
            from tilelang import language, tvm as inner
            from tilelang.env import env
            from tilelang.jit import JITImpl, JITKernel
            assert language is tilewright.language and tilelang.jit is tilewright.jit and callable(tilelang.jit)
            assert tvm is inner and tvm.DataType("float16").bits == 16
            assert env.TILELANG_CACHE_DIR == os.environ["TILEWRIGHT_CACHE_DIR"]
            print(tilelang.__version__, os.environ["TILEWRIGHT_DEVICE"], sys.customized)
        """)
    )
    result = run(
        "--device=sim", "-c", "import subprocess, sys; subprocess.run([sys.executable, 'child.py'])", path=[site]
    )
    assert result.stdout == "0.1.15 sim True\n", result.stderr


def test_alias_from_inside_a_program_replaces_a_loaded_tilelang():
    code = (
        "import sys, tilewright; sys.modules['tilelang'] = sys.modules['tilelang.language'] = sys; "
        "tilewright.alias_tilelang(); import tilelang.language as T; print(T.__name__); import tilelang.nonsense"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "tilewright.language\n"
    assert "has no module 'tilelang.nonsense'" in result.stderr


def test_auto_says_when_it_falls_back_and_passes_on_the_exit_status(run):
    result = run("-c", "raise SystemExit(7)")
    assert result.returncode == 7
    assert ("no GPU was found" in result.stderr) == (not env.gpus())


@pytest.mark.parametrize(("arguments", "message"), [([], "say what to run"), (["--device", "gpu", "x.py"], "gpu")])
def test_bad_usage_gets_a_message(run, arguments, message):
    result = run(*arguments)
    assert result.returncode != 0 and message in result.stderr and "Traceback" not in result.stderr
