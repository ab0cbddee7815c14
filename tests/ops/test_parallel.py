import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from tilewright import ops

from .reference import assert_close, backward, cross_entropy, exact_leaves, leaves, random_case


def check_rank(rank, sizes, store, backend, device):
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=len(sizes), timeout=timedelta(minutes=2))
    logits, targets = random_case(7, sum(sizes), device=device)
    options = {"weight": torch.linspace(0.5, 2, sum(sizes), device=device), "label_smoothing": 0.3, "z_loss": 0.01}
    (mine,), (exact,) = leaves(logits.split(sizes, 1)[rank]), exact_leaves(logits)
    found = ops.vocab_parallel_cross_entropy(mine, targets, **options)
    expected = cross_entropy(exact, targets, **options)[0]
    backward(found)
    backward(expected)
    assert_close(found, expected)
    assert_close(mine.grad, exact.grad.split(sizes, 1)[rank], atol=2e-7)
    assert found == ops.vocab_parallel_cross_entropy(mine, targets, shard_sizes=sizes, **options)
    with pytest.raises(ValueError, match="the target -100"):
        ops.vocab_parallel_cross_entropy(mine, targets, ignore_index=0, check_targets=True)
    with pytest.raises(ValueError, match="shard_sizes"):
        ops.vocab_parallel_cross_entropy(mine, targets, shard_sizes=[1] * len(sizes))
    check_other_options(rank, sizes, device)
    dist.destroy_process_group()


def check_other_options(rank, sizes, device):
    logits, targets = random_case(7, sum(sizes), torch.bfloat16, device)
    options = {"reduction": "none", "ignore_index": sum(sizes) - 1, "soft_cap": 5.0}
    (mine,), (exact,) = leaves(logits.split(sizes, 1)[rank]), exact_leaves(logits)
    found = ops.vocab_parallel_cross_entropy(
        mine, targets.clamp_(0), return_log_sum_exp=True, out_dtype=torch.float32, overwrite_logits=True, **options
    )
    expected = cross_entropy(exact, targets, **options)
    backward(*found)
    backward(*expected)
    assert_close(found[0], expected[0])
    assert_close(found[1], expected[1])
    assert_close(mine, exact.grad.split(sizes, 1)[rank], atol=2e-7)


def test_uneven_shards_in_two_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    arguments = ([29, 11], str(tmp_path / "store"), "gloo", "cpu")
    code = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); from ops.test_parallel import check_rank"
    with subprocess.Popen([sys.executable, "-c", f"{code}; check_rank(1, *{arguments})"]) as other:
        check_rank(0, *arguments)
    assert other.returncode == 0


@pytest.mark.gpu
def test_nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    check_rank(0, [5000], tmp_path / "store", "nccl", "cuda")
