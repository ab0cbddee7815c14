"""What is done when ptxas runs out of registers."""

import numpy as np
import pytest

import tilewright
import tilewright.language as T


@T.prim_func
def crowded(A: T.Tensor((64, 512), "float16"), C: T.Tensor((64, 32), "float32"), n: T.int32):
    with T.Kernel(1, threads=128):
        T.annotate_min_blocks_per_sm(8)
        left, right = T.alloc_shared((64, 512), "float16"), T.alloc_shared((32, 512), "float16")
        total = T.alloc_fragment((64, 32), "float32")
        T.copy(A, left)
        T.fill(right, 1)
        T.clear(total)
        for _ in range(n):
            T.gemm(left, right, total, transpose_B=True)
        T.copy(total, C)


def test_descriptors_are_made_at_their_use_rather_than_spilled():
    explanation = tilewright.compile(crowded, target="cuda -arch=sm_90a").explain()
    assert "tw_matrix_here<" in explanation.source
    assert explanation.kernels[0].spill_bytes == 0


@pytest.mark.gpu
def test_such_descriptors_reach_the_same_elements():
    a = np.random.default_rng(0).integers(-2, 3, (64, 512)).astype(np.float16)
    result = tilewright.compile(crowded, out_idx=1, target="cuda")(a, 2)
    assert (result == 2 * a.sum(1, dtype=np.float32, keepdims=True)).all()
