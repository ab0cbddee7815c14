"""Spellings from TVM that libraries still use."""

import numpy as np
from numpy.testing import assert_array_equal

import tilewright as tw
import tilewright.language as T


def test_branches_and_loops_written_with_with(target):
    @tw.jit(target=target)
    def program(X: T.Tensor((32,), "int32")):
        Y = T.empty((32,), "int32")
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            halvings, left = T.alloc_var("int32"), T.alloc_var("int32", X[t])
            with T.While(left > 1):
                left = T.FloorDiv(left, 2)
                halvings += 1
            with T.If(T.FloorMod(t, 2) == 0):
                with T.Then():
                    Y[t] = halvings
                with T.Else():
                    Y[t] = T.Max(t, T.IntImm("int32", 9))
            with T.If(t == 3), T.Then(), T.attr("default", "async_scope", 1):
                Y[t] = -1
        return Y

    t = np.arange(32, dtype=np.int32)
    expected = np.where(t % 2, np.maximum(t, 9), np.log2(t + 1).astype(int))
    expected[3] = -1
    assert_array_equal(program(t + 1), expected)


def test_pointers_from_flat_offsets(target):
    @tw.jit(target=target)
    def program(X: T.Tensor((4, 24), "float16")):
        Y = T.empty((4, 32), "float16")
        with T.Kernel(1, threads=32):
            S = T.alloc_shared((4, 32), "float16")
            for i, j in T.Parallel(4, 4):
                to = T.tvm_access_ptr(T.type_annotation("float16"), S.data, i * 32 + j * 8, 8, 2)
                source = X.access_ptr("r", offset=i * 24 + j * 8)
                T.ptx_cp_async(to, source, 8, predicate=j < 3)
            T.ptx_commit_group()
            T.ptx_wait_group(0)
            T.copy(S, Y)
        return Y

    x = np.arange(96, dtype=np.float16).reshape(4, 24)
    assert_array_equal(program(x), np.pad(x, [(0, 0), (0, 8)]))


def test_helpers_that_build_scalars_with_tvm(target):
    from tilewright.tvm import tirx

    def nibble(byte: tirx.PrimExpr, position):
        return (byte >> tirx.Cast("uint8", position * 4)) & tirx.const(15, "uint8")

    @tw.jit(target=target)
    def program(X: T.Tensor((2,), "uint8")):
        Y = T.empty((4,), "int32")
        with T.Kernel(1):
            for i in T.Parallel(4):
                Y[i] = nibble(X[i // 2], i % 2)
        return Y

    assert_array_equal(program(np.uint8([0x21, 0xF7])), [1, 2, 7, 15])


def test_statements_and_operators_as_functions(target):
    from tilewright.language.kernel import KernelLaunchFrame
    from tilewright.tvm import tirx

    def write(Y, t, value):  # a plain helper
        T.buffer_store(Y, value, [t, KernelLaunchFrame.Current().get_thread_extents()[0] - 8])

    @tw.jit(target=target)
    def program(Y: T.Tensor((8, 1), "int32")):
        with T.Kernel(1, threads=8):
            t = T.get_thread_binding()
            for i in range(5):
                with T.If(tirx.any(T.EQ(i, 0), tirx.all(T.GT(t, 5), T.GE(i, 1), T.NE(i, 3)))), T.Then():
                    T.continue_loop()
                write(Y, t, 100 * i + 10 * T.Div(t - 4, 3) + T.Mod(t - 4, 3))
                T.break_loop()

    y = np.zeros((8, 1), np.int32)
    program(y)
    assert y[:, 0].tolist() == [89, 90, 98, 99, 100, 101, 302, 310]
    assert [parameter.name for parameter in program.get_tir().params] == ["Y"]
    assert isinstance(T.IntImm("int8", 3), tirx.IntImm)
    assert not isinstance(T.FloatImm("float32", 3), tirx.IntImm)
