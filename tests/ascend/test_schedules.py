"""Random nests of work on every pipe: the inferred flags must satisfy the model, and give the serial result."""

import itertools
import random
from functools import partial

import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T

ROWS, TILES = 3, 3
VECTOR_WORK = ["load", "load", "reload", "store", "add", "add", "scalar"]
# Each name is a source and a target: the tensors x and y, and tiles in UB, L1 and L0C.
MIXED_WORK = ["x ub", "y ub", "ub y", "ub ub", "x l1", "y l1", "ub l1", "l1 c", "l1 c", "c ub", "c ub", "c y"]


def random_block(rng, depth, kinds):
    def step():
        if depth < 3 and rng.random() < 0.35:
            return (
                rng.choice(["loop", "branch"]),
                random_block(rng, depth + 1, kinds),
                random_block(rng, depth + 2, kinds),
            )
        return rng.choice(kinds), rng.randrange(TILES), rng.randrange(TILES)

    return [step() for _ in range(rng.randint(1, 3))]


def interpret(block, act, n, i=0):
    for kind, a, b in block:
        if kind == "loop":
            for j in range((n + i) % 4):
                interpret(a, act, n, j)
        elif kind == "branch":
            interpret(a if (n + i) % 2 == 0 else b, act, n, i)
        else:
            act(kind, a, b, (b + i) % ROWS)


@T.macro
def trace(block, act, n, i=0):
    for kind, a, b in block:
        if kind == "loop":
            for j in T.Pipelined((n + i) % 4, num_stages=2):
                trace(a, act, n, j)
        elif kind == "branch":
            if (n + i) % 2 == 0:
                trace(a, act, n, i)
            else:
                trace(b, act, n, i)
        else:
            act(kind, a, b, (b + i) % ROWS)


def vector_result(x, y, tiles, kind, a, b, row):
    if kind in ("load", "reload"):
        tiles[a] = (x if kind == "load" else y)[row]
    elif kind == "store":
        y[row] = tiles[a]
    elif kind == "add":
        tiles[a] = tiles[b] + 1
    else:
        tiles[a, 0] = tiles[b, 1]


@T.macro
def vector_work(X, Y, tiles, kind, a, b, row):
    if kind in ("load", "reload"):
        T.copy((X if kind == "load" else Y)[row, :], tiles[a])
    elif kind == "store":
        T.copy(tiles[a], Y[row, :])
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
        [
            *loads[:early],
            ("loop", [*loads[early:], *random_block(rng, 1, VECTOR_WORK), ("store", rng.randrange(TILES), 0)], []),
        ]
        for early in [0, 1, 2, 3] * 3
    ]
    count = len(programs)

    @T.prim_func
    def nests(X: T.Tensor((ROWS, 8), "int32"), Y: T.Tensor((ROWS, 8), "int32"), n: T.int32):
        for number in range(count):
            with T.Kernel(1):
                tiles = [T.alloc_shared((8,), "int32") for _ in range(TILES)]
                trace(programs[number], partial(vector_work, X, Y, tiles), n)

    kernel = tilewright.compile(nests, target="ascend")
    x = np.arange(ROWS * 8, dtype=np.int32).reshape(ROWS, 8) * 100
    for n in range(4):
        y, expected = -x, -x
        kernel(x, y, n)
        for program in programs:
            interpret(program, partial(vector_result, x, expected, np.zeros((TILES, 8), np.int32)), n)
        np.testing.assert_array_equal(y, expected)
    assert "_slot" in kernel.get_kernel_source()


def mixed_result(places, kind, a, b, row):
    source, target = kind.split()
    value = places[source][row if source in ("x", "y") else b]
    value = np.roll(value, 1, axis=1) if target == "c" else value + (source == target)
    places[target][row if target == "y" else a] = value


@T.macro
def mixed_work(places, kind, a, b, row):
    names = kind.split()
    source, target = (
        places[name][row, :, :] if name in ("x", "y") else places[name][k] for name, k in zip(names, (b, a))
    )
    if kind == "ub ub":
        with T.SimtVF(threads=8):
            for i, j in T.Parallel(8, 16):
                target[i, j] = source[i, j] + 1
    elif kind == "l1 c":
        T.gemm(source, places["roll"], target, clear_accum=True)
    else:
        (T.dual_copy if "ub" in names else T.copy)(source, target)


@pytest.mark.parametrize(("device", "waits_early"), [("cpu", False), ("cpu", True), ("ascend", False)])
def test_random_mixed_programs(device, waits_early, seed=0):
    rng, shape = random.Random(seed), (ROWS, 16, 16)
    start = [(kind, tile, tile) for kind in ("x ub", "x l1", "l1 c") for tile in range(TILES)]
    programs = [
        [
            *start[:early],
            (
                "loop",
                [
                    *start[early:],
                    *random_block(rng, 1, MIXED_WORK),
                    *random_block(rng, 1, MIXED_WORK),
                    ("ub y", 0, rng.randrange(TILES)),
                ],
                [],
            ),
        ]
        for early in ([3] if waits_early else [0, 3, 6, 9])
    ]

    @T.prim_func
    def nests(
        X: T.Tensor(shape, "float32"), Y: T.Tensor(shape, "float32"), R: T.Tensor((16, 16), "float32"), n: T.int32
    ):
        for program in programs:
            with T.Kernel(1):
                places = {"x": X, "y": Y, "roll": T.alloc_l1((16, 16), "float32")}
                for name, allocate, rows in [("ub", T.alloc_shared, 8), ("l1", T.alloc_l1, 16), ("c", T.alloc_l0c, 16)]:
                    places[name] = [allocate((rows, 16), "float32") for _ in range(TILES)]
                if waits_early:  # so that the cores cannot run in the order of the program
                    T.ascend_cross_core_wait_flag(2, "PIPE_V", 0)
                    T.ascend_cross_core_set_flag(2, "PIPE_FIX", 0)
                T.copy(R, places["roll"])
                trace(program, partial(mixed_work, places), n)

    kernel = tilewright.compile(nests, target=device)
    x = np.arange(ROWS * 256, dtype=np.float32).reshape(shape) * 100
    for n in range(4):
        y, expected = -x, -x
        kernel(x, y, np.roll(np.eye(16, dtype=np.float32), 1, axis=1), n)
        for program in programs:
            ub, l1, c = np.zeros((3, *shape), np.float32)
            interpret(program, partial(mixed_result, {"x": x, "y": expected, "ub": ub, "l1": l1, "c": c}), n)
        np.testing.assert_array_equal(y, expected)


def random_corner(rng):
    """A row and a block of 8 columns, from the indices of two loops and a scalar."""
    terms = [lambda i, j, n: i, lambda i, j, n: j, lambda i, j, n: n, lambda i, j, n: i * n, lambda i, j, n: 1]
    terms += [lambda i, j, n: (3 * i + j) // 2, lambda i, j, n: (3 * i + j) % 2, lambda i, j, n: 2 - i]
    axes = [[(rng.choice([1, 1, 2, 3]), term) for term in rng.sample(terms, rng.randint(0, 2))] for _ in range(2)]
    return lambda *indices: [sum(factor * term(*indices) for factor, term in axis) for axis in axes]


def test_random_parts_of_one_tile_and_one_tensor(seed=0):
    rng, shape = random.Random(seed), (32, 32 * 8)
    programs = [
        [
            (rng.choice(["load", "store", "add"]), rng.randint(1, 2), random_corner(rng), random_corner(rng))
            for _ in range(rng.randint(1, 3))
        ]
        for _ in range(16)
    ]

    def box(corner, size):
        return slice(corner[0], corner[0] + size), slice(corner[1] * 8, (corner[1] + size) * 8)

    @T.prim_func
    def parts(Y: T.Tensor(shape, "int32"), n: T.int32):
        for program in programs:
            with T.Kernel(1):
                T.assume(n >= 0 and n < 3)
                x = T.alloc_shared(shape, "int32")
                T.copy(Y, x)
                for i in T.serial(3):
                    for j in T.serial(3):
                        for kind, size, near, far in program:
                            tile, tensor = box(near(i, j, n), size), box(far(i, j, n), size)
                            if kind == "add":
                                with T.SimtVF(threads=8):
                                    for k in T.Parallel(8):
                                        x[tile[0].start, tile[1].start + k] += 1
                            else:
                                T.copy(*(Y[tensor], x[tile])[:: 1 if kind == "load" else -1])

    kernel = tilewright.compile(parts, target="ascend")
    for n in range(3):
        y, expected = (np.arange(np.prod(shape), dtype=np.int32).reshape(shape) for _ in range(2))
        kernel(y, n)
        for program in programs:
            x = expected.copy()
            for i, j, (kind, size, near, far) in itertools.product(range(3), range(3), program):
                tile, tensor = x[box(near(i, j, n), size)], expected[box(far(i, j, n), size)]
                if kind == "add":
                    tile[0, :8] += 1
                else:
                    np.copyto(*(tile, tensor)[:: 1 if kind == "load" else -1])
        np.testing.assert_array_equal(y, expected)
