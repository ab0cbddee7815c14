"""Reports, samples and printed lines keep to the program's own blocks, however the compiler launches them."""

import re

import numpy as np
import pytest

import tilewright
import tilewright.language as T

ROWS, COLUMNS = 6, 4
A, B = np.ones((ROWS * 64, 64), np.float16), np.ones((64, COLUMNS * 64), np.float16)


def product(epilogue, row_of=lambda y: y, chip="sm_90a"):
    @T.prim_func
    def program(
        X: T.Tensor(A.shape, "float16"), Y: T.Tensor(B.shape, "float16"), Z: T.Tensor((ROWS * 64, COLUMNS * 64))
    ):
        with T.Kernel(COLUMNS, ROWS) as (x, y):
            T.use_swizzle(2)
            left, right = T.alloc_shared((64, 32), "float16"), T.alloc_shared((32, 64), "float16")
            sums = T.alloc_fragment((64, 64), "float32")
            T.fill(sums, y)
            for step in T.Pipelined(2, num_stages=2):
                T.copy(X[y * 64, step * 32], left)
                T.copy(Y[step * 32, x * 64], right)
                T.gemm(left, right, sums)
            epilogue(x, y)
            T.copy(sums, Z[row_of(y) * 64, x * 64])

    return tilewright.compile(program, -1, target=f"sim -arch={chip}")


def test_the_grid_of_these_tests_is_persistent():
    assert "persistent" in str(product(lambda x, y: None).explain())


@pytest.mark.parametrize("chip", ["sm_90a", "sm_80"])
def test_a_report_names_the_block(chip):
    with pytest.raises(tilewright.KernelFault, match=r"of block \(2, 5, 0\)"):
        product(lambda x, y: T.device_assert(T.Or(x != 2, y != 5)), chip=chip)(A, B)


@pytest.mark.parametrize("row", range(1, ROWS))
def test_turns_of_one_resident_block_race_like_any_blocks(row):
    with pytest.raises(tilewright.KernelFault, match="between blocks") as fault:
        product(lambda x, y: None, lambda y: T.if_then_else(y == row, 0, y))(A, B)
    assert sorted(re.findall(r"of block \(\d, (\d), 0\)", str(fault.value))) == ["0", str(row)]


def test_a_sample_picks_among_the_turns_and_its_gaps_show(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SIM_BLOCKS", "5")
    corners = product(lambda x, y: None)(A, B)[::64, ::64]
    assert np.count_nonzero(~np.isnan(corners)) == 5
    assert (corners[0, 0], corners[-1, -1]) == (64, 64 + ROWS - 1)


def test_blocks_print_in_their_order(capsys):
    @T.macro
    def show(x, y):
        if T.get_thread_binding() == 0:
            T.print(y * COLUMNS + x)

    product(show)(A, B)
    assert re.findall(r"value=(\d+)", capsys.readouterr().out) == [str(n) for n in range(ROWS * COLUMNS)]
