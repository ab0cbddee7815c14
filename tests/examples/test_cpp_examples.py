"""The examples of the embedded language, built against the library that Python has loaded."""

import functools
import re
import runpy

import pytest

import tilewright
from tests import native


def python_gemm_source():
    function = runpy.run_path(str(native.ROOT / "examples/gemm.py"))["gemm"].get_tir(200, 136, 264)
    return tilewright.compile(function, out_idx=-1, target="cuda").get_kernel_source()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp")

    @functools.cache
    def build(name):
        return native.build(native.ROOT / "examples/cpp" / f"{name}.cpp", folder / name)

    def run(name, target, *more):
        return native.run(build(name), target, *more, cuda=target.startswith("cuda"))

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
