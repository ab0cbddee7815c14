"""Builds and runs C++ programs against the library that this process has loaded."""

import os
import subprocess
from pathlib import Path

from tilewright import gpu

ROOT = Path(__file__).parents[1]


def library():
    mapped = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    return next(Path(path) for path in mapped if path.endswith("/libtilewright.so"))


def build(source, program):
    warnings = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]
    flags = ["-std=c++20", *warnings, f"-I{ROOT}/include", f"-Wl,-rpath,{library().parent}"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, library(), "-o", program], check=True)
    return program


def run(program, *arguments, cuda=False):
    """What it prints. A C++ program does not look in Python's packages, so it is told where NVRTC is."""
    nvrtc = {"TILEWRIGHT_NVRTC": gpu.nvrtc_info().path} if cuda else {}
    done = subprocess.run([program, *arguments], env=os.environ | nvrtc, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
