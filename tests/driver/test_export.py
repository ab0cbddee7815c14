"""Exported kernels, built and called from C."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

import tilewright
import tilewright.language as T
from tests.driver import programs


def run_from_c(kernel, folder, body, *links):
    """Builds the export as its header says, and gives what a C `main` with this body prints."""
    header, *_ = kernel.export(folder)
    includes = f'#include <complex.h>\n#include <stdio.h>\n#include "{header.name}"'
    (folder / "main.c").write_text(f"{includes}\nint main(void) {{\n{body}\nreturn 0;\n}}\n")
    for command in [
        [*shlex.split(re.search(r"c\+\+ -std.*", header.read_text())[0]), "-Wall", "-Wextra", "-Werror"],
        ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-c", "main.c"],
    ]:
        subprocess.run(command, cwd=folder, check=True)
    subprocess.run(["c++", "-pthread", *folder.glob("*.o"), *links, "-o", folder / "main"], check=True)
    return subprocess.run([folder / "main"], capture_output=True, text=True, check=True).stdout.splitlines()


def mirror():
    """It has a dynamic size, a scalar, scratch, a grid barrier, two kernels, a precondition and an assertion."""
    n = T.dynamic("n")

    @T.prim_func
    def main(X: T.Tensor((n,), "float32"), double: T.float32, Y: T.Tensor((n,), "float32")):
        S = T.alloc_global((n,), "float32")
        with T.Kernel(n, threads=1) as i:
            T.assume(n % 2 == 0)
            T.device_assert(X[i] >= 0, 'a "negative" */ 100%')
            S[i] = X[i] * double
            T.sync_grid()
            Y[i] = S[n - 1 - i]
        with T.Kernel(T.ceildiv(n, 4), threads=32) as b:
            for i in T.Parallel(4):
                Y[b * 4 + i] += 1

    return main


def test_a_cpu_kernel_runs_from_c_and_refuses_wrong_arguments(tmp_path):
    folder = tmp_path / "with a space"
    lines = run_from_c(
        tilewright.compile(mirror(), out_idx=-1, target="cpu"),
        folder,
        r"""
        float x[6] = {0, 1, 2, 3, 4, 5}, y[6] = {0};
        const char* error = "";
        int status;
        #define TRY(...) status = main_kernel(__VA_ARGS__, &error); printf("%d %s\n", status, error)
        TRY(x, 2, y, 0);
        TRY(NULL, 2, y, 6);
        TRY(x, 2, y, -2);
        TRY(x, 2, y, 5);
        TRY(x, 2, x + 1, 4);
        printf("%g %g\n", x[1], y[0]);
        if (main_kernel(x, 2, y, 6, NULL) == 0) printf("%g %g %g\n", y[0], y[1], y[5]);
        x[3] = -1;
        TRY(x, 2, y, 6);
        """,
    )
    assert lines[:3] == ["0 ", "1 main_kernel: X is NULL", "1 main_kernel: n is negative"]
    assert lines[3].startswith("1 main_kernel: ") and "n % 2 == 0" in lines[3]
    assert lines[4:7] == ["1 main_kernel: Y is written, and overlaps X", "1 0", "11 9 1"]
    assert any(re.match(r'3 main_kernel: .*test_export.py:\d+.*a "negative" \*/ 100%', line) for line in lines[7:])


def test_names_may_be_macros_and_calls_share_their_threads(tmp_path, monkeypatch):
    @T.prim_func
    def main(I: T.Tensor((T.dynamic("EDOM"),), "float32"), BUFSIZ: T.float16, error: T.int8, 数: T.bool):
        with T.Kernel(I.shape[0], threads=1) as i:
            I[i] += BUFSIZ + error + 数

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    body = r"""
        float x[50] = {0};
        char line[256];
        FILE* status;
        for (int call = 0; call < 10; ++call) main_kernel(x, 0x3800 /* a half */, -4, true, 50, NULL);
        printf("%g %g\n", x[0], x[49]);
        for (status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);) printf("%s", line);
        """
    lines = run_from_c(tilewright.compile(main, target="cpu"), tmp_path, body)
    assert lines[0] == "-25 -25"
    assert f"Threads:\t{min(len(os.sched_getaffinity(0)), 2)}" in lines
    reckless = ["c++", "-std=c++20", "-ffast-math", "-E", tmp_path / "main_kernel_blocks.cpp"]
    assert "wrong results with -ffast-math" in subprocess.run(reckless, capture_output=True, text=True).stderr


def test_a_cuda_export_builds_with_no_toolkit(tmp_path):
    kernel = tilewright.compile(mirror(), target="cuda -arch=sm_80")
    body = "const char* error; main_kernel(NULL, 2, NULL, 2, NULL, &error); puts(error);"
    assert run_from_c(kernel, tmp_path, body) == ["main_kernel: X is NULL"]
    assert "sm_80" in (tmp_path / "main_kernel.h").read_text()


@pytest.mark.gpu
def test_an_exported_product_runs_from_c_on_the_gpu(tmp_path):
    lines = run_from_c(
        tilewright.compile(programs.product(200, 264, 136), target="cuda"),
        tmp_path,
        r"""
        extern int cuInit(unsigned), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*),
            cuMemAlloc_v2(void**, size_t), cuMemsetD16_v2(void*, uint16_t, size_t),
            cuMemcpyDtoH_v2(void*, void*, size_t);
        static float c[200 * 264];
        void *context, *A, *B, *C;
        const char* error = "";
        int status, right = 0;
        cuInit(0); cuDevicePrimaryCtxRetain(&context, 0); cuCtxSetCurrent(context);
        cuMemAlloc_v2(&A, 200 * 136 * 2); cuMemAlloc_v2(&B, 136 * 264 * 2); cuMemAlloc_v2(&C, sizeof c);
        cuMemsetD16_v2(A, 0x3c00, 200 * 136); /* ones */
        cuMemsetD16_v2(B, 0x4000, 136 * 264); /* twos */
        status = product_kernel(A, B, C, NULL, &error);
        cuMemcpyDtoH_v2(c, C, sizeof c);
        for (int i = 0; i < 200 * 264; ++i) right += c[i] == 272;
        printf("%d %d %s\n", status, right, error);
        """,
        next(word for word in Path("/proc/self/maps").read_text().split() if "/libcuda.so" in word),
    )
    assert lines == [f"0 {200 * 264} "]


def test_an_export_replaces_only_its_own_files(tmp_path):
    kernel = tilewright.compile(programs.offset(1), target="cpu")
    assert kernel.export(tmp_path, "shift") == kernel.export(tmp_path, "shift")
    (tmp_path / "mine.cpp").write_text("precious")
    with pytest.raises(ValueError, match="mine.cpp exists and is not an export"):
        kernel.export(tmp_path, "mine")
    assert (tmp_path / "mine.cpp").read_text() == "precious" and not (tmp_path / "mine.h").exists()
    with pytest.raises(ValueError, match="`../up` cannot be the name of a C function"):
        kernel.export(tmp_path, "../up")
    with pytest.raises(ValueError, match="`read` cannot be the name of a C function here; `read_1` can"):
        kernel.export(tmp_path, "read")


def test_a_cpu_export_has_exact_functions_for_approximate_ones(tmp_path):
    @T.prim_func
    def sigmoid(X: T.Tensor((1,), "float32")):
        with T.Kernel(1, threads=1):
            X[0] = T.fast_rcp(1 + T.__exp(-X[0]))

    kernel = tilewright.compile(sigmoid, target="cpu")
    assert "__exp" not in "".join(file.read_text() for file in kernel.export(tmp_path) if "blocks" in file.name)
