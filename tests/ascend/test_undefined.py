"""What the host model lets a kernel do with undefined data, and what it reports."""

import inspect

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
                if use == 18:
                    value = S.vsel(value, zero, S.alloc_var("bool"))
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


def test_zeroed_scratch_is_defined():
    @T.prim_func
    def count(Y: T.Tensor((1,), "int32")):
        Zeros = T.alloc_global((8,), "int32", zeroed=True)
        with T.Kernel(1):
            Y[0] = Zeros[3] + 1

    assert tilewright.compile(count, out_idx=[0], target="ascend")().tolist() == [1]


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
        (18, "to Y depends on undefined data", "T.copy(y, Y)"),
    ],
)
def test_faults(kernel, use, message, line):
    with pytest.raises(tilewright.KernelFault, match=f"(?s){message}") as fault:
        kernel(np.ones(GIVEN, np.float32), np.zeros(64, np.float32), use)
    assert line in str(fault.value)


def line_of(text, function):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


def with_fragments(X: T.Tensor((64,), "float32"), Y: T.Tensor((64,), "float32"), use: T.int32):
    with T.Kernel(1):
        x, y = T.alloc_shared((64,), "float32"), T.alloc_shared((64,), "float32")
        T.copy(X, x)
        with T.SimtVF(threads=32):
            least = T.alloc_fragment((64,), "float32")
            for i in T.Parallel(64):
                if use != 1 or i < 63:
                    least[i] = 2
            for i in T.Parallel(64):
                y[i] = T.min(least[i], x[i])
        for step in T.serial(2):
            with T.SimdVF():
                total = T.alloc_fragment((64,), "float32")
                if use != 2 or step == 0:
                    T.fill(total, 1)
                for i in T.Parallel(64):
                    y[i] += total[i]
                S.vsts(x[0], S.vdup(0, "float32"))
        T.copy(y, Y)


def test_a_fragment_that_is_read_before_it_is_written():
    kernel = tilewright.compile(T.prim_func(with_fragments), target="ascend")
    x, y = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    kernel(x, y, 0)
    assert (y == np.minimum(x, 2) + 2).all()
    for use, text, what in [(1, "T.min(", "least before it is written"), (2, "+= total", "undefined bytes of total")]:
        with pytest.raises(tilewright.KernelFault, match=f"line {line_of(text, with_fragments)} reads {what}"):
            kernel(x, y, use)


def with_versions(X: T.Tensor((6, 64), "float32"), Y: T.Tensor((6, 64), "float32"), use: T.int32):
    with T.Kernel(1):
        x, total = T.alloc_shared((64,), "float32"), T.alloc_shared((64,), "float32")
        T.annotate_buffer_versions({x: 2, total: 2})
        for step in T.Pipelined(6, num_stages=2):
            width = T.if_then_else(use == 0 and step == 5, 8, 64)
            T.copy(X[step, :width], x[:width])
            if use != 2 or step < 2:
                with T.SimdVF():
                    row = S.vmuls(S.vld(x[0]), 2, S.update_mask(width))
                    if use == 1 and step >= 2:
                        S.vsts(total[0], S.vadd(S.vld(total[0]), row))
                    else:
                        S.vsts(total[0], row)
            T.copy(total, Y[step, :])


def test_state_that_is_carried_in_a_tile_with_versions():
    kernel = tilewright.compile(T.prim_func(with_versions), target="ascend")
    x, y = np.ones((6, 64), np.float32), np.zeros((6, 64), np.float32)
    kernel(x, y, 0)  # the last step masks out what the earlier ones left in x
    assert y.ravel().tolist() == [2] * (5 * 64 + 8) + [0] * 56
    for use, text in [(1, "S.vld(total"), (2, "T.copy(total")]:
        note = f"line {line_of(text, with_versions)} reads what an earlier iteration wrote to total"
        with pytest.raises(tilewright.KernelFault, match=f"(?s)to Y depends on undefined.*{note}.*give it one version"):
            kernel(x, y, use)
