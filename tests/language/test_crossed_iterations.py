"""Parallel loops that depend on the order of their iterations draw a warning, and their near relatives none."""

import warnings

import pytest

import tilewright
import tilewright.language as T


def swap(S, i):
    S[i] = S[i ^ 1]


def shift_by_name(S, i):
    following = (i + 1) % 256
    S[i] = S[following] + 1


def subtract_the_first(S, i):
    S[i] = S[i] - S[0]


def spread_the_first(S, i):
    S[i] = S[0]


def fold_halves(S, i):
    if i < 128:
        S[i] += S[i + 128]


def order_pairs(S, i):
    if i % 2 == 0:
        low, high = T.min(S[i], S[i + 1]), T.max(S[i], S[i + 1])
        S[i], S[i + 1] = low, high


def never_chosen(S, i):
    S[i] = T.if_then_else(i < 256, S[i], S[i ^ 1])


def add_to_odd(S, i):
    S[i] = T.if_then_else(i % 2 == 1, S[i] + S[i - 1], S[i])


def trace(step):
    @T.prim_func
    def program(X: T.Tensor((256,), "float32")):
        with T.Kernel(1, threads=64):
            S = T.alloc_shared((256,), "float32")
            T.copy(X, S)
            for i in T.Parallel(256):
                T.macro(step)(S, i)
            T.copy(S, X)


@pytest.mark.parametrize(("step", "element"), [(swap, 1), (shift_by_name, 1), (subtract_the_first, 0)])
def test_a_warning_names_the_element(step, element):
    with pytest.warns(tilewright.CompileWarning, match=rf"reads S\[{element}\] and another writes it"):
        trace(step)


@pytest.mark.parametrize("step", [spread_the_first, fold_halves, order_pairs, never_chosen, add_to_odd])
def test_no_warning(step):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trace(step)
    assert not caught
