"""Random nests of work on every pipe: the inferred flags must satisfy the model, and give the serial result."""

import random

import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T

ROWS, TILES = 3, 3


def random_block(rng, depth):
    def step():
        if depth < 3 and rng.random() < 0.35:
            return rng.choice(["loop", "branch"]), random_block(rng, depth + 1), random_block(rng, depth + 2)
        kind = rng.choice(["load", "load", "reload", "store", "add", "add", "scalar"])
        return kind, rng.randrange(TILES), rng.randrange(TILES)

    return [step() for _ in range(rng.randint(1, 3))]


def interpret(block, x, y, tiles, n, i=0):
    for kind, a, b in block:
        if kind == "loop":
            for j in range((n + i) % 4):
                interpret(a, x, y, tiles, n, j)
        elif kind == "branch":
            interpret(a if (n + i) % 2 == 0 else b, x, y, tiles, n, i)
        elif kind in ("load", "reload"):
            tiles[a] = (x if kind == "load" else y)[(b + i) % ROWS]
        elif kind == "store":
            y[(b + i) % ROWS] = tiles[a]
        elif kind == "add":
            tiles[a] = tiles[b] + 1
        else:
            tiles[a, 0] = tiles[b, 1]


@T.macro
def trace(block, X, Y, tiles, n, i):
    for kind, a, b in block:
        if kind == "loop":
            for j in T.Pipelined((n + i) % 4, num_stages=2):
                trace(a, X, Y, tiles, n, j)
        elif kind == "branch":
            if (n + i) % 2 == 0:
                trace(a, X, Y, tiles, n, i)
            else:
                trace(b, X, Y, tiles, n, i)
        elif kind in ("load", "reload"):
            T.copy((X if kind == "load" else Y)[(b + i) % ROWS, :], tiles[a])
        elif kind == "store":
            T.copy(tiles[a], Y[(b + i) % ROWS, :])
        elif kind == "add":
            with T.SimtVF(threads=8):
                for k in T.Parallel(8):
                    tiles[a][k] = tiles[b][k] + 1
        else:
            tiles[a][0] = tiles[b][1]


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(seed):
    rng = random.Random(seed)
    # Each starts by loading its tiles. Some do so inside the outer loop, so that they rotate.
    loads = [("load", tile, tile) for tile in range(TILES)]
    programs = [
        [*loads[:early], ("loop", [*loads[early:], *random_block(rng, 1), ("store", rng.randrange(TILES), 0)], [])]
        for early in [0, 1, 2, 3] * 3
    ]
    count = len(programs)

    @T.prim_func
    def nests(X: T.Tensor((ROWS, 8), "int32"), Y: T.Tensor((ROWS, 8), "int32"), n: T.int32):
        for number in range(count):
            with T.Kernel(1):
                trace(programs[number], X, Y, [T.alloc_shared((8,), "int32") for _ in range(TILES)], n, 0)

    kernel = tilewright.compile(nests, target="ascend")
    x = np.arange(ROWS * 8, dtype=np.int32).reshape(ROWS, 8) * 100
    for n in range(4):
        y, expected = -x, -x
        kernel(x, y, n)
        for program in programs:
            interpret(program, x, expected, np.zeros((TILES, 8), np.int32), n)
        np.testing.assert_array_equal(y, expected)
    assert "_slot" in kernel.get_kernel_source()
