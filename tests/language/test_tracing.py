"""What Python's constructs mean in a kernel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
import tilewright.language as T


def run(body, target, size=8, start=None):
    """Runs the macro `body` on one thread, and gives the int32 array that it worked on."""

    @T.prim_func
    def program(A: T.Tensor((size,), "int32")):
        with T.Kernel(1, threads=1):
            body(A)

    data = np.zeros(size, np.int32) if start is None else np.array(start, np.int32)
    tw.compile(program, target=target)(data)
    return data.tolist()


def test_a_name_keeps_the_value_that_it_was_given(target):
    @T.macro
    def body(A):
        before = A[0]
        A[0] = 50
        counter = T.alloc_var("int32", 3)
        copy = counter
        counter += 4
        A[1], A[2], A[3] = before, copy, counter
        A[4], (A[5], A[6]) = A[6], (A[4], A[5])
        A[7] = also = A[7] + 1
        A[7] += also

    assert run(body, target, start=range(10, 18)) == [50, 10, 3, 7, 16, 14, 15, 36]


def test_variables_may_be_kept_in_lists_and_objects(target):
    class Totals:
        pass

    @T.macro
    def body(A):
        totals = Totals()
        totals.all = T.alloc_var("int32")
        parts = [T.alloc_var("int32", 100 * k) for k in range(2)]
        for part in parts:
            part += 1
        for i in range(8):
            totals.all += A[i]
            parts[1] += 2
        A[0], A[1], A[2] = totals.all, parts[0], parts[1]

    assert run(body, target, start=range(8))[:3] == [28, 1, 117]


@pytest.mark.parametrize("bounds", [(1, 8, 3), (7, -1, -2), (6, 0, -3), (5, 5, 2), (2, 6, -1)])
def test_stepped_loops_count_as_python_does(target, bounds):
    @T.macro
    def body(A):
        count = T.alloc_var("int32")
        for i in range(A[8], A[9], A[10]):
            count += 1
            A[i] = count
        for i in T.serial(*bounds):
            A[i] += 100

    expected = [0] * 8
    for count, i in enumerate(range(*bounds), 1):
        expected[i] = count + 100
    assert run(body, target, 11, [0] * 8 + list(bounds))[:8] == expected


def test_a_loop_reads_its_bounds_once_and_a_while_its_condition_each_round(target):
    @T.macro
    def body(A):
        for _ in range(A[0]):
            A[0] += 1
        while A[1] < 20:
            A[1] *= 2
            if A[1] == 4:
                continue
            A[2] += 1
        while True:
            A[3] += 1
            if A[3] % 5 == 0:
                break

    assert run(body, target, 4, [3, 1, 0, 6]) == [6, 32, 4, 10]


def test_run_time_jumps_act_on_a_loop_over_python_values(target):
    @T.macro
    def body(A):
        for place, gain in enumerate([2, 3, 5, 7, 11, 13]):
            if place == 0:
                continue
            if A[place] == 0:
                continue
            if A[place] < 0:
                break
            A[place] *= gain
        for place in (6, 7):
            A[place] = 9
            break

    assert run(body, target, start=[1, 1, 0, 1, -1, 1, 1, 1]) == [1, 3, 0, 7, -1, 1, 9, 1]


def test_a_plain_break_counts_only_where_no_run_time_continue_came_first(target):
    @T.macro
    def body(A):
        for place in (0, 1, 2):
            if A[place] != 0:
                continue
            A[place] = 7
            break

    assert run(body, target, 3, [1, 0, 0]) == [1, 7, 0]


def test_conditions_evaluate_only_what_they_need(target):
    nothing = None

    @T.macro
    def bump(A):
        A[0] += 1
        return A[0]

    @T.macro
    def body(A):
        A[2] = A[1] > 5 and bump(A) > 0
        A[3] = A[1] < 5 or bump(A) > 0
        A[4] = bump(A) if A[1] == 1 else bump(A) + 100
        A[5] = T.if_then_else(A[1] == 0, T.atomic_add(A[0], 10, return_prev=True), -1)
        A[6] = 0 < A[1] < 2 and not A[1] == 7  # noqa: SIM201
        A[7] = (A[1] in (4, 1)) + 2 * (A[1] not in [1, 2]) + (nothing or 4)

    assert run(body, target, start=[0, 1, 9, 9, 9, 9, 9, 9]) == [1, 1, 0, 1, 1, -1, 1, 5]


def test_macros_take_scalars_by_value_and_refs_by_reference(target):
    @T.macro
    def swap(a: T.Ref, b: T.Ref):
        a, b = b, a

    @T.macro
    def spoil(value, A, *, gain=2):
        A[0] = 0
        value = value * gain
        return value, value + 1

    @T.macro
    def first_odd(values):
        for value in values:
            if value % 2:
                return value

    @T.macro
    def body(A):
        held = T.alloc_var("int32", 3)
        swap(held, A[held])
        A[1], A[2] = spoil(A[0], A, gain=3)
        A[4] = held
        A[5] = first_odd([2, 7, 9])

    assert run(body, target, 6, [5, 0, 0, 40, 0, 0]) == [0, 15, 16, 3, 40, 7]


def test_only_provably_negative_indices_count_from_the_end(target):
    @T.macro
    def body(A):
        for i in range(2):
            A[i] = A[-1 - i]
        A[2] = A[A[3]]
        A[A[3]] = 99
        T.copy(A[-2:], A[4:-2])

    assert run(body, target, start=[0, 0, 5, -1, 0, 0, 60, 70]) == [70, 60, 0, -1, 60, 70, 60, 70]


def test_nested_parallel_loops_cover_every_iteration(target):
    @tw.jit(target=target)
    def triangle(Gain: T.Tensor((6,), "int32")):
        Square, Lower = T.empty((6, 40), "int32"), T.empty((6, 40), "int32")
        with T.Kernel(1, threads=64):
            for i in T.Parallel(6):
                gain = Gain[i]
                for j in T.Parallel(40):
                    Square[i, j] = gain * j
            for i in T.Parallel(6):
                for j in T.serial(40):
                    Lower[i, j] = -1
                if i == 2:
                    continue
                for j in T.Parallel(i + 1):
                    Lower[i, j] = j
        return Square, Lower

    gain = np.arange(6, dtype=np.int32)
    square, lower = triangle(gain)
    i, j = np.ogrid[:6, :40]
    assert "for i, j in parallel(6, 40)" in str(triangle.get_tir())
    assert_array_equal(square, i * j)
    assert_array_equal(lower, np.where((j <= i) & (i != 2), j, -1))


def test_a_barrier_in_a_parallel_loop_orders_all_its_iterations(target):
    @tw.jit(target=target)
    def mirror(A: T.Tensor((200,), "int32")):
        with T.Kernel(1, threads=64):
            held = T.alloc_fragment(200, "int32")
            for i in T.Parallel(200):
                other = 199 - i
                held[i] = A[other]
                T.sync_threads()
                A[i] = held[i] + other

    data = np.arange(200, dtype=np.int32)
    mirror(data)
    assert_array_equal(data, 2 * np.arange(200)[::-1])


@pytest.mark.parametrize("columns", [8, 11])
def test_persistent_loops_visit_each_tile_once_in_strips(target, columns):
    @tw.jit(target=target)
    def visit(Owner: T.Tensor((3, columns), "int32")):
        with T.Kernel(5, threads=1) as block:
            for row, column in T.Persistent([3, columns], 5, block, group_size=4):
                Owner[row, column] += 1 + block

    owner = np.zeros((3, columns), np.int32)
    visit(owner)
    row, column = np.ogrid[:3, :columns]
    assert_array_equal(owner, 1 + (column // 4 * 12 + row * 4 + column % 4) % 5)


def test_kernels_run_in_order_and_may_be_conditional(target):
    @tw.jit(target=target)
    def stages(X, twice: T.int32):
        n = T.dynamic("n")
        X: T.Tensor((n,), "int32")
        Y, Scratch = T.empty((n,), "int32"), T.alloc_global((n,), "int32")
        last = n - 1
        with T.Kernel(n, threads=1) as i:
            Scratch[last - i] = X[i]
        for _ in range(2):
            if twice > 0:
                with T.Kernel(n, threads=1) as (i,):
                    Scratch[i] *= 2
        with T.Kernel(n, threads=1) as i:
            Y[i] = Scratch[i]
        return Y

    x = np.arange(5, dtype=np.int32)
    assert_array_equal(stages(x, 0), x[::-1])
    assert_array_equal(stages(x, 1), 4 * x[::-1])


def test_and_and_or_give_one_of_their_operands(target):
    @T.macro
    def body(A):
        zero, five = A[0], A[1]
        A[0], A[1], A[2], A[3] = zero or 7, five or 7, five and 7, zero and 7
        A[4], A[5], A[6] = five > 1 and five, five < 1 or five, five > 1 or five
        A[7] = 3 if five > 1 and five else 4

    assert run(body, target, start=[0, 5] + [0] * 6) == [7, 5, 7, 0, 5, 5, 1, 3]


def test_a_constant_among_run_time_values(target):
    @T.macro
    def body(A):
        A[2], A[3] = 5 in (A[0], A[1]), 5 not in [A[0], 5]

    assert run(body, target, 4, [0, 5, 9, 9]) == [0, 5, 1, 0]


def test_a_macro_returns_the_value_of_that_moment(target):
    @T.macro
    def advance(count: T.Ref):
        count += 1
        return count

    @T.macro
    def body(A):
        count = T.alloc_var("int32")
        A[0] = advance(count) * 10 + advance(count)

    assert run(body, target, 1) == [12]
