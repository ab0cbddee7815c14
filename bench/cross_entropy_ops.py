"""Times `tilewright.ops` on a GPU, beside PyTorch, torch.compile and, if it is installed, Liger Kernel.

    python -m bench.cross_entropy_ops [forward] [peers] [small] [backward] [linear]

"kernel" is the time on the GPU, and "call" the time until the host has the result. "flushed" first fills L2 by writing,
as `do_bench` does, "emptied" fills it by reading, which leaves nothing to write back, and "warm" by reading the input.
"""

import functools
import importlib.util
import statistics
import sys
import time

import torch
import torch.nn.functional as F

import tilewright
import tilewright.language as T
from tilewright import ops

CLASSES = 129280
TYPES = (torch.bfloat16, torch.float16, torch.float32)
HAS_LIGER = importlib.util.find_spec("liger_kernel") is not None
if HAS_LIGER:
    from liger_kernel.transformers import LigerCrossEntropyLoss, LigerFusedLinearCrossEntropyLoss


@functools.cache
def reader(policy, allocates, threads=256, vectors=8):
    """The ceiling: it reads each byte once, and does next to nothing with it."""
    count = T.dynamic("count")

    @T.prim_func
    def read_all(Data: T.Tensor((count, 4), "int32"), Sink: T.Tensor(1, "int32")):
        with T.Kernel(T.ceildiv(count, threads * vectors), threads=threads) as block:
            words = T.alloc_local((vectors, 4), "int32")
            for v in T.unroll(vectors):
                line = (block * vectors + v) * threads + T.get_thread_binding()
                T.copy(Data[line, :], words[v, :], eviction_policy=policy)
            seen = T.alloc_var("int32")
            for v, w in T.grid(vectors, 4):
                seen ^= words[v, w]
            if seen == 0x1E3779B9:
                Sink[0] = seen

    return tilewright.compile(read_all, out_idx=[1] if allocates else None)


def reading(tensor, *how, allocates=False):
    """The time of the faster reader. Which one that is depends on the size, and on what L2 holds."""
    words = tensor.view(-1)[: tensor.numel() // 8 * 8].view(torch.int32).view(-1, 4)
    arguments = [words] if allocates else [words, tensor.new_empty(1, dtype=torch.int32)]
    readers = [reader(policy, allocates) for policy in (None, "evict_first")]
    return min(microseconds(functools.partial(read, *arguments), *how) for read in readers)


@functools.cache
def cache_filler():
    return torch.zeros(1 << 26, dtype=torch.int32, device="cuda")


def flush():
    cache_filler().zero_()


def empty():
    cache_filler().max()


def microseconds(work, whole_call=False, prepare=flush, rounds=16):
    work()
    times = []
    for turn in range(rounds):
        prepare()
        if whole_call:
            torch.cuda.synchronize()
            start = time.perf_counter()
            work()
            torch.cuda.synchronize()
            times.append((time.perf_counter() - start) * 1e6)
        else:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            # So that the host is ahead. A second launch takes a microsecond more in every other place in the queue.
            for _ in range(1 + turn % 4 // 2):
                torch.cuda._sleep(1_000_000)
            start.record()
            work()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) * 1e3)
    return statistics.fmean(sorted(times)[rounds // 4 : rounds - rounds // 4])


def row(*cells):
    print("|" + "|".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells) + "|", flush=True)


def table(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*"-" * len(columns))


def name(dtype):
    return str(dtype).removeprefix("torch.")


def random_case(rows, classes, dtype):
    return torch.randn(rows, classes, dtype=dtype, device="cuda"), torch.randint(classes, (rows,), device="cuda")


mean_loss = functools.partial(ops.cross_entropy_forward, reduction="mean")


def pytorch_loss(logits, targets, reduction="mean"):
    return F.cross_entropy(logits.float(), targets, reduction=reduction)


torch._dynamo.config.recompile_limit = 32  # or later shapes would not be compiled
compiled_loss = torch.compile(pytorch_loss, dynamic=False)


def forward():
    table(
        "Forward, 129,280 classes, microseconds, kernel",
        "type", "rows", "reading, flushed", "none", "sum", "mean", "reading / slowest", "the same, emptied",
    )  # fmt: skip
    for dtype in TYPES:
        for rows in (64, 128, 256, 512, 1024, 4096, 16384, 65536):
            logits, targets = random_case(rows, CLASSES, dtype)
            torch.testing.assert_close(
                ops.cross_entropy_forward(logits, targets)[-8:], pytorch_loss(logits[-8:], targets[-8:], "none")
            )
            works = [
                functools.partial(ops.cross_entropy_forward, logits, targets, reduction=reduction)
                for reduction in ("none", "sum", "mean")
            ]
            flushed, emptied = (
                [reading(logits, False, prepare, 32)] + [microseconds(work, False, prepare, 32) for work in works]
                for prepare in (flush, empty)
            )
            row(name(dtype), rows, *flushed, *(f"{ceiling / max(ours):.3f}" for ceiling, *ours in (flushed, emptied)))
            del logits, works


WAYS = ("kernel, flushed", "warm", "call, flushed", "warm")


def ways(inputs):
    return [(whole_call, prepare) for whole_call in (False, True) for prepare in (flush, inputs.detach().max)]


def report_means(label, logits, targets, turns):
    rivals = {"tilewright": mean_loss, "PyTorch": pytorch_loss, "torch.compile": compiled_loss}
    rivals |= {"Liger": LigerCrossEntropyLoss()} if HAS_LIGER else {}
    timers = {
        "reading": functools.partial(reading, logits, allocates=True),
        "reading, into a given tensor": functools.partial(reading, logits),
    }
    for rival, function in rivals.items():
        timers[rival] = functools.partial(microseconds, functools.partial(function, logits, targets))
    # They take turns, since the host's speed drifts.
    times = [[[timer(*way, 24) for way in ways(logits)] for timer in timers.values()] for _ in range(turns)]
    for rival, medians in zip(timers, torch.tensor(times).median(0).values.tolist(), strict=True):
        row(label, rival, *medians)


def peers():
    for dtype in TYPES:
        table(f"Forward, {name(dtype)}, mean, microseconds", "rows", "by", *WAYS)
        for rows in (64, 128, 256, 1024, 4096, 16384):
            report_means(rows, *random_case(rows, CLASSES, dtype), 9 if rows <= 1024 else 1)


def small():
    table("Forward, 256 MB of bfloat16, mean, microseconds", "classes", "by", *WAYS)
    for classes in (32, 100, 256, 1000, 4096, 50257):
        logits, targets = random_case(2**27 // classes, classes, torch.bfloat16)
        torch.testing.assert_close(mean_loss(logits, targets), pytorch_loss(logits, targets), rtol=1e-4, atol=0)
        report_means(classes, logits, targets, 1)


def training_step(function, leaves, targets):
    return lambda: torch.autograd.grad(function(*leaves, targets), leaves)


def megabytes_beyond_results(work):
    torch.cuda.reset_peak_memory_stats()
    results = work()
    extra = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    del results
    return round(extra / 1e6)


def report_steps(rivals, leaves, targets):
    for rival, function in rivals.items():
        step = training_step(function, leaves, targets)
        row(
            rival,
            *(f"{microseconds(step, *way, rounds=8) / 1e3:.2f}" for way in ways(leaves[0])),
            megabytes_beyond_results(step),
        )


def backward():
    for rows in (256, 16384):
        backward_of(rows)


def backward_of(rows):
    table(f"Forward and backward, {rows} x 129,280 bfloat16, ms", "by", *WAYS, "MB beyond inputs and gradients")
    logits, targets = random_case(rows, CLASSES, torch.bfloat16)
    copy = torch.empty_like(logits)
    limit = reading(logits) + microseconds(lambda: copy.copy_(logits))
    row("a read and a copy", f"{limit / 1e3:.2f}", "", "", "", "")
    rivals = {
        "tilewright": ops.cross_entropy,
        "PyTorch": pytorch_loss,
        "torch.compile": compiled_loss,
        "tilewright, overwriting": functools.partial(ops.cross_entropy, overwrite_logits=True),
    } | ({"Liger": LigerCrossEntropyLoss()} if HAS_LIGER else {})
    report_steps(rivals, [logits.requires_grad_()], targets)


def linear():
    table("Fused linear, 8192 x 4096 x 129,280 bfloat16, ms", "by", *WAYS, "MB beyond inputs and gradients")
    hidden, _ = random_case(8192, 4096, torch.bfloat16)
    projection = torch.randn(CLASSES, 4096, dtype=torch.bfloat16, device="cuda") / 64
    leaves, targets = (
        [hidden.requires_grad_(), projection.requires_grad_()],
        torch.randint(CLASSES, (8192,), device="cuda"),
    )
    rivals = {"tilewright": ops.linear_cross_entropy, "PyTorch": lambda x, w, y: pytorch_loss(F.linear(x, w), y)}
    for found, expected in zip(*(training_step(function, leaves, targets)() for function in rivals.values())):
        assert (found - expected).norm() < 0.01 * expected.norm()
    rivals["torch.compile"] = torch.compile(rivals["PyTorch"], dynamic=False)
    if HAS_LIGER:
        rivals["Liger"] = lambda x, w, y: LigerFusedLinearCrossEntropyLoss()(w, x, y)
    report_steps(rivals, leaves, targets)


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    sections = {section.__name__: section for section in (forward, peers, small, backward, linear)}
    for chosen in sys.argv[1:] or sections:
        sections[chosen]()
        torch.cuda.empty_cache()
