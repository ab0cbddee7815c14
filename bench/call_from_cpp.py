"""Builds call_from_cpp.cpp against the library that Python has loaded, and runs it: python -m bench.call_from_cpp"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from tilewright import gpu


def main() -> None:
    source = Path(__file__).with_suffix(".cpp")
    library = Path(re.findall(r"/.*/libtilewright\.so", Path("/proc/self/maps").read_text())[0])
    flags = ["-std=c++20", "-O2", f"-I{source.parents[1] / 'include'}", f"-Wl,-rpath,{library.parent}"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["c++", *flags, source, library, "-o", f"{folder}/call"], check=True)
        subprocess.run([f"{folder}/call"], env=os.environ | {"TILEWRIGHT_NVRTC": gpu.nvrtc_info().path}, check=True)


if __name__ == "__main__":
    main()
