"""Races are judged element by element, however the elements are packed into bytes or joined into vectors."""

import numpy as np
import pytest

import tilewright
import tilewright.language as T

FOUR_BITS = ["int4", "float4_e2m1fn", "a view of bytes"]
CODES = np.arange(128, dtype=np.int32) % 5


def four_bit_kernel(kind, memory, stored, loaded, value=lambda i, x: x):
    """In one step, iteration `i` copies from element `loaded(i)` of a buffer of ones and stores at `stored(i)`."""
    dtype = kind if kind != "a view of bytes" else "int4"
    declared = ((256,), dtype) if kind == dtype else ((128,), "uint8")
    blocks, threads = (128, 1) if memory == "blocks" else (1, 128)

    @T.prim_func
    def program(X: T.Tensor(128, "int32"), Y: T.Tensor((2, 256), "int32")):
        tensor = T.alloc_global(*declared)
        with T.Kernel(1):
            T.fill(T.view(tensor, (256,), dtype), 1)
        with T.Kernel(blocks, threads=threads) as block:
            small = T.view(T.alloc_shared(*declared) if memory == "shared" else tensor, (256,), dtype)
            if memory == "shared":
                T.fill(small, 1)
            for lane in T.Parallel(threads):
                i = block + lane
                Y[0, i] = small[loaded(i)]
                small[stored(i)] = value(i, X[i])
            if memory == "shared":
                T.copy(small, T.view(tensor, (256,), dtype))
        with T.Kernel(1):
            T.copy(T.view(tensor, (256,), dtype), Y[1, :])

    return tilewright.compile(program, target="sim")


def run(kernel):
    y = np.zeros((2, 256), np.int32)
    kernel(CODES, y)
    return y


@pytest.mark.parametrize("memory", ["shared", "global", "blocks"])
@pytest.mark.parametrize("kind", FOUR_BITS)
class TestFourBits:
    def test_threads_may_store_the_halves_of_a_byte(self, kind, memory):
        y = run(four_bit_kernel(kind, memory, lambda i: i, lambda i: i))
        assert y[0, :128].tolist() == [1] * 128 and y[1].tolist() == [*CODES, *[1] * 128]

    def test_one_may_read_a_half_while_another_stores_the_other(self, kind, memory):
        y = run(four_bit_kernel(kind, memory, lambda i: 2 * i, lambda i: 255 - 2 * i))
        assert y[0, :128].tolist() == [1] * 128 and y[1, ::2].tolist() == CODES.tolist()

    def test_all_may_store_one_value(self, kind, memory):
        assert run(four_bit_kernel(kind, memory, lambda i: 7, lambda i: 6, lambda i, x: 3))[1, 6:9].tolist() == [
            1,
            3,
            1,
        ]

    @pytest.mark.parametrize("fault", ["two stores", "a load and a store"])
    def test_a_race_names_its_element(self, kind, memory, fault):
        def at_77(other):
            return lambda i: T.if_then_else(i == 3, 77, other(i))

        indices = (at_77(lambda i: i), lambda i: 200) if fault == "two stores" else (lambda i: i, at_77(lambda i: 200))
        element = 38 if kind == "a view of bytes" else 77
        with pytest.raises(tilewright.KernelFault, match=rf"race on \w+\[{element}\]"):
            run(four_bit_kernel(kind, memory, *indices))


def test_an_unwritten_half_is_named():
    @T.prim_func
    def program(Y: T.Tensor(128, "int4")):
        with T.Kernel(1):
            tile = T.alloc_shared(128, "int4")
            for i in T.Parallel(127):
                tile[i] = 1
            T.copy(tile, Y)

    with pytest.raises(tilewright.KernelFault, match=r"unwritten data from tile\[127\] reaches Y\[127\]"):
        tilewright.compile(program, target="sim")(np.zeros(64, np.uint8))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("blocks", [1, 2])
def test_a_vector_may_repeat_one_element_of_another_store(blocks, dtype):
    @T.prim_func
    def program(X: T.Tensor(16, dtype), first: T.int32, Y: T.Tensor(16, dtype)):
        with T.Kernel(blocks, threads=64 // blocks) as block:
            who = block * 32 + T.get_thread_binding()
            if who == 0:
                Y[5] = first
            if who == 32:
                for i in T.vectorized(16):
                    Y[i] = X[i]

    options = {tilewright.PassConfigKey.TL_DISABLE_THREAD_STORAGE_SYNC: True}
    kernel, x = tilewright.compile(program, -1, target="sim", pass_configs=options), np.arange(16).astype(dtype)
    assert (kernel(x, 5) == x).all()
    with pytest.raises(tilewright.KernelFault, match=r"race on Y\[5\]"):
        kernel(x, 6)


def test_a_parallel_sum_is_refused_though_the_old_value_has_a_name():
    def program(X: T.Tensor((128, 4)), Y: T.Tensor(128)):
        with T.Kernel(1):
            for i, j in T.Parallel(128, 4):
                old = Y[i]
                new = old + X[i, j]
                Y[i] = new

    with pytest.raises(tilewright.CompileError, match=r"every iteration of j updates Y\[i\] at the same time"):
        T.prim_func(program)


def last_to_arrive(blocks, threads, order):
    @T.prim_func
    def program(Count: T.Tensor((1,), "int32")):
        with T.Kernel(blocks, threads=threads):
            if T.get_thread_binding() % 32 == 0:
                if T.atomic_add(Count[0], 1, memory_order=order, return_prev=True) == 3:
                    Count[0] = -1

    return tilewright.compile(program, target="sim")


@pytest.mark.parametrize(("blocks", "threads"), [(4, 32), (1, 128)])
def test_the_last_to_arrive_may_reset_the_counter_if_it_acquires(blocks, threads):
    count = np.zeros(1, "int32")
    last_to_arrive(blocks, threads, "acq_rel")(count)
    assert count[0] == -1
    with pytest.raises(tilewright.KernelFault, match="race"):
        last_to_arrive(blocks, threads, "relaxed")(np.zeros(1, "int32"))
