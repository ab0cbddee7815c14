"""Each kind of tensor goes in, and the same kind comes out."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import tilewright
import tilewright.language as T
from tilewright.gpu import DeviceArray


def split(dtype="float32", out_idx=(2, 1), target="sim"):
    @T.prim_func
    def split(X: T.Tensor((8,), dtype), Low: T.Tensor((4,), dtype), High: T.Tensor((4,), dtype)):
        with T.Kernel(1, threads=32):
            T.copy(X[:4], Low)
            T.copy(X[4:], High)

    return tilewright.compile(split, out_idx=out_idx, target=target)


class Foreign:
    """A library's tensor that offers DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(tensor):
        return Foreign(np.from_dlpack(tensor))


class Legacy(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int64", "bool"])
def test_numpy(dtype):
    x = np.arange(8).astype(getattr(ml_dtypes, dtype, dtype))
    high, low = split(dtype)(x)
    assert high.dtype == low.dtype == x.dtype
    np.testing.assert_array_equal(np.concatenate([low, high]), x)


def test_the_result_is_a_list_unless_there_is_one_output():
    x, low = np.arange(8, dtype="float32"), np.zeros(4, "float32")
    assert split(out_idx=None)(x, low, low.copy()) == []
    assert split(out_idx=-1)(x, low).tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn"])
def test_pytorch_even_with_gradients(dtype):
    torch = pytest.importorskip("torch")
    x = torch.nn.Parameter(torch.arange(8.0).to(getattr(torch, dtype)))
    high, _ = split(dtype)(x)
    assert type(high) is torch.Tensor and high.dtype == x.dtype and not high.requires_grad
    assert high.float().tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch_outputs_are_what_new_empty_gives(device):
    torch = pytest.importorskip("torch")
    n = T.dynamic("n")

    @T.prim_func
    def spread(X: T.Tensor((n,), "float32"), Y: T.Tensor((3, n, 1), "float16")):
        with T.Kernel(n, 3, threads=1) as (i, j):
            Y[j, i, 0] = X[i]

    def traits(tensor):
        return type(tensor), tensor.dtype, tensor.device, tensor.shape, tensor.stride(), tensor.is_inference()

    class Marked(torch.Tensor):
        pass

    kernel = tilewright.compile(spread, out_idx=[1])
    for count, kind, inference in [(5, torch.Tensor, False), (0, torch.Tensor, True), (5, Marked, False)]:
        with torch.inference_mode(inference):
            x = torch.arange(count, dtype=torch.float32, device=device).as_subclass(kind)
            y = kernel(x)
            assert traits(y) == traits(x.new_empty((3, count, 1), dtype=torch.float16))
            assert y.resize_(100)[: 3 * count].tolist() == x.tolist() * 3


def test_pytorch_tensors_with_no_memory_are_refused():
    torch = pytest.importorskip("torch")
    for tensor in [torch.empty(8, device="meta"), torch.ones(8).to_sparse()]:
        with pytest.raises(ValueError, match="split: X cannot be read as a tensor"):
            split()(tensor)


def test_a_lazily_negated_view_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="X is negated lazily"):
        split()(torch.ones(8, dtype=torch.complex64).conj().imag)
    with pytest.raises(ValueError, match="X is negated lazily"):
        split()(torch.ones(8, dtype=torch.complex64).conj().imag[:, None])


@pytest.mark.parametrize("kind", [Foreign, Legacy])
def test_any_dlpack_tensor(kind):
    x = np.arange(8, dtype="float32")
    references = sys.getrefcount(x)
    high, _ = split()(kind(x))
    assert isinstance(high, Foreign) and high.array.tolist() == [4, 5, 6, 7]
    assert sys.getrefcount(x) == references


def test_our_own_arrays():
    high, _ = split()(DeviceArray.from_numpy(np.arange(8, dtype="float32"), device=-1))
    assert (high.shape, high.dtype, high.numpy().tolist()) == ((4,), "float32", [4, 5, 6, 7])


def test_pytorch_is_never_imported_for_the_user():
    program = (
        f"import runpy, sys, numpy; split = runpy.run_path({__file__!r})['split']\n"
        "split()(numpy.zeros(8, 'float32')); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
