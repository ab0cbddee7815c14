"""Layouts that are built from smaller ones."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
import tilewright.language as T

ATOM = tw.layout.make_gemm_fragment_8x8()
ROW, COLUMN = np.indices((16, 32))
LANE = ROW % 8 * 4 + COLUMN % 8 // 2


@pytest.mark.parametrize(
    "layout, owners",
    [
        (ATOM.repeat([2, 4]), LANE),
        (ATOM.repeat([1, 2]).repeat([2, 2], repeat_on_thread=True), LANE + 32 * (ROW // 8 * 2 + COLUMN // 16)),
        (ATOM.repeat([1, 2]).repeat([2, 2], True, lower_dim_first=False), LANE + 32 * (ROW // 8 + COLUMN // 16 * 2)),
    ],
)
def test_repeats_of_a_fragment(target, layout, owners):
    @tw.jit(target=target)
    def program(Y: T.Tensor((16, 32), "int32")):
        with T.Kernel(1, threads=layout.get_thread_size()):
            F = T.alloc_fragment((16, 32), "int32")
            T.annotate_layout({F: layout})
            for i, j in T.Parallel(16, 32):
                F[i, j] = T.get_thread_binding()
            T.copy(F, Y)

    y = np.zeros((16, 32), np.int32)
    program(y)
    assert_array_equal(y, owners)


def test_a_fragment_layout_leaves_a_local_array_as_it_is(target):
    @tw.jit(target=target)
    def program(Y: T.Tensor((32,), "int32")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            own = T.alloc_local(1, "int32")
            T.annotate_layout({own: T.Fragment(own.shape, forward_thread_fn=lambda i: i)})
            own[0] = t
            Y[t] = own[0]

    y = np.zeros(32, np.int32)
    program(y)
    assert_array_equal(y, np.arange(32))


def test_replicas_of_a_fragment():
    layout = ATOM.repeat([2, 1]).replicate(2).replicate(3)
    assert (layout.get_thread_size(), layout.get_output_shape()) == (192, [4])
    assert [layout.place((9, 3), replica) for replica in range(6)] == [(5 + 32 * n, 3) for n in range(6)]


def test_repeating_and_expanding_the_layout_of_a_tensor(target):
    layout = T.Layout((2, 4), lambda i, j: [j, i]).repeat(-1, 3).expand(5)
    assert (layout.get_input_shape(), layout.get_output_shape()) == ([5, 2, 12], [5, 3, 4, 2])

    @tw.jit(target=target)
    def program(X: T.Tensor((5, 2, 12), "int32")):
        Y = T.empty((5, 2, 12), "int32")
        with T.Kernel(1):
            T.annotate_layout({Y: layout})
            T.copy(X, Y)
        return Y

    x = np.arange(120, dtype=np.int32).reshape(5, 2, 12)
    assert_array_equal(program(x).ravel(), x.transpose(0, 2, 1).ravel())


def test_a_fragment_says_which_thread_holds_an_element():
    assert tw.layout.make_gemm_fragment_8x8().map_forward_thread([3, 5]) == [14]
