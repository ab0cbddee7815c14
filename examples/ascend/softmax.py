"""Softmax over rows, in the SIMD registers of an Ascend vector core. It prints its Ascend C."""

import numpy as np

import tilewright
import tilewright.ascend.language as T

LANES = 64  # float32 values in a register


def softmax(columns: int, cores: int = 8):
    rows = T.dynamic("rows")
    registers = -(-columns // LANES)

    @T.prim_func
    def softmax_rows(X: T.Tensor((rows, columns), "float32"), Y: T.Tensor((rows, columns), "float32")):
        with T.Kernel(cores) as core:
            x = T.alloc_shared((registers * LANES,), "float32")
            y = T.alloc_shared((registers * LANES,), "float32")
            T.annotate_buffer_versions({x: 2, y: 2})  # so that the next row loads while this one is computed

            for wave in T.Pipelined(T.ceildiv(rows - core, cores), num_stages=2):
                row = wave * cores + core
                T.copy(X[row, :], x[:columns])
                with T.SimdVF():
                    peaks = T.simd.alloc_var("float32")
                    peaks = T.simd.vdup(-T.infinity("float32"), "float32")
                    for i in T.serial(registers):
                        real = T.simd.update_mask(columns - i * LANES)
                        peaks = T.simd.vmax(peaks, T.simd.vld(x[i * LANES]), real, mode="MODE_MERGING")
                    peak = T.simd.vdupv(T.simd.vcmax(peaks))

                    sums = T.simd.alloc_var("float32")
                    sums = T.simd.vdup(0, "float32")
                    for i in T.serial(registers):
                        real = T.simd.update_mask(columns - i * LANES)
                        sums = T.simd.vadd(sums, T.simd.vexpdif(T.simd.vld(x[i * LANES]), peak, real))
                    total = T.simd.vdupv(T.simd.vcadd(sums))

                    for i in T.serial(registers):
                        powers = T.simd.vexpdif(T.simd.vld(x[i * LANES]), peak)
                        T.simd.vsts(y[i * LANES], T.simd.vdiv(powers, total))
                T.copy(y[:columns], Y[row, :])

    return softmax_rows


def main() -> None:
    x = np.random.default_rng(0).normal(size=(37, 1000)).astype(np.float32) * 5
    powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    for target in ("cpu", "ascend"):  # native code, and then the emitted source in the host model
        kernel = tilewright.compile(softmax(x.shape[1]), out_idx=-1, target=target)
        np.testing.assert_allclose(kernel(x), powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)
    print(kernel.get_kernel_source())


if __name__ == "__main__":
    main()
