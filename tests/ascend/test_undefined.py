"""What the host model lets a kernel do with undefined data, and what it reports."""

import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T

S = T.simd
GIVEN = 37  # of the 64 elements in x. The load writes junk up to 40, and the rest is never written.


@pytest.fixture(scope="module")
def kernel():
    @T.prim_func
    def uses(X: T.Tensor((GIVEN,), "float32"), Y: T.Tensor((64,), "float32"), use: T.int32):
        Kept = T.alloc_global((64,), "float32")
        with T.Kernel(1):
            x, y = T.alloc_shared((64,), "float32"), T.alloc_shared((64,), "float32")
            T.copy(X, x[:GIVEN])
            if use == 2 or use == 17:
                T.copy(x, Kept)
                T.copy(Kept, x)
            if use == 3:
                T.copy(X, x[:GIVEN], pad_value=0)
            with T.SimdVF():
                real, zero, value = S.update_mask(GIVEN), S.vdup(0, "float32"), S.alloc_var("float32")
                if use != 15:
                    value = S.vadd(S.vsel(S.vld(x[0]), zero, real), S.vld(x[0]), real)
                if use == 1 or use == 10 or use == 17:
                    value = S.vmuls(S.vld(x[0]), 2)
                if use == 3 or use == 11:
                    value = S.vmuls(S.vld(x[0]), 2, S.update_mask(40))
                if use == 12:
                    indices = S.vand(T.reinterpret(S.vld(x[0]), "uint32x64"), S.vdup(7, "uint32"))
                    value = S.vadd(value, S.vgather2(x[0], indices), real)
                if use == 13:
                    S.vsts(y[0], zero, S.vcmps(S.vld(x[0]), -1000, None, "lt"))
                    S.mem_bar("VST_VST")
                S.vsts(y[0], value)
            with T.SimtVF(threads=32):
                for i in T.Parallel(64):
                    if use == 4:
                        held = x[i] * 2
                        y[i] = T.if_then_else(i < GIVEN, held, 0)
                    if use == 16:
                        Y[i] = x[i]
            if use == 14 and x[GIVEN] != 0:
                y[0] = 2
            if use == 1:
                T.copy(y[:GIVEN], Y[:GIVEN])
            elif use == 5:
                T.copy(x, Y)
            elif use != 16:
                T.copy(y, Y)

    return tilewright.compile(uses, target="ascend")


@pytest.mark.parametrize("use", range(5), ids=["masked", "not copied out", "to GM and back", "padded", "not chosen"])
def test_harmless_uses(kernel, use):
    y = np.zeros(64, np.float32)
    kernel(np.ones(GIVEN, np.float32), y, use)
    assert y.tolist() == [2] * GIVEN + [0] * (64 - GIVEN)


def test_a_transfer_may_carry_junk_into_a_tensor(kernel):
    y = np.zeros(64, np.float32)
    kernel(np.ones(GIVEN, np.float32), y, 5)
    assert (y[:GIVEN] == 1).all() and np.isnan(y[GIVEN:]).all()


@pytest.mark.parametrize(
    ("use", "message", "line"),
    [
        (10, "to Y depends on undefined data.*reads undefined bytes of x", "T.copy(y, Y)"),
        (11, "to Y depends on undefined data", "T.copy(y, Y)"),
        (12, "which addresses it touches", "S.vgather2"),
        (13, "which addresses it touches", "S.vsts(y[0], zero"),
        (14, "whether this runs", "y[0] = 2"),
        (15, "to Y depends on undefined data", "T.copy(y, Y)"),
        (16, "to Y depends on undefined data", "Y[i] = x[i]"),
        (17, "to Y depends on undefined data.*reads undefined bytes of x", "T.copy(y, Y)"),
    ],
)
def test_faults(kernel, use, message, line):
    with pytest.raises(tilewright.KernelFault, match=f"(?s){message}") as fault:
        kernel(np.ones(GIVEN, np.float32), np.zeros(64, np.float32), use)
    assert line in str(fault.value)
