import numpy as np
import pytest

import tilewright
import tilewright.language as T
from tilewright import arrays
from tilewright.profiler import TensorSupplyType, inputs


@pytest.fixture(params=["numpy", "torch"], autouse=True)
def library(request, monkeypatch):
    torch = pytest.importorskip("torch") if request.param == "torch" else None
    monkeypatch.setattr(inputs, "_torch_in_use", lambda: torch)


def identity(n, dtype="float32", target="cpu"):
    @T.prim_func
    def program(X: T.Tensor((n,), dtype), Y: T.Tensor((n,), dtype)):
        with T.Kernel(T.ceildiv(n, 128)) as block:
            for i in T.Parallel(128):
                Y[block * 128 + i] = X[block * 128 + i]

    return tilewright.compile(program, out_idx=[1], target=target)


def test_checks_against_a_reference(target):
    profiler = identity(1000, target=target).get_profiler()
    profiler.assert_allclose(lambda x: x)
    profiler.assert_consistent(2)
    with pytest.raises(AssertionError, match="1000 of 1000 elements are wrong"):
        profiler.assert_allclose(lambda x: x + 1)
    with pytest.raises(AssertionError, match="1 outputs, but the reference gave 2"):
        profiler.assert_allclose(lambda x: (x, x))
    assert profiler.do_bench(n_warmup=1, n_repeat=1) > 0


@pytest.mark.parametrize(
    ("supply", "dtype", "values"),
    [
        ("Auto", "int8", {-2, -1, 0, 1, 2}),
        ("Auto", "uint8", {0, 1, 2}),
        ("Auto", "bool", {0, 1}),
        ("Auto", "float8_e4m3fn", {-2, -1, 0, 1, 2}),
        ("Integer", "bfloat16", {-2, -1, 0, 1, 2}),
        ("Zero", "float16", {0}),
        ("One", "int32", {1}),
    ],
)
def test_whole_number_supplies(supply, dtype, values):
    (x,) = inputs.make_inputs(identity(1000, dtype), TensorSupplyType[supply])
    assert arrays.dtype_name(x) == dtype and set(arrays.to_numpy(x).astype(float)) == values


@pytest.mark.parametrize(("supply", "mean", "deviation"), [("Auto", 0, 3**-0.5), ("Normal", -1, 1), ("Randn", 0, 1)])
def test_random_supplies(supply, mean, deviation):
    x = arrays.to_numpy(*inputs.make_inputs(identity(100_000), TensorSupplyType[supply]))
    np.testing.assert_allclose([x.mean(), x.std()], [mean, deviation], atol=0.03)


def test_dynamic_sizes_need_values():
    profiler, seen = identity(T.dynamic("n")).get_profiler(), set()
    with pytest.raises(ValueError, match="dynamic size n: pass input_tensors or dynamic_symbolic_constraints"):
        profiler.run_once()
    profiler.do_bench(lambda x: seen.add(len(x)), n_warmup=1, n_repeat=1, dynamic_symbolic_constraints={"n": 7})
    assert seen == {7}
