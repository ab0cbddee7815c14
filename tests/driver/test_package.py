"""A CMake project outside the tree builds against the installed library, and runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import native

CMAKE = shutil.which("cmake", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    if not CMAKE or sys.platform != "linux":
        pytest.skip("needs CMake, and /proc to find the library")
    folder = tmp_path_factory.mktemp("package")
    libraries = native.library().parent
    prefix = libraries.parent  # of a wheel
    if (libraries / "cmake_install.cmake").exists():
        prefix = folder / "prefix"
        subprocess.run([CMAKE, "--install", libraries, "--prefix", prefix], check=True)
    project = Path(__file__).with_name("package")
    subprocess.run([CMAKE, "-S", project, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run([CMAKE, "--build", folder / "build"], check=True)
    return folder / "build/user"


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_compiles_calls_and_times(user, target):
    assert native.run(user, target, cuda=target == "cuda").splitlines() == [
        "2 4 6",
        "scale: X must hold float32, not float16",
        "5 of 12 calls timed",  # after one to load it, five to estimate and one to warm up
    ]
