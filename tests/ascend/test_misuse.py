"""Each mistake is refused at its line, with a way out."""

import runpy

import pytest

import tilewright

PROGRAM = """
import tilewright.ascend.language as T

@T.prim_func
def main(A: T.Tensor((256,), "float32"), H: T.Tensor((4, 64), "float16")):
    with T.Kernel({launch}):
        x = T.alloc_shared((256,), "float32")
        n = T.alloc_var("int32")
        {body}
"""

# The last line of each is the wrong one.
MISTAKES = {
    "with T.SimtVF():\n with T.SimdVF(): pass": "cannot be inside another",
    "for i in T.Parallel(8): x[i] = 0": "need a vector function",
    "T.simd.pset(32)": "must be inside T.SimdVF",
    "with T.SimtVF():\n T.simd.vld(x[0])": "must be inside T.SimdVF",
    "with T.SimdVF():\n T.simd.vld(A[0])": "A is in GM",
    "with T.SimdVF():\n x[0] = A[0]": "A is in GM",
    "with T.SimdVF():\n v = T.simd.vld(x[0])\nwith T.SimdVF():\n T.simd.vsts(x[0], v)": "after the vector function",
    "with T.SimtVF():\n n = 1": "cannot assign to it",
    "x[T.get_thread_binding()] = 1": "only a SIMT function has threads",
    "T.copy(H[0, :], x[:64])": "cannot convert float16 to float32",
    "T.copy(A[:8], x[3:11])": "multiple of 32 bytes",
    "with T.SimdVF():\n T.simd.vld(x[3])": "multiple of 32 bytes",
    "with T.SimdVF():\n T.simd.vadd(T.simd.vld(x[0]), T.simd.vdup(1, 'int32'))": "not a register of int32",
    "with T.SimdVF():\n T.simd.vintlv": "T.simd.vintlv is not supported",
    "T.alloc_l1((16, 16), 'float16')": "T.alloc_l1 is not supported",
    "T.ascend_set_flag('MTE2_M', 0)": "not a pipe of a vector core",
    "T.ascend_cross_core_set_flag(2, 'PIPE_V', 0)": "mode 2 is not supported",
}


def error_of(tmp_path, body, launch="2"):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM.format(launch=launch, body=body.replace("\n", "\n        ")))
    with pytest.raises(tilewright.CompileError) as error:
        runpy.run_path(str(path))
    assert "help:" in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("body", MISTAKES)
def test_mistakes(tmp_path, body):
    message, line = error_of(tmp_path, body), 9 + body.count("\n")
    assert MISTAKES[body] in message and f"program.py:{line}:" in message


def test_mistakes_of_a_kernel(tmp_path):
    assert "program.py:6: error: an Ascend kernel has no threads" in error_of(tmp_path, "pass", "2, threads=128")
    assert "one extent" in error_of(tmp_path, "pass", "2, 2")
    big = "big = T.alloc_shared((28 * 1024,), 'float32')\nT.annotate_buffer_versions({big: 2})\n"
    message = error_of(tmp_path, big + "with T.SimtVF(): pass")
    assert "needs 230400 bytes of UB" in message and "has 221184" in message and "big: 2 versions" in message
