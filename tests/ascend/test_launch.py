"""The build and the launch for an NPU, against the stand-ins in cann/. No NPU has run them."""

import ctypes
import os
import shutil
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import tilewright
import tilewright.ascend.language as T
import tilewright.language as common

torch = pytest.importorskip("torch")
STREAM = 0x5000  # of device 0; the next has the next number


class OnNpu(torch.Tensor):
    """Host memory that DLPack and `device` describe as torch_npu would."""

    __dlpack_c_exchange_api__ = None
    index = 0
    device = property(lambda self: SimpleNamespace(type="npu", index=self.index))

    def __dlpack__(self, stream):
        capsule = torch.utils.dlpack.to_dlpack(self)
        contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = contents(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int * 2).from_address(address + 8)[:] = 12, self.index
        return capsule

    def __dlpack_device__(self):
        return 12, self.index


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    home = shutil.copytree(Path(__file__).with_name("cann"), tmp_path_factory.mktemp("ascend") / "a toolkit")
    (home / "lib64").mkdir()
    command = ["-std=c++20", "-shared", "-fPIC", home / "acl.cc", "-o", home / "lib64/libascendcl.so"]
    subprocess.run([*os.environ.get("CXX", "c++").split(), *command], check=True)
    return home


@pytest.fixture
def calls(toolkit, tmp_path, monkeypatch):
    """Gives what ACL has been asked since the last time."""
    log = tmp_path / "log"
    log.touch()
    monkeypatch.setenv("ASCEND_HOME_PATH", str(toolkit))
    monkeypatch.setenv("ACL_LOG", str(log))
    monkeypatch.delenv("BISHENG_HOME", raising=False)
    streams = SimpleNamespace(current_stream=lambda device: SimpleNamespace(npu_stream=STREAM + device.index))
    monkeypatch.setattr(torch, "npu", streams, raising=False)
    with log.open() as file:
        yield lambda: file.read().splitlines()


def on_npu(*shape):
    return torch.zeros(shape).as_subclass(OnNpu)


def scaling():
    n = T.dynamic("n", dtype="int64")

    @T.prim_func
    def scale(
        X: T.Tensor((n, 40), "float32"),
        small: T.int8,
        Y: T.Tensor((n, 40), "float32"),
        factor: T.float32,
        half: T.int16,
    ):
        with T.Kernel(n) as core:
            x = T.alloc_shared((40,), "float32")
            T.copy(X[core, :], x)
            x[0] *= factor + small + half
            T.copy(x, Y[core, :])

    return scale


@pytest.mark.parametrize("target", ["ascend", "auto"])
def test_it_launches_on_pytorchs_stream(calls, monkeypatch, target):
    kernel = tilewright.compile(scaling(), out_idx=2, target=target)

    def launch(rows, stream):
        x = on_npu(rows, 40)
        y = kernel(x, -3, 0.5, 7)
        assert isinstance(y, OnNpu) and y.shape == (rows, 40)
        arguments = struct.pack("<Qb7xQfh2xq", x.data_ptr(), -3, y.data_ptr(), 0.5, 7, rows)
        return f"launch scale_kernel {rows} {stream} 160 {arguments.hex()}"

    assert ["load", launch(5, STREAM), launch(6, STREAM)] == calls()
    kernel(on_npu(0, 40), 0, 0, 0)
    assert calls() == []
    monkeypatch.setattr(OnNpu, "index", 1)
    assert ["device 1", "load", launch(5, STREAM + 1), "device 0"] == calls()


def test_scratch_outlives_the_kernels_that_use_it(calls):
    @common.prim_func
    def relay(X: T.Tensor((8,), "float32")):
        held = common.alloc_global((8,), "float32", zeroed=True)
        with common.Kernel(1):
            common.copy(X, held)
        with common.Kernel(1):
            common.copy(held, X)

    tilewright.compile(relay, target="ascend")(on_npu(8))
    expected = ["allocate 32", "set 32", "load", "launch relay_kernel_0", "launch relay_kernel_1", "free"]
    assert [" ".join(call.split()[:2]) for call in calls()] == expected


def test_failures_name_their_cause(calls, monkeypatch, tmp_path):
    def run(x, y=None, target="ascend", **options):
        tilewright.compile(scaling(), target=target, **options)(x, 0, on_npu(*x.shape) if y is None else y, 0, 0)

    with pytest.raises(tilewright.TargetError, match="bisheng failed:\n.*error: as asked"):
        run(on_npu(1, 40), compile_flags=["-DBROKEN"])
    with pytest.raises(ValueError, match="an NPU starts at most 65535"):
        run(on_npu(65536, 40))
    with pytest.raises(ValueError, match="Y is on cpu, but X is on npu:0"):
        run(on_npu(1, 40), torch.zeros(1, 40))
    with pytest.raises(ValueError, match="compiled for `cpu`, but its tensors are on npu:0"):
        run(on_npu(1, 40), target="cpu")
    monkeypatch.setattr(OnNpu, "index", 2)
    with pytest.raises(tilewright.TargetError, match="aclrtSetDevice failed with ACL error 107000: there are two"):
        run(on_npu(1, 40))
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tilewright.TargetError, match="bisheng is not in .*\n.*help: install CANN"):
        run(on_npu(1, 40))
    assert calls() == []
