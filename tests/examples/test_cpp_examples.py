"""The examples of the embedded language, built against the library that Python has loaded."""

import functools
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest

import tilewright
from tilewright import gpu

ROOT = Path(__file__).parents[2]


def loaded(library):
    found = re.search(rf"/.*/{library}\.so.*", Path("/proc/self/maps").read_text())
    return Path(found[0]) if found else None


def python_gemm_source():
    function = runpy.run_path(str(ROOT / "examples/gemm.py"))["gemm"].get_tir(200, 136, 264)
    return tilewright.compile(function, out_idx=-1, target="cuda").get_kernel_source()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, library = tmp_path_factory.mktemp("cpp"), loaded("libtilewright")

    @functools.cache
    def build(name):
        flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", f"-Wl,-rpath,{library.parent}"]
        source = ROOT / "examples/cpp" / f"{name}.cpp"
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, library, "-o", folder / name], check=True)
        return folder / name

    def run(name, target, *more):
        environment = dict(os.environ)
        if target.startswith("cuda"):  # a C++ program does not look in Python's packages
            environment["TILEWRIGHT_NVRTC"] = gpu.nvrtc_info().path
        done = subprocess.run(
            [build(name), target, *more], env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("name", ["vector_add", "gemm", "attention"])
def test_example_matches_a_plain_loop(run, name, target):
    assert "elements match a plain loop" in run(name, target)


def without_names(source):
    """The tokens, less line marks, with each int variable replaced by the position of its declaration."""
    tokens, declared = re.findall(r"\w+|\S", re.sub(r"#line .*\n", "", source)), {}
    for position, token in enumerate(tokens):
        if tokens[position - 1] == "int":
            declared[token] = position
        yield declared.get(token, token)


def test_gemm_gives_the_same_device_code_as_in_python(run):
    source = python_gemm_source()
    assert "wgmma" in source or "mma.sync" in source
    assert list(without_names(run("gemm", "cuda", "--source"))) == list(without_names(source))
