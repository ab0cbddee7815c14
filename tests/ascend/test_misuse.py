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
    "with T.SimdVF():\n T.simd.vfoo": "T.simd.vfoo is not supported",
    "with T.SimdVF():\n T.simd.alloc_local(2, 'int32')[2]": "not in an array of [2] registers",
    "if n > 0: T.ascend_set_copy_pad_value(1, 'float32')\nT.copy(A, x, data_select=True)": "no value to pad with",
    "T.gemm_blockscaled": "T.gemm_blockscaled is not supported",
    "T.set_atomic('add', 'float16')\nT.copy(x, A)": "was given float16, but A holds float32",
    "T.set_atomic('add', 'uint8')": "cannot accumulate uint8",
    "T.set_atomic('or', 'int32')": "cannot accumulate by 'or'",
    "if n > 0:\n T.set_atomic('add', 'float32')": "would depend on the way taken",
    "T.ascend_get_buf('PIPE_V', 0, True)": "a lock that does not block",
    "T.AscendTileScheduler": "no scheduler classes",
    "T.ascend_set_flag('V_M', 0)": "no core has both PIPE_V and PIPE_M",
    "T.ascend_cross_core_set_flag(3, 'PIPE_V', 0)": "no cross-core mode 3",
    "T.ascend_cross_core_set_flag(2, 'PIPE_V', 0)": "launch it with T.MixedKernel",
    "T.alloc_l0c((16, 16), 'float16')": "L0C cannot hold float16",
    "T.alloc_l1((16,), 'float16')": "at least two extents",
    "T.dual_copy(A, x)": "to be half the other",
}
CUBE = """a, b = T.alloc_l1((32, 64), 'float16'), T.alloc_l0b((32, 64), 'float16')
c = T.alloc_l0c((32, 32), 'float32')
"""
CUBE_MISTAKES = {
    "T.gemm(a, a, c)": "the operands of T.gemm disagree",
    "T.gemm(a, b, c, transpose_B=True)": "cannot multiply L1 by L0B into L0C",
    "T.gemm(a[:16, :], a, c[16:, :], transpose_B=True)": "must start at the first row",
    "T.gemm(a[:, 8:24], a[:, :16], c, transpose_B=True)": "must be a multiple of 16 elements",
    "T.copy(H[0, 0], b)": "nothing copies from H in GM",
    "T.copy(H[:, :8], a[:4, :8])": "a copy into part of",
    "T.copy(H[0, 0], T.view(a, (64, 32)))": "has no other views",
    "T.dual_copy(c, T.alloc_shared((16, 32), 'float16'))": "cannot convert float32 to float16",
    "with T.SimtVF():\n x[0] = c[0, 0]": "which only T.gemm and copies",
    "if x[0] > 0:\n T.gemm(a, a, c, transpose_B=True)": "no core can run this",
    "with T.Cube():\n T.copy(A, x)": "no core can run this",
    "with T.Cube():\n n = 1\nx[n] = 0": "no core can run this",
}
MISTAKES |= {CUBE + body: message for body, message in CUBE_MISTAKES.items()}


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
    assert "needs 131072 bytes of L0A" in error_of(tmp_path, "T.alloc_l0a((256, 250), 'float16')")
