"""What we ask of the CUDA driver. test_driver.py runs these in a process of their own, whose driver is a stand-in."""

import ctypes
import gc
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tilewright
import tilewright.language as T
from tests.driver import programs
from tilewright import gpu
from tilewright.gpu import DeviceArray

stand_in = runpy.run_path(str(Path(__file__).with_name("stand_in.py")))


@pytest.fixture(scope="module")
def loaded_driver(tmp_path_factory):
    return stand_in["Driver"](tmp_path_factory.mktemp("driver"))


@pytest.fixture(autouse=True)
def driver(loaded_driver):
    loaded_driver.reset()
    yield loaded_driver
    gc.collect()
    assert loaded_driver.violations == []
    assert loaded_driver.contexts == []


def floats(address, count):
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))


def scale(**options):
    n = T.dynamic("n")

    @T.prim_func
    def scale(X: T.Tensor((n,), "float32"), gain: T.float32, Y: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, 256), threads=64) as b:
            for i in T.Parallel(256):
                Y[b * 256 + i] = X[b * 256 + i] * gain

    return tilewright.compile(scale, **options)


def act_as_scale(launch):
    """Its arguments are the tensors, the sizes and then the scalars."""
    n, gain = launch.argument(2, ctypes.c_int), launch.argument(3, ctypes.c_float)
    floats(launch.argument(1), n)[:] = floats(launch.argument(0), n) * gain


def product():
    m, k = T.dynamic("m, k")
    return tilewright.compile(programs.product(m, 256, k))


def operands(m, k):
    return [DeviceArray((m, k), "float16"), DeviceArray((k, 256), "float16"), DeviceArray((m, 256), "float32")]


def checked():
    @T.prim_func
    def checked(X: T.Tensor((4,), "float32")):
        with T.Kernel(1, threads=32):
            T.device_assert(X[0] > 0, "first")
            T.device_assert(X[1] > 0, "second")

    return tilewright.compile(checked)


def test_devices_are_described():
    assert [(device.name, device.architecture, device.processors) for device in gpu.devices()] == [
        ("Stand-in", architecture, 132) for architecture in (90, 90, 80)
    ]
    assert gpu.driver_version() == "13.0"


@pytest.mark.parametrize("device", [0, 1, 2])
def test_a_call_runs_on_its_tensors_device_and_does_not_wait(driver, device):
    driver.on_launch = act_as_scale
    x = DeviceArray.from_numpy(np.arange(1000, dtype="float32"), device)
    driver.calls.clear()
    y = scale(out_idx=-1)(x, 3)
    assert not any("Synchronize" in call for call in driver.calls)
    assert [(launch.device, launch.grid, launch.threads) for launch in driver.launches] == [(device, (4, 1, 1), 64)]
    assert y.device == device
    np.testing.assert_array_equal(y.numpy(), np.arange(1000) * 3)


def test_a_repeated_call_only_launches(driver):
    kernel, arguments = product(), operands(200, 128)
    kernel(*arguments)
    assert driver.maps and driver.launches[0].shared > 48 << 10
    driver.calls.clear()
    kernel(*arguments)
    assert [call for call in driver.calls if not call.startswith("cuCtx")] == ["cuLaunchKernel"]


def test_a_launch_keeps_nothing_of_the_call_before(driver):
    kernel, seen = scale(), []
    driver.on_launch = lambda launch: seen.append(
        (launch.grid[0], launch.argument(0), repr(launch.argument(3, ctypes.c_float)))
    )
    calls = [(300, 0.0), (300, 0.0), (300, -0.0), (600, -0.0), (0, 2.0), (300, 2.0)]
    inputs = [DeviceArray((length,), "float32") for length, _ in calls]
    for x, (length, gain) in zip(inputs, calls):
        kernel(x, gain, DeviceArray((length,), "float32"))
    assert seen == [(-(-n // 256), x.data_ptr(), repr(gain)) for x, (n, gain) in zip(inputs, calls) if n]


def test_a_refused_grid_is_refused_again_and_spoils_no_other(driver):
    @T.prim_func
    def square(Y: T.Tensor((1,), "int32"), side: T.int32):
        with T.Kernel(side, side, threads=1) as (x, y):
            T.atomic_add(Y[0], x + y)

    kernel, y = tilewright.compile(square), DeviceArray((1,), "int32")
    kernel(y, 3)
    for _ in range(2):
        with pytest.raises(ValueError, match="has a grid of"):
            kernel(y, 70000)
    kernel(y, 3)
    assert [np.prod(launch.grid) for launch in driver.launches] == [9, 9]


def test_tensors_must_share_a_device(driver):
    with pytest.raises(ValueError, match="Y is on cuda:1, but X is on cuda:0"):
        scale()(DeviceArray((4,), "float32", 0), 1, DeviceArray((4,), "float32", 1))
    with pytest.raises(ValueError, match="compiled for `sim`, but its tensors are on cuda:0"):
        scale(target="sim", out_idx=-1)(DeviceArray((4,), "float32"), 1)
    assert driver.launches == []


def test_code_for_an_older_chip_runs_on_a_newer_one_but_not_the_reverse(driver):
    scale(target="cuda -arch=sm_80", out_idx=-1)(DeviceArray((4,), "float32", 0), 1)
    assert len(driver.launches) == 1
    with pytest.raises(tilewright.TargetError, match="compiled for sm_90a, but the GPU is sm_80"):
        scale(target="cuda -arch=sm_90a", out_idx=-1)(DeviceArray((4,), "float32", 2), 1)


def test_host_arrays_are_copied_in_and_the_written_ones_back(driver):
    driver.on_launch = act_as_scale
    held = len(driver.memory)
    x = np.arange(9, dtype="float32")
    x.flags.writeable = False
    np.testing.assert_array_equal(scale(target="cuda", out_idx=-1)(x, 2), x * 2)
    assert driver.calls.count("cuMemcpyDtoHAsync") == 1
    assert len(driver.memory) == held


def test_copies_of_host_arrays_overlap_and_are_aligned_as_the_originals(driver):
    seen = []
    driver.on_launch = lambda launch: seen.extend([launch.argument(0), launch.argument(1)])
    x = np.zeros(16, "float32")
    scale(target="cuda")(x[1:9], 2, x[4:12])
    assert (seen[0] % 16, seen[1] - seen[0]) == (x[1:].ctypes.data % 16, 12)


def test_an_empty_grid_launches_nothing(driver):
    assert scale(out_idx=-1)(DeviceArray((0,), "float32"), 1).shape == (0,)
    assert driver.launches == []


def test_tensor_maps_follow_the_arguments(driver):
    kernel = product()
    for m, k in [(200, 128), (1, 72)]:
        driver.maps.clear()
        a, b, c = operands(m, k)
        kernel(a, b, c)
        (map_of_a,) = (found for found in driver.maps if found.address == a.data_ptr())
        assert (map_of_a.extents, map_of_a.strides, map_of_a.kind) == ([k, m], [2 * k], 6)


def test_an_empty_tensor_is_mapped_as_a_zero(driver):
    def check(launch):
        empty = [found for found in driver.maps if found.extents == [1, 1]]
        assert len(empty) == 2 and all(ctypes.string_at(found.address, 2) == b"\0\0" for found in empty)

    driver.on_launch = check
    product()(*operands(128, 0))
    assert len(driver.launches) == 1


def reversing(n):
    @T.prim_func
    def twice(Y: T.Tensor((64,), "float32")):
        S = T.alloc_global((n,), "float32")
        with T.Kernel(2, threads=32) as b:
            for i in T.Parallel(32):
                S[b * 32 + i] = 1
            T.sync_grid()
            for i in T.Parallel(32):
                Y[b * 32 + i] = S[63 - b * 32 - i]

    return tilewright.compile(twice), DeviceArray((64,), "float32")


@pytest.mark.parametrize("elements", [64, 2**20])
def test_small_scratch_is_kept_for_its_stream_alone_until_the_kernel_is_dropped(driver, elements):
    kernel, y = reversing(elements)
    before, during = set(driver.memory), []
    driver.on_launch = lambda launch: during.append(driver.memory[launch.argument(1)])
    kernel(y)
    kernel(y)
    assert (during[0] is during[1]) == (elements == 64) and during[0].size >= 4 * elements
    del kernel
    gc.collect()
    assert set(driver.memory) == before

    captured, _ = reversing(elements)
    gpu.Graph(lambda: captured(y))
    assert during[2].stream == driver.launches[2].stream != 0


def counting():
    @T.prim_func
    def count(Y: T.Tensor((1,), "uint8"), n: T.int32):
        First, Second = T.alloc_global((n,), "uint8", zeroed=True), T.alloc_global((n,), "uint8", zeroed=True)
        with T.Kernel(1, threads=1):
            Y[0] = First[0] + Second[0]

    return tilewright.compile(count), DeviceArray((1,), "uint8")


def spoil_zeros(launch):
    size = launch.argument(3, ctypes.c_int)
    for address in launch.argument(1), launch.argument(2):
        assert ctypes.string_at(address, size) == bytes(size)
        ctypes.memset(address, 1, size)


def test_zeroed_scratch_is_fresh_at_each_launch_but_seldom_cleared(driver):
    kernel, y = counting()
    driver.on_launch = spoil_zeros
    for _ in range(600):
        kernel(y, 3)
    assert driver.calls.count("cuMemsetD8Async") == 2
    for size in (50_000, 50_000, 50_000, 2**17, 2**17 + 1, 1):
        kernel(y, size)

    driver.calls.clear()
    gpu.Graph(lambda: kernel(y, 3))
    assert driver.calls.count("cuMemsetD8Async") == 1 and len(driver.launches) == 607


def test_a_grid_barrier_launches_cooperatively(driver):
    kernel, y = reversing(64)
    kernel(y)
    assert driver.launches[0].cooperative
    driver.failures["cuLaunchKernelEx"] = 720
    with pytest.raises(ValueError, match="T.sync_grid needs all blocks on the GPU at once"):
        kernel(y)


def test_only_a_kernel_that_follows_one_of_the_same_call_starts_early(driver):
    n = T.dynamic("n")

    @T.prim_func
    def both(X: T.Tensor((n,), "float32"), Y: T.Tensor((1,), "float32")):
        with T.Kernel(n - 1, threads=32) as b:
            X[b + 1] = 1
        with T.Kernel(1, threads=32):
            Y[0] = X[n - 1]

    kernel = tilewright.compile(both)
    for length in (4, 1):
        kernel(DeviceArray((length,), "float32"), DeviceArray((1,), "float32"))
    assert [launch.early for launch in driver.launches] == [False, True, False]


def test_a_cuda_error_names_the_kernel(driver):
    driver.failures["cuLaunchKernel"] = 719
    with pytest.raises(tilewright.TargetError, match=r"cannot launch scale\w*: it went wrong \(CUDA_ERROR_STAND_IN\)"):
        scale(out_idx=-1)(DeviceArray((4,), "float32"), 1)


def test_a_failed_assertion_is_a_fault_of_that_call_alone(driver):
    kernel, x = checked(), DeviceArray((4,), "float32")
    driver.on_launch = lambda launch: stand_in["put"](launch.flag, 2, ctypes.c_uint32)
    with pytest.raises(tilewright.KernelFault, match=r"stand_in_cases.py:\d+: error: assertion failed: second"):
        kernel(x)
    driver.on_launch = lambda launch: None
    assert kernel(x) == []


def test_printed_lines_reach_python(driver, capsys):
    @T.prim_func
    def hello(X: T.Tensor((4,), "float32")):
        with T.Kernel(1, threads=32):
            T.print(X[0])

    driver.on_launch = lambda launch: ctypes.CDLL(None).puts(b"from the GPU")
    kernel = tilewright.compile(hello)
    for _ in range(2):
        kernel(DeviceArray((4,), "float32"))
    assert capsys.readouterr().out == "from the GPU\n" * 2
    assert driver.calls.index("cuCtxSetLimit") < driver.calls.index("cuModuleLoadData")


def test_a_dropped_kernel_is_unloaded_unless_a_graph_holds_it(driver):
    x = DeviceArray((4,), "float32")
    loaded = len(driver.modules)
    checked()(x)
    gc.collect()
    assert len(driver.modules) == loaded
    gpu.Graph(lambda: checked()(x)).launch()
    gc.collect()
    assert len(driver.modules) == loaded + 1
    assert driver.launches[0].stream == 0 and driver.launches[1].stream != 0


def test_a_failed_capture_is_ended(driver):
    with pytest.raises(ZeroDivisionError):
        gpu.Graph(lambda: 1 / 0)
    assert driver.capturing is None


def test_events_give_milliseconds():
    start, end = gpu.Event(), gpu.Event()
    start.record()
    end.record()
    assert start.elapsed_time(end) == 1.5


def exported(kernel, folder):
    _, source, _ = kernel.export(folder)
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["c++", *flags, source, "-o", folder / "exported.so"], check=True)
    return ctypes.CDLL(str(folder / "exported.so"))


def test_an_export_zeroes_scratch(driver, tmp_path):
    kernel, y = counting()
    driver.on_launch = spoil_zeros
    assert exported(kernel, tmp_path).count_kernel(ctypes.c_void_p(y.data_ptr()), 100, None, None) == 0
    assert len(driver.launches) == 1


def test_an_export_launches_as_we_do_and_refuses_host_memory(driver, tmp_path):
    kernel, arguments = product(), operands(200, 128)
    kernel(*arguments)
    ours = [vars(driver.launches[0]) | {"argument": None}, list(driver.maps)]
    run = exported(kernel, tmp_path).product_kernel
    run.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int] * 2 + [ctypes.c_void_p] * 2
    a, b, c = (argument.data_ptr() for argument in arguments)
    error = ctypes.c_char_p()

    driver.reset()
    assert run(a, b, c, 200, 128, None, ctypes.byref(error)) == 0, error.value
    assert [vars(driver.launches[0]) | {"argument": None}, driver.maps] == ours

    driver.reset()
    assert run(a, b, c, 200, 127, None, ctypes.byref(error)) == 0, error.value
    assert len(driver.launches) == 1 and not any(found.address == a for found in driver.maps)

    driver.reset()
    host = np.zeros((200, 128), "float16")
    assert run(host.ctypes.data, b, c, 200, 128, None, ctypes.byref(error)) == 1
    assert error.value == b"product_kernel: A is not in a GPU's memory" and driver.launches == []
