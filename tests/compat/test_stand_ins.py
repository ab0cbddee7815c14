import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_the_host_stands_in_for_the_gpu():
    tests = Path(__file__).with_name("under_stand_ins.py")
    command = [
        sys.executable,
        "-m",
        "tilewright",
        "run",
        "--device",
        "cpu",
        "-m",
        "pytest",
        "-q",
        "--noconftest",
        tests,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout + result.stderr
