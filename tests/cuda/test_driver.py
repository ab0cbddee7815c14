"""Our use of the CUDA driver, checked with no GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CUDA_HEADERS = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(not (CUDA_HEADERS / "cuda.h").exists(), reason="needs the CUDA toolkit's headers")
def test_our_declarations_agree_with_nvidias():
    source = HERE.parents[1] / "src"
    run("c++", "-std=c++20", "-fsyntax-only", f"-I{source}", f"-I{CUDA_HEADERS}", HERE / "check_declarations.cc")


@pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")
def test_against_a_stand_in():
    run(sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", HERE / "stand_in_cases.py")
