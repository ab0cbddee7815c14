import numpy as np
import pytest

from tilewright import accuracy, arrays
from tilewright.accuracy import Tolerance
from tilewright.testing import torch_assert_close

NAN, INF = float("nan"), float("inf")


@pytest.fixture(params=["numpy", "torch"])
def array(request):
    return np.array if request.param == "numpy" else pytest.importorskip("torch").tensor


def test_gives_the_largest_finite_error(array):
    assert Tolerance(0.1, 0).check(array([10.5, NAN, -INF]), array([10.0, NAN, -INF])) == 0.5


@pytest.mark.parametrize(("actual", "expected"), [(NAN, 1.0), (1.0, NAN), (INF, -INF), (1.0, INF), (1.2, 1.0)])
def test_wrong_values(array, actual, expected):
    with pytest.raises(AssertionError, match="1 of 1 elements"):
        Tolerance(0.1, 0).check(array([actual]), array([expected]))


def test_large_integers_are_told_apart(array):
    with pytest.raises(AssertionError, match="1 of 1 elements"):
        Tolerance(0, 0).check(array([2**60 + 1]), array([2**60]))


def test_a_share_may_be_off_and_the_first_is_named_across_chunks(array, monkeypatch):
    monkeypatch.setattr(accuracy, "_HOST_CHUNK", 3)
    actual, expected = array([[0, 0, 0, 0], [5, 0, 0, 6]]), array([[0] * 4] * 2)
    torch_assert_close(actual, expected, max_mismatched_ratio=0.25)
    with pytest.raises(AssertionError, match=r"LHS differs from RHS: 2 of 8 .* first is \[1, 0\], which is 5"):
        torch_assert_close(actual, expected, max_mismatched_ratio=0.2)


def test_shapes_are_not_broadcast_and_dtypes_count(array):
    with pytest.raises(AssertionError, match=r"shape is \(2,\), but \(1,\)"):
        torch_assert_close(array([1, 1]), array([1]))
    with pytest.raises(AssertionError, match="the dtype is"):
        torch_assert_close(array([1]), array([1.0]))
    torch_assert_close(array([1]), array([1.0]), check_dtype=False)


def test_a_copy_keeps_gaps_between_rows(array):
    view = array([[1, 2, 3], [4, 5, 6]])[:, 1:]
    twin = arrays.copy(view)
    view[0, 0] = 0
    assert twin.tolist() == [[2, 3], [5, 6]] and np.asarray(twin).strides == (24, 8)
