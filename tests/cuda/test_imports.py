"""The user's own names, and their CUDA source, which takes the usual types for granted."""

import numpy as np
import pytest

import tilewright
import tilewright.language as T

INTEGERS = """
__device__ uint32_t swap_halves(const uint8_t* bytes) {
  const uint word = *(const uint*)bytes;
  return word << 16 | word >> 16;
}
"""

HALVES = """
__device__ void twice(half* x) { *x = __hadd(*x, *x); }
__device__ half_t plus_one(half_t x) { return __hadd(x, __float2half(1)); }
"""


@T.prim_func
def swap(X: T.Tensor(4, "uint8"), Y: T.Tensor(1, "uint32")):
    with T.Kernel(1, threads=1, prelude=INTEGERS):
        uint = T.alloc_local(4, "uint8")  # a name that the source needs for itself
        T.copy(X, uint)
        Y[0] = T.call_extern("uint32", "swap_halves", T.access_ptr(uint, "r"))


@T.prim_func
def odd(X: T.Tensor(32, "float16")):
    with T.Kernel(1, threads=32, prelude=HALVES):
        t = T.get_thread_binding()
        T.call_extern("handle", "twice", T.address_of(X[t]))
        X[t] = T.call_pure_extern("float16", "plus_one", X[t])


def test_integer_types_need_no_header():
    source = tilewright.compile(swap, target="cuda").get_kernel_source()
    assert "using uint = unsigned;" in source
    assert "#include" not in source


@pytest.mark.gpu
def test_values_reach_the_source():
    assert tilewright.compile(swap, out_idx=-1, target="cuda")(np.arange(4, dtype=np.uint8))[0] == 0x01000302
    x = np.arange(32, dtype=np.float16)
    tilewright.compile(odd, target="cuda")(x)
    assert x.tolist() == list(range(1, 64, 2))


def test_names_that_cuda_has_taken_still_compile():
    @T.prim_func
    def main(STD: T.Tensor(32, "float32"), threadIdx: T.Tensor(32, "float32"), größe: T.Tensor(32, "float32")):
        with T.Kernel(1, threads=32):
            for register in T.Parallel(32):
                expf = T.exp(STD[register])
                größe[register] = T.exp(expf) + threadIdx[register]

    assert "STD_1[" in tilewright.compile(main, target="cuda").get_kernel_source()


def test_a_header_may_include_those_of_tilelang_for_their_types(tmp_path):
    (tmp_path / "halves.h").write_text(
        "#include <cstdint>\n#include <tl_templates/cuda/common.h>\n"
        "TL_DEVICE void widen(const fp8_e4_t* from, half_t* to) { half_t h(*from); __builtin_memcpy(to, &h, 2); }\n"
        "TL_DEVICE std::uint32_t where(void* p) { return smem_ptr_to_uint(p); }\n"
    )

    def compile_call_of(name):
        @T.prim_func
        def program(X: T.Tensor(1, "float8_e4m3fn"), Y: T.Tensor(1, "float16")):
            with T.Kernel(1, threads=1):
                T.call_extern("handle", name, X.access_ptr("r"), Y.access_ptr("w"))

        return tilewright.compile(program, target="cuda", compile_flags=["-include", str(tmp_path / "halves.h")])

    assert "(__half*)" in compile_call_of("widen").get_kernel_source()
    with pytest.raises(tilewright.CompileError, match=r"help: TileLang's C\+\+ templates"):
        compile_call_of("tl::gemm_ss<64, 64>")
