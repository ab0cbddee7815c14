"""The two styles of `@jit`."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
import tilewright.language as T


@pytest.fixture
def scaled():
    @tw.jit(target="sim")
    def scaled(X, Bias, gain: T.float32 = 2.0, tile: int = 32, biased=False):
        rows, columns, step = T.const("rows, columns step")
        shape = (rows, columns)
        Bias: T.Tensor[(columns,), T.float32]
        X: T.StridedTensor(shape, (step, 1), T.float32)
        assert isinstance(X.shape[0], int)
        Y = T.empty(rows, columns)
        with T.Kernel(rows, T.ceildiv(columns, tile), threads=32) as (row, part):
            for i in T.Parallel(tile):
                column = part * tile + i
                Y[row, column] = X[row, column] * gain + (Bias[column] if biased else 0)
        return Y

    return scaled


X = np.arange(200, dtype=np.float32).reshape(4, 50)


def test_an_eager_call_finds_its_consts_in_its_tensors(scaled):
    assert_array_equal(scaled(X, None), X * 2)
    assert_array_equal(scaled(X[:3], X[0], 3, biased=True), X[:3] * 3 + X[0])
    assert_array_equal(scaled(gain=-1, Bias=None, X=X[:, :40]), -X[:, :40])
    assert_array_equal(scaled(X[:, :40].copy(), None, tile=8), X[:, :40] * 2)


def test_an_eager_function_compiles_from_keywords_alone(scaled):
    kernel = scaled.compile(rows=4, columns=50, step=50)
    assert kernel is scaled.compile(X, None, 9.0, tile=32)
    assert kernel is not scaled.compile(X, None, tile=16)
    assert [(p.name, p.shape) for p in kernel.params] == [("X", [4, 50]), ("Bias", [50]), ("gain", []), ("Y", [4, 50])]
    assert_array_equal(kernel(X, None, 5.0), X * 5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: f(X), TypeError, "needs an argument for Bias"),
        (lambda f: f([1.0], None), TypeError, "X must be a tensor, not list"),
        (lambda f: f(X[0], None), ValueError, r"X must have 2 dimensions, but its shape is \(50,\)"),
        (lambda f: f(X, X[0, :7], biased=True), ValueError, "Bias must have the shape.*50"),
        (lambda f: f(X, None, tiles=4), TypeError, "no parameter or T.const named tiles"),
        (lambda f: f(X, None, tile=X), TypeError, "cannot be a compile-time argument"),
        (lambda f: f.compile(rows=4, columns=50), tw.CompileError, r"(?s)cannot find step.*step=\.\.\."),
    ],
)
def test_wrong_eager_calls(scaled, call, error, message):
    with pytest.raises(error, match=message):
        call(scaled)


def test_results_follow_the_order_of_the_return():
    @tw.jit(target="sim")
    def two(first=1):
        A, B = T.empty(1, "int32"), T.empty((2,), dtype="int32")
        with T.Kernel(1, threads=1):
            T.fill(A, first)
            T.fill(B, 2)
        return B, A

    assert [result.tolist() for result in two()] == [[2, 2], [1]]


def test_a_factory_is_memoised_on_what_its_arguments_mean():
    @dataclasses.dataclass
    class Settings:
        value: object

    def build(value):
        @T.prim_func
        def program(Y: T.Tensor((1,), "float32")):
            with T.Kernel(1, threads=1):
                Y[0] = value

        return program

    @tw.jit(out_idx=-1, target="sim", verbose=True)
    def make(settings, tags=()):
        return build(settings.value)

    kernels = [make(Settings(value)) for value in (1, 1.0, True, 0.0, -0.0)]
    assert len(set(map(id, kernels))) == 5
    assert [np.signbit(kernel()[0]) for kernel in kernels[3:]] == [False, True]
    assert make(settings=Settings(1), tags=()) is kernels[0]
    assert make(Settings(1), [{"a": 1}]) is make(Settings(1), [{"a": 1}]) is not make(Settings(1), [{"a": 2}])


def test_a_function_that_is_neither_style_is_refused():
    with pytest.raises(TypeError, match="must return a T.prim_func or hold a T.Kernel, but it returned int"):
        tw.jit(lambda: 3)()

    @tw.jit(out_idx=[0])
    def eager(A: T.Tensor(1)):
        pass

    with pytest.raises(ValueError, match="takes no out_idx"):
        eager.compile()


def test_dynamic_extents_are_symbols_before_and_after_compiling():
    rows = T.dynamic("rows")

    @T.prim_func
    def program(A: T.Tensor((rows, 4))):
        assert [isinstance(extent, T.Var) for extent in A.shape] == [True, False]

    assert [isinstance(extent, T.Var) for extent in tw.compile(program, target="sim").params[0].shape] == [True, False]
