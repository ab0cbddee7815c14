"""Answers `torch.cuda` and `torch.npu`, for one device on which everything has finished by the time a call returns."""

from __future__ import annotations

import contextlib
import itertools
import os
import resource
import sys
import time
import types
from collections.abc import Callable
from typing import Any

import torch

from tilewright.compat import hardware
from tilewright.compat.stand_ins import npu
from tilewright.compat.stand_ins.tensors import called_by_program


class Event:
    def __init__(self, *args: object, **kwargs: object) -> None:
        self._time: float | None = None

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        if self._time is None or end_event._time is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self, stream: object = None) -> None:
        """There is nothing to wait for."""

    wait = synchronize


class Stream(contextlib.nullcontext[Any]):
    cuda_stream = 0
    device = torch.device("cpu")

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(self)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def synchronize(self, other: object = None) -> None:
        """There is nothing to wait for."""

    wait_event = wait_stream = synchronize


class Scope(contextlib.nullcontext[None]):
    """Selects a device or a stream."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()


class Graph:
    """Running the work at capture and not at replay would give stale results, so graphs are refused."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(
            "CUDA graphs need a GPU, and the host is standing in for one; call the kernels directly "
            "(do_bench(backend='cudagraph') works, and times the host)"
        )


class Generator:
    """The host's generator, with the Philox offset that kernels take from a GPU's. A new seed resets it."""

    def __init__(self) -> None:
        self._offset = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.default_generator, name)

    def manual_seed(self, seed: int) -> Generator:
        torch.default_generator.manual_seed(seed)
        self.set_offset(0)
        return self

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> None:
        self._offset = offset


def _total_memory(*args: object) -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _peak_memory(*args: object, **kwargs: object) -> int:
    """Of the whole process: the host has no allocator that counts tensors alone."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _memory_stats(device: object = None) -> dict[str, int]:
    kinds = itertools.product(["active", "allocated", "requested", "reserved"], ["current", "peak"])
    return {f"{kind}_bytes.all.{moment}": _peak_memory() for kind, moment in kinds}


def _properties(device: object = None) -> types.SimpleNamespace:
    chip = hardware.chip()
    return types.SimpleNamespace(
        name=chip.name,
        major=chip.capability[0],
        minor=chip.capability[1],
        multi_processor_count=chip.processors,
        total_memory=_total_memory(),
        L2_cache_size=50 << 20,
        clock_rate=1_980_000,
        memory_clock_rate=2_619_000,
        memory_bus_width=5120,
        uuid="00000000-0000-0000-0000-000000000000",
        gcnArchName=chip.name,
        warp_size=32,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=chip.shared_bytes,
        shared_memory_per_multiprocessor=chip.shared_bytes + 1024,
        is_integrated=False,
        is_multi_gpu_board=False,
        cube_core_num=32,  # torch.npu gives the same answers, and its programs ask for these
        vector_core_num=64,
    )


def _always(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


def _for_programs(stand_in: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's own code must still see that there is no GPU, or it would go on to use one."""
    return lambda *args, **kwargs: (stand_in if called_by_program() else original)(*args, **kwargs)


def install() -> None:
    generator = Generator()
    nothing = """
        init synchronize set_device set_stream empty_cache ipc_collect set_per_process_memory_fraction _sleep
        reset_peak_memory_stats reset_accumulated_memory_stats reset_max_memory_allocated set_sync_debug_mode
    """
    memory = "memory_allocated memory_reserved max_memory_allocated max_memory_reserved"
    answers: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(nothing.split(), _always(None)),
        **dict.fromkeys(memory.split(), _peak_memory),
        **dict.fromkeys(["is_available", "is_initialized", "is_bf16_supported"], _always(True)),
        **dict.fromkeys(["current_stream", "default_stream"], _always(Stream())),
        **dict.fromkeys(["manual_seed", "manual_seed_all"], generator.manual_seed),
        **dict.fromkeys(["device", "device_of", "stream"], Scope),
        **dict.fromkeys(["CUDAGraph", "graph"], Graph),
        "Event": Event,
        "Stream": Stream,
        "current_device": _always(0),
        "device_count": _always(1),
        "get_device_capability": lambda device=None: hardware.chip().capability,
        "get_device_name": lambda device=None: hardware.chip().name,
        "get_device_properties": _properties,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "is_current_stream_capturing": _always(False),
        "mem_get_info": lambda device=None: (_total_memory() - _peak_memory(), _total_memory()),
        "memory_stats": _memory_stats,
        "get_arch_list": lambda: [f"sm_{hardware.chip().architecture}"],
        "initial_seed": torch.initial_seed,
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    }
    for name, answer in answers.items():
        is_class = isinstance(answer, type)  # programs also name these in annotations and isinstance
        setattr(torch.cuda, name, answer if is_class else _for_programs(answer, getattr(torch.cuda, name)))
    vars(torch.cuda).update(default_generators=(generator,), manual_seed_all=generator.manual_seed)  # for manual_seed
    # Where there is a GPU, PyTorch may yet start it for its own ends, which puts the real generators back.
    vars(torch.cuda)["_lazy_call"](lambda: vars(torch.cuda).update(default_generators=(generator,)))
    for name in ("mark", "range_end", "range_pop", "range_push", "range_start"):
        setattr(torch.cuda.nvtx, name, _always(0))
    torch.cuda.profiler.start = torch.cuda.profiler.stop = _always(None)

    torch.npu = sys.modules["torch.npu"] = types.ModuleType("torch.npu")
    vars(torch.npu).update(answers, default_generators=(npu.Generator(),), _is_in_bad_fork=_always(False))
