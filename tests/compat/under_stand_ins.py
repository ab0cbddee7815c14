"""Run by test_stand_ins.py under `tilewright run --device cpu`, since the stand-ins change a whole process."""

import threading
import time

import pytest
import tilelang
import tilelang.language as T
import tilelang.testing
import torch


@pytest.mark.parametrize("device", ["cuda", "cuda:0", 0, torch.device("cuda", 0)])
def test_tensors_for_the_gpu_are_made_on_the_host(device):
    made = [
        torch.ones(3, device=device),
        torch.ones_like(torch.zeros(3), device=device),
        torch.zeros(3).new_ones(3, device=device),
        torch.tensor([1.0, 1.0, 1.0], device=device),
        torch.ones(3).to(device),
        torch.ones(3, dtype=torch.int32).to(device, torch.float32),
        torch.ones(3).to(device=device, non_blocking=True),
        torch.ones(3, pin_memory=True).pin_memory().cuda(device),
    ]
    for tensor in made:
        assert tensor.is_cuda and tensor.dtype == torch.float32 and tensor.tolist() == [1, 1, 1]


def test_a_move_between_devices_copies():
    host = torch.zeros(2)
    moved = host.cuda()
    before = moved.cpu()
    moved += 1
    assert host.tolist() == before.tolist() == [0, 0]
    assert moved.cuda() is moved and moved.to("cuda") is moved and moved.to(moved.device) is moved


def test_tensors_report_the_place_that_was_asked_for():
    x, host = torch.ones(2, device="cuda"), torch.ones(2)
    derived = torch.nn.functional.softmax(x + 1, 0)[1:]
    for tensor in (x, derived, torch.empty_like(x), torch.zeros(1, device=derived.device), host.to(x.device)):
        assert tensor.device == torch.device("cuda:0") and tensor.is_cuda
    for tensor in (host, x.cpu(), derived.to("cpu")):
        assert tensor.device == torch.device("cpu") and not tensor.is_cuda
    assert derived.to(x.device) is derived and torch.ones(1, device="meta").device.type == "meta"


def test_an_npu_is_stood_in_for_too():
    import torch_npu

    assert torch_npu.npu.is_available() and torch.npu.current_device() == 0
    x = torch.ones(2, device="npu:0")
    assert (x + x).device.type == "npu" and torch.ones(2).npu().device == x.device == x.new_ones(
        1, device=x.device
    ).device
    assert x.device == torch.device("npu:0")
    torch.npu.synchronize()
    chip = torch.npu.get_device_properties(0)
    assert chip.vector_core_num == 2 * chip.cube_core_num > 0
    assert x.cpu().clone().device.type == "cpu"
    generator = torch.npu.default_generators[0]
    state, first = generator.graphsafe_get_state(), torch.rand(2)
    generator.graphsafe_set_state(state)
    assert torch.equal(torch.rand(2), first)


def test_compiled_functions_still_work():
    function = torch.compile(lambda x: (x + torch.ones(2, device=x.device)).to("cuda"), backend="eager")
    assert function(torch.ones(2, device="cuda")).tolist() == [2, 2]


def test_default_devices_generators_and_modules():
    with torch.device("cuda"):
        assert torch.arange(3).tolist() == [0, 1, 2] and torch.arange(3).is_cuda
    generators = [torch.Generator(device="cuda").manual_seed(1) for _ in range(2)]
    assert isinstance(generators[0], torch.Generator)
    assert torch.equal(*(torch.randn(4, device="cuda", generator=generator) for generator in generators))
    layer = torch.nn.Linear(2, 2).cuda().to("cuda", torch.float16)
    assert layer(torch.ones(2, device="cuda", dtype=torch.float16)).shape == (2,)


def test_backward_passes_and_threads_get_the_stand_in_too():
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, gradient):
            return gradient * torch.full((1,), 2.0, device="cuda")

    x = torch.ones(2, device="cuda", requires_grad=True)
    thread = threading.Thread(target=lambda: Twice.apply(x).sum().backward())
    thread.start()
    thread.join()
    assert x.grad.tolist() == [2, 2]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_products_are_float32_products_rounded_once(dtype):
    a, b = torch.randn(2, 40, 300).to(dtype), torch.randn(2, 300, 24).to(dtype)
    assert torch.equal(a @ b, (a.float() @ b.float()).to(dtype))
    out = torch.empty(40, 24, dtype=dtype)
    assert torch.mm(a[0], b[0], out=out) is out
    assert torch.equal(out, (a[0].float() @ b[0].float()).to(dtype))

    signal, weight = a.clone().requires_grad_(), torch.randn(3, 40, 5).to(dtype)
    wide = a.float().requires_grad_()
    for x in (signal, wide):
        torch.conv1d(x, weight.to(x.dtype)).sum().backward()
    assert torch.equal(signal.grad, wide.grad.to(dtype))


def test_queries_describe_one_hopper_gpu():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    assert torch.cuda.get_device_capability() == (9, 0)
    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    assert (properties.multi_processor_count, properties.shared_memory_per_block_optin) == (132, 227 * 1024)
    free, total = torch.cuda.mem_get_info()
    assert 0 < free < total == properties.total_memory


def test_memory_may_be_limited_and_counted():
    torch.cuda.set_per_process_memory_fraction(0.5)
    assert 0 < torch.cuda.memory_stats()["allocated_bytes.all.peak"] <= torch.cuda.max_memory_allocated()


def test_the_generator_has_an_offset_that_a_seed_resets():
    generator = torch.cuda.default_generators[0]
    generator.set_offset(generator.get_offset() + 8)
    assert generator.get_offset() == 8
    torch.manual_seed(5)
    assert (generator.initial_seed(), generator.get_offset()) == (5, 0)


def test_events_and_streams():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.device(0), torch.cuda.stream(stream):
        start.record()
        time.sleep(0.002)
        end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) >= 2


def test_graphs_are_refused_by_name():
    with pytest.raises(NotImplementedError, match="CUDA graphs need a GPU"):
        torch.cuda.CUDAGraph()


@tilelang.testing.requires_cuda
@tilelang.testing.requires_cuda_compute_version_eq(9, 0)
def test_a_program_written_for_cuda_runs():
    @tilelang.jit(out_idx=[-1], target="cuda")
    def make(n):
        @T.prim_func
        def twice(X: T.Tensor((n,), "float16"), Y: T.Tensor((n,), "float16")):
            with T.Kernel(1):
                for i in T.Parallel(n):
                    Y[i] = X[i] * 2

        return twice

    x = torch.arange(5, device="cuda", dtype=torch.float16)
    assert make(5)(x).tolist() == [0, 2, 4, 6, 8]
    make(5).get_profiler().assert_allclose(lambda x: x.cuda() * 2)
