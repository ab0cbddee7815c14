"""What is measured on a GPU: the example programs, at which sizes and with which tiles. This needs no GPU to import."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import tilewright.language as T
from examples.add import add
from examples.attention import attention
from examples.attention_backward import attention_backward
from examples.cross_entropy import cross_entropy
from examples.gemm import gemm
from examples.grouped_gemm import grouped_gemm
from examples.latent_attention import latent_attention
from examples.quantize import cast_to_fp8, dequantizing_gemm
from examples.rms_norm import rms_norm
from examples.softmax import softmax


@dataclass(frozen=True)
class Case:
    group: str
    title: str
    program: Callable[..., Any]
    arguments: tuple[Any, ...]
    tiles: dict[str, int]


def product_tiles(m: int, n: int, k: int, stages: int, threads: int = 256) -> dict[str, int]:
    return {"block_m": m, "block_n": n, "block_k": k, "stages": stages, "threads": threads}


def attention_tiles(m: int, n: int, stages: int, threads: int) -> dict[str, int]:
    return {"block_m": m, "block_n": n, "stages": stages, "threads": threads}


DYNAMIC_ROWS = 4096
WIDE_TILES = product_tiles(128, 256, 64, 4)
GEMM_SHAPES = [(2048, 2048, 2048), (4096, 4096, 4096), (8192, 8192, 8192), (8192, 8192, 1024), (4096, 14336, 4096)]


def gemms() -> Iterator[Case]:
    for dtype in ("float16", "bfloat16"):
        for transposed in (False, True):
            kind = f"{dtype}, B {'transposed' if transposed else 'plain'}"
            for shape in GEMM_SHAPES:
                yield Case(
                    "gemm", f"{' x '.join(map(str, shape))}, {kind}", gemm, (*shape, dtype, transposed), WIDE_TILES
                )
            tiles = product_tiles(256, 176 if transposed else 192, 64, 4)
            ragged = (4000, 4104, 4088, dtype, transposed)
            yield Case("ragged-gemm", f"4000 x 4104 x 4088, {kind}", gemm, ragged, tiles)
            dynamic = (T.dynamic("m"), 4096, 4096, dtype, transposed)
            yield Case("dynamic-gemm", f"M = {DYNAMIC_ROWS} at run time, {kind}", gemm, dynamic, WIDE_TILES)
    for size in (4096, 8192):
        arguments = (size, size, size, "float8_e4m3fn", True)
        yield Case("fp8-gemm", f"{size} cubed", gemm, arguments, product_tiles(128, 256, 128, 3))


def attentions() -> Iterator[Case]:
    for width in (64, 128):
        for causal in (False, True):
            for length in (1024, 4096, 16384):
                tiles = attention_tiles(128, 128, 2, 256)
                if causal and length == 1024:
                    tiles = attention_tiles(64, 64, 2, 128)
                elif width == 64 and not causal and length > 1024:
                    tiles = attention_tiles(192, 128, 2, 384)
                title = f"head size {width}, length {length}{', causal' if causal else ''}"
                yield Case("attention", title, attention, (16384 // length, 16, length, width, causal), tiles)


def others() -> Iterator[Case]:
    yield Case("memory", "add, 1 GB each", add, (1 << 28,), {"block": 1024, "threads": 256})
    yield Case("memory", "softmax, 65536 x 4096", softmax, (65536, 4096), {"threads": 512})
    yield Case("memory", "RMS norm, 65536 x 4096", rms_norm, (65536, 4096), {"threads": 512})
    yield Case("memory", "cast to FP8, 32768 x 7168", cast_to_fp8, (32768, 7168), {"block": 16})
    yield Case("cross-entropy", "16384 x 129280, bfloat16", cross_entropy, (16384, 129280), {"lanes": 2048, "depth": 4})
    tiles = attention_tiles(64, 128, 2, 256)
    yield Case("attention-backward", "head size 128, length 4096", attention_backward, (4, 16, 4096, 128), tiles)
    yield Case("latent-attention", "batch 128, 128 heads, 8192 keys", latent_attention, (128, 128, 8192), {"stages": 2})
    yield Case("grouped-gemm", "8 groups of 1000 to 3000 rows", grouped_gemm, (8, 4096, 4096), WIDE_TILES)
    tiles = {"block_n": 64, "block_k": 512, "stages": 4}
    yield Case("4-bit-gemm", "16 x 8192 x 8192", dequantizing_gemm, (16, 8192, 8192), tiles)


CASES = [*gemms(), *attentions(), *others()]
