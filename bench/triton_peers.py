"""The same operations in Triton, each tuned by Triton's own tuner."""

import math

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

Tensor = torch.Tensor
WARPS = [triton.Config({}, num_warps=warps) for warps in (4, 8, 16)]


def _size_gemm_boxes(arguments: dict) -> None:
    m, n, k = arguments["BM"], arguments["BN"], arguments["DEPTH"] // arguments["a"].base.element_size()
    arguments["a"].block_shape = [m, k]
    arguments["b"].block_shape = [n, k] if arguments["TRANSPOSED"] else [k, n]
    arguments["c"].block_shape = [m, n]


@triton.autotune(
    [
        triton.Config({"BM": m, "BN": n, "DEPTH": 128}, num_warps=warps, num_stages=stages, pre_hook=_size_gemm_boxes)
        for m, n, warps, stages in ((128, 256, 8, 3), (128, 256, 8, 4), (256, 128, 8, 4), (128, 128, 4, 3))
    ],
    key=["rows", "columns", "k", "TRANSPOSED", "BYTES"],
)
@triton.jit
def _gemm(
    a,
    b,
    c,
    rows,
    columns,
    k,
    TRANSPOSED: tl.constexpr,
    BYTES: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    DEPTH: tl.constexpr,
):
    across = tl.cdiv(columns, BN)
    row, column = tl.swizzle2d(tl.program_id(0) // across, tl.program_id(0) % across, tl.cdiv(rows, BM), across, 16)
    total = tl.zeros((BM, BN), tl.float32)
    for at in range(0, k, DEPTH // BYTES):
        right = b.load([column * BN, at]).T if TRANSPOSED else b.load([at, column * BN])
        total = tl.dot(a.load([row * BM, at]), right, total)
    c.store([row * BM, column * BN], total.to(c.dtype))


def gemm(a: Tensor, b: Tensor) -> Tensor:
    (m, k), n, transposed = a.shape, b.shape[1], not b.is_contiguous()
    c = a.new_empty(m, n, dtype=torch.bfloat16 if a.element_size() == 1 else a.dtype)
    maps = [TensorDescriptor.from_tensor(x, [16, 16]) for x in (a, b.T if transposed else b, c)]
    _gemm[lambda tiles: (triton.cdiv(m, tiles["BM"]) * triton.cdiv(n, tiles["BN"]),)](
        *maps, m, n, k, transposed, a.element_size()
    )
    return c


def _size_attention_boxes(arguments: dict) -> None:
    for name, rows in (("q", "BM"), ("k", "BN"), ("v", "BN"), ("out", "BM")):
        arguments[name].block_shape = [arguments[rows], arguments["WIDTH"]]


@triton.jit
def _attend(
    query,
    k,
    v,
    out,
    top,
    total,
    head,
    first,
    begin,
    end,
    scale,
    MASKED: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    for at in range(begin, end, BN):
        scores = tl.dot(query, k.load([head + at, 0]).T)
        if MASKED:
            scores = tl.where(at + tl.arange(0, BN)[None, :] <= first + tl.arange(0, BM)[:, None], scores, -1e9)
        new_top = tl.maximum(top, tl.max(scores, 1) * scale)
        weights, shrink = tl.exp2(scores * scale - new_top[:, None]), tl.exp2(top - new_top)
        out = tl.dot(weights.to(query.dtype), v.load([head + at, 0]), out * shrink[:, None])
        top, total = new_top, total * shrink + tl.sum(weights, 1)
    return out, top, total


@triton.autotune(
    [
        triton.Config({"BM": m, "BN": n}, num_warps=warps, num_stages=stages, pre_hook=_size_attention_boxes)
        for m, n, warps, stages in ((128, 128, 8, 3), (128, 64, 8, 3), (128, 64, 4, 3), (64, 64, 4, 3))
    ],
    key=["length", "WIDTH", "CAUSAL"],
)
@triton.jit
def _attention(
    q, k, v, out, length, scale, WIDTH: tl.constexpr, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    first, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM, tl.program_id(1) * length
    query = q.load([head + first, 0])
    sums, top, total = tl.zeros((BM, WIDTH), tl.float32), tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    sums, top, total = _attend(
        query, k, v, sums, top, total, head, first, 0, first if CAUSAL else length, scale, False, BM, BN
    )
    if CAUSAL:
        sums, top, total = _attend(query, k, v, sums, top, total, head, first, first, first + BM, scale, True, BM, BN)
    out.store([head + first, 0], (sums / total[:, None]).to(query.dtype))


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    batch, heads, length, width = q.shape
    out = torch.empty_like(q)
    maps = [TensorDescriptor.from_tensor(x.view(-1, width), [16, 16]) for x in (q, k, v, out)]
    _attention[lambda tiles: (length // tiles["BM"], batch * heads)](
        *maps, length, math.log2(math.e) / math.sqrt(width), width, causal
    )
    return out


@triton.autotune(WARPS, key=[])
@triton.jit
def _add(a, b, c, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(c + at, tl.load(a + at) + tl.load(b + at))


def add(a: Tensor, b: Tensor) -> Tensor:
    c = torch.empty_like(a)
    _add[(len(a) // 2048,)](a, b, c, 2048)
    return c


@triton.autotune(WARPS, key=[])
@triton.jit
def _softmax(x, y, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at)
    row = tl.exp(row - tl.max(row))
    tl.store(y + at, row / tl.sum(row))


def softmax(x: Tensor) -> Tensor:
    y = torch.empty_like(x)
    _softmax[(len(x),)](x, y, x.shape[1])
    return y


@triton.autotune(WARPS, key=[])
@triton.jit
def _rms_norm(x, gain, y, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at)
    tl.store(y + at, row * tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-6) * tl.load(gain + tl.arange(0, WIDTH)))


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    y = torch.empty_like(x)
    _rms_norm[(len(x),)](x, gain, y, x.shape[1])
    return y


@triton.autotune(WARPS, key=["LOSS"])
@triton.jit
def _scan_rows(logits, labels, out, classes, LOSS: tl.constexpr, BLOCK: tl.constexpr):
    row = logits + tl.program_id(0).to(tl.int64) * classes
    top, total = -1e30, 0.0
    tops = tl.full((BLOCK,), -1e30, tl.float32)
    for start in range(0, classes, BLOCK):
        at = start + tl.arange(0, BLOCK)
        x = tl.load(row + at, at < classes, -float("inf")).to(tl.float32)
        if LOSS:
            new_top = tl.maximum(top, tl.max(x))
            top, total = new_top, total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
        else:
            tops = tl.maximum(tops, x)
    if LOSS:
        tl.store(out + tl.program_id(0), tl.log(total) + top - tl.load(row + tl.load(labels + tl.program_id(0))))
    else:
        tl.store(out + tl.program_id(0), tl.max(tops))


def cross_entropy(logits: Tensor, labels: Tensor | None) -> Tensor:
    out = logits.new_empty(len(logits), dtype=torch.float32)
    _scan_rows[(len(logits),)](logits, labels, out, logits.shape[1], labels is not None, 8192)
    return out


def read_rows(logits: Tensor) -> Tensor:
    """Each row's maximum: the least work that reads every element."""
    return cross_entropy(logits, None)
