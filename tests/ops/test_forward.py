import ml_dtypes
import numpy as np
import pytest
import torch

from tilewright.ops import cross_entropy_forward

from .reference import assert_close, cross_entropy, random_case


# On a GPU: a thread, a few lanes, and a warp to a row; then long rows, in one launch and in two.
@pytest.mark.parametrize(
    ("classes", "row_counts", "dtype", "reduction"),
    [
        (1, [3], torch.float16, "none"),
        (33, [0, 1, 257], torch.float32, "mean"),
        (2056, [9], torch.bfloat16, "sum"),
        (4100, [2, 256, 257], torch.float32, "mean"),
        (73732, [1, 33], torch.float32, "sum"),
        (8201, [3], torch.float16, "none"),
    ],
)
def test_every_route(classes, row_counts, dtype, reduction, device):
    for rows in row_counts:
        logits, targets = random_case(rows, classes, dtype, device)
        loss = cross_entropy_forward(logits, targets, reduction=reduction)
        assert (loss.dtype, loss.device) == (torch.float32, logits.device)
        assert_close(loss, cross_entropy(logits, targets, reduction=reduction)[0])
        assert torch.equal(
            loss.view(torch.int32), cross_entropy_forward(logits, targets, reduction=reduction).view(torch.int32)
        )


def test_many_rows(device):
    """Their sums take a kernel of their own, and on a GPU only the last are read in parts."""
    for rows, classes in [(33000, 33), (1030, 8196)]:
        logits, targets = random_case(rows, classes, device=device)
        assert_close(cross_entropy_forward(logits, targets, reduction="mean"), cross_entropy(logits, targets)[0])


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [3, 256, 257, 1024, 1025, 1500])
def test_a_call_sees_nothing_of_earlier_ones_or_of_other_streams(rows):
    logits, targets = random_case(rows, 40000, torch.bfloat16, "cuda")
    cases = [(logits, targets), (logits * 3, targets)]
    expected = [cross_entropy_forward(*case) for case in cases]
    for loss, case in zip(expected, cases):
        assert_close(loss, cross_entropy(*case, reduction="none")[0])
    streams, found = [torch.cuda.Stream(), torch.cuda.Stream()], []
    # More than a stock of zeros lasts, and with no period, which could make stale statistics the right ones.
    choices = np.random.default_rng(0).integers(2, size=2400).tolist()
    torch.cuda.synchronize()
    for turn, choice in enumerate(choices):
        with torch.cuda.stream(streams[turn % 2]):
            found.append(cross_entropy_forward(*cases[choice]))
    torch.cuda.synchronize()
    assert torch.equal(torch.stack(found), torch.stack(expected)[choices])


def test_rows_with_gaps_at_an_odd_address(device):
    logits, targets = random_case(7, 33, device=device)
    storage = torch.full((3 + 7 * 40,), torch.nan, device=device)
    view = storage.as_strided((7, 33), (40, 1), 3).copy_(logits)
    assert_close(cross_entropy_forward(view, targets), cross_entropy(logits, targets, reduction="none")[0])
    assert torch.equal(view, logits)


def test_hard_rows(device):
    logits = torch.zeros(6, 33, device=device)
    logits[0] = 1e8
    logits[1, :31] = -torch.inf
    logits[2] = torch.nan  # but ignored
    targets = torch.tensor([0, 32, -100, 33, -1, 2**40], device=device)
    expected = torch.tensor([np.log(33), np.log(2), 0, np.nan, np.nan, np.nan], dtype=torch.float64)
    assert_close(cross_entropy_forward(logits, targets), expected)
    with pytest.raises(ValueError, match="the target 33 is neither"):
        cross_entropy_forward(logits, targets, check_targets=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_rows_at_every_magnitude(dtype, device):
    codes = torch.arange(-(2**15), 2**15, 173, dtype=torch.int16, device=device)
    logits = torch.stack([codes, codes + 1, codes + 3, codes - 2] * 2, dim=1).view(dtype)
    logits = logits[logits.isfinite().all(1)]
    targets = torch.ones(len(logits), dtype=torch.int64, device=device)
    assert_close(cross_entropy_forward(logits, targets), cross_entropy(logits, targets, reduction="none")[0])

    logits[:, :1] = logits[:, 2:] = -torch.inf
    assert not cross_entropy_forward(logits, targets).any()
    logits[0, 1], logits[1, 1], logits[2, 5] = -torch.inf, torch.inf, torch.nan
    assert cross_entropy_forward(logits, targets)[:3].isnan().all()


@pytest.mark.parametrize("mask", [-torch.inf, torch.finfo(torch.float16).min])
def test_long_rows_with_whole_parts_masked(mask, device):
    logits = torch.full((3, 16392), mask, dtype=torch.float16, device=device)
    targets = torch.tensor([1, 8200, 16390], device=device)
    for row, target in zip(logits, targets.tolist()):
        row[target - 1 : target + 2] = torch.tensor([0.5, -1, 2])
    assert_close(cross_entropy_forward(logits, targets), cross_entropy(logits, targets, reduction="none")[0])


def test_long_rows_whose_statistics_are_zero_or_nan(device):
    """Zeros also stand for a part that is yet to come."""
    logits = torch.zeros(3, 8200, device=device)
    logits[1].view(torch.int32)[-1] = -1
    logits[2] = -torch.inf
    expected = torch.tensor([np.log(8200), np.nan, np.nan], dtype=torch.float64)
    assert_close(cross_entropy_forward(logits, torch.tensor([0, 1, 2], device=device)), expected)


def test_a_mean_is_finite_although_a_row_overflows(device):
    logits = torch.zeros(3, 33, device=device)
    logits[:, :2] = torch.tensor([2.5e38, -2.5e38])
    loss = cross_entropy_forward(logits, torch.tensor([1, 0, 0], device=device), reduction="mean")
    assert_close(loss, torch.tensor(5e38 / 3, dtype=torch.float64))


def test_nothing_counted(device):
    logits, targets = random_case(4, 33, device=device)
    assert cross_entropy_forward(logits, targets.fill_(7), ignore_index=7, reduction="mean").isnan()
    assert cross_entropy_forward(logits, targets, ignore_index=7).tolist() == [0] * 4
    assert cross_entropy_forward(logits[:0], targets[:0]).shape == (0,)


def test_numpy():
    logits, targets = random_case(9, 2056, torch.bfloat16)
    loss = cross_entropy_forward(logits.float().numpy().astype(ml_dtypes.bfloat16), targets.numpy(), reduction="sum")
    assert (type(loss), loss.dtype, loss.shape) == (np.ndarray, np.float32, ())
    assert_close(torch.from_numpy(loss), cross_entropy(logits, targets, reduction="sum")[0])


def test_new_row_counts_compile_nothing(target, device, tmp_path, monkeypatch):
    if target.startswith("sim"):
        pytest.skip("the simulator stores nothing in the cache")
    cross_entropy_forward(*random_case(2, 4100, device=device), reduction="mean")
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    for rows in (0, 1, 257, 1025):
        cross_entropy_forward(*random_case(rows, 4100, device=device), reduction="mean")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


X, Y = random_case(3, 33)


@pytest.mark.parametrize(
    ("logits", "targets", "keywords", "error", "message"),
    [
        (X.tolist(), Y, {}, TypeError, "logits must be a tensor"),
        (X, None, {}, TypeError, "targets must be a tensor"),
        (X.double(), Y, {}, TypeError, "logits must be float32"),
        (X, Y.int(), {}, TypeError, "targets"),
        (X.flatten(), Y, {}, ValueError, "rank 1"),
        (X, Y[:, None], {}, ValueError, "targets"),
        (X, Y[:2], {}, ValueError, "targets"),
        (X[:, :0], Y, {}, ValueError, "at least one class"),
        (X.T.contiguous().T, Y, {}, ValueError, "contiguous columns"),
        (X[:1].expand(3, 33), Y, {}, ValueError, "overlap"),
        (X, Y.repeat(2)[::2], {}, ValueError, "targets"),
        (X, Y.to("meta"), {}, ValueError, "targets cannot be read"),
        (X, Y, {"reduction": "max"}, ValueError, "reduction"),
        (X, Y, {"reduction": None}, ValueError, "reduction must be .* not None"),
        (X, Y, {"ignore_index": True}, TypeError, "Python int, not bool"),
        (X, Y, {"ignore_index": 2**63}, ValueError, "int64"),
    ],
)
def test_bad_arguments(logits, targets, keywords, error, message):
    with pytest.raises(error, match=message):
        cross_entropy_forward(logits, targets, **keywords)
