import importlib

import pytest

import tilewright
from tilewright.compat import hardware
from tilewright.compat.paths import PATHS


@pytest.mark.parametrize("path", [path for path in PATHS if path])
def test_every_listed_name_resolves_to_something_real(path):
    module = importlib.import_module(f"tilewright.{path}")
    if isinstance(PATHS[path], str):
        assert module is importlib.import_module(f"tilewright.{PATHS[path]}")
    else:
        assert all(callable(getattr(module, name)) for name in module.__all__)
        assert not any(isinstance(getattr(module, name), type(module)) for name in module.__all__)


def test_tools_are_attributes_of_the_package():
    assert tilewright.autotune is tilewright.autotuner.autotune
    assert tilewright.Profiler is tilewright.profiler.Profiler
    assert tilewright.contrib.nvcc.parse_compute_version("9.0") == (9, 0)
    with pytest.raises(AttributeError, match="no attribute 'compil'"):
        tilewright.compil


def test_what_is_out_can_be_imported_but_says_so_when_used():
    from tilewright.carver.template import MatmulTemplate
    from tilewright.tvm import tirx

    with pytest.raises(NotImplementedError, match=r"tilelang\.carver\.template\.MatmulTemplate is not .*@autotune"):
        MatmulTemplate(M=1)
    with pytest.raises(NotImplementedError, match=r"tvm\.tirx\.For is not supported"):
        isinstance(1, tirx.For)
    with pytest.raises(NotImplementedError, match=r"tilelang\.lower is not supported"):
        tilewright.lower(None)
    with pytest.raises(NotImplementedError, match="no 2:4 sparse products"):
        tilewright.cuda.intrinsics.sparse_layout.get_e_factor()
    with pytest.raises(tilewright.CompileError, match="no 2:4 sparse products"):
        tilewright.layout.make_cutlass_metadata_layout(None)


def test_queries_follow_the_simulated_chip(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_DEVICE", "sim -arch=sm_80")
    assert hardware.get_target_compute_version() == "8.0"
    assert hardware.get_target_compute_version("cuda -arch=sm_90a") == "9.0"
    assert hardware.get_max_dynamic_shared_size_bytes() == 163 * 1024
    target = hardware.determine_target(return_object=True)
    assert (target.kind.name, target.attrs["arch"]) == ("cuda", "sm_80")


def test_libraries_may_patch_the_internals_of_tilelang():
    from tilewright.jit.adapter.base import BaseKernelAdapter

    BaseKernelAdapter._legalize = lambda self, original=BaseKernelAdapter._legalize: original(self)
    assert not hasattr(tilewright.carver, "_repr_html_")
    with pytest.raises(NotImplementedError, match="launches itself"):
        BaseKernelAdapter()


def test_an_edit_of_generated_code_is_ignored_with_a_warning():
    with pytest.warns(tilewright.CompileWarning, match="will not be called"):
        assert tilewright.register_cuda_postproc(str.upper) is str.upper
