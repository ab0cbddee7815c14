"""Random thread-level programs, against an interpreter in which all threads run each statement at once."""

import importlib.util
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tl

THREADS = 64
NAMES = ("u", "v", "w")
LANES = np.arange(THREADS)

TEMPLATE = """
import tilewright.language as T

@T.prim_func
def program(Trace: T.Tensor(({threads},), "int32")):
    with T.Kernel(1, threads={threads}):
        tx = T.get_thread_binding()
        S = T.alloc_shared(({threads},), "int32")
        u, v, w = T.alloc_var("int32", 3), T.alloc_var("int32", 5), T.alloc_var("int32", 7)
        S[tx] = tx * tx
{body}
"""


class Writer:
    """Writes each statement twice: in the tile language, and as NumPy code that keeps a mask of the awake threads."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tile, self.numpy = [], []
        self.count = 0

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def value(self, names, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.random.choice([*names, "u", "u"])
        a, b = self.value(names, depth - 1), self.value(names, depth - 1)
        k = self.random.randrange(1, 9)
        return self.random.choice(
            [f"({a} + {k})", f"({a} * {k} + {b}) % 97", f"S[({a} + {k}) % {THREADS}]", f"{a} // {k}"]
        )

    def write(self, depth, tile, numpy):
        self.tile += ["    " * depth + line for line in tile]
        self.numpy += ["    " * depth + line for line in numpy]

    def block(self, depth, names, loop):
        names = list(names)
        for _ in range(self.random.randint(1, 3) if depth > 2 else 7):
            self.statement(depth, names, loop)
        self.observe(depth, names)

    def observe(self, depth, names):
        value = f"(Trace[tx] * 3 + u + v + w + S[tx] + {names[-1]}) % 10007"
        self.write(depth, [f"Trace[tx] = {value}"], [f"Trace[on] = ({value})[on]"])

    def statement(self, depth, names, loop):
        kinds = ["assign", "assign", "let", "store", "store", "atomic", "ballot"] + ["if", "for", "jump"] * (depth < 5)
        kind = self.random.choice(kinds)
        # Half of all statements start out uniform, which is what tempts a compiler to run them once.
        visible = names if self.random.random() < 0.5 else [name for name in names if name[0] in "ui"]
        value, other = self.value(visible), self.value(visible)
        if kind == "assign":
            name = self.random.choice(NAMES[1:] if visible is names else NAMES)
            self.write(
                depth, [f"{name} = ({name} + {value}) % 101"], [f"{name} = where(on, ({name} + {value}) % 101, {name})"]
            )
        elif kind == "let":
            names.append(self.fresh("x"))
            self.write(depth, [f"{names[-1]} = {value} + 1"], [f"{names[-1]} = {value} + 1"])
        elif kind == "store":
            at = f"(tx * {self.random.choice([1, 1, 3, 7])} + {self.random.choice([0, 0, 5])}) % {THREADS}"
            self.write(depth, [f"S[{at}] = {value} % 89"], [f"S[({at})[on]] = ({value} % 89)[on]"])
        elif kind == "atomic":
            at = f"({other}) % {THREADS}"
            self.write(depth, [f"T.atomic_add(S[{at}], {value} % 3)"], [f"add.at(S, ({at})[on], ({value} % 3)[on])"])
        elif kind == "ballot":
            names.append(self.fresh("x"))
            votes = f"(on & ({value} % 2 == 0)).reshape(-1, 32).sum(1).repeat(32)"
            count = f'T.cast(T.popcount(T.ballot({value} % 2 == 0)), "int32")'
            self.write(depth, [f"{names[-1]} = {count}"], [f"{names[-1]} = {votes}"])
        elif kind == "jump":
            jump = self.random.choice(["break", "continue"] * 3 * bool(loop) + ["T.thread_return()"])
            test = f"{value} % {7 if jump[0] == 'T' else 3} == 0"
            keep = [f"{loop}_{jump} = {loop}_{jump} | (on & ({test}))"] if jump[0] != "T" else []
            self.write(depth, [f"if {test}:", f"    {jump}"], [*keep, f"on = on & ~({test})"])
        elif kind == "if":
            self.branch(depth, names, loop, self.random.choice([f"{value} % 2 == 0", f"{value} < {other}", "tx == 3"]))
        else:
            self.loop(depth, names, self.random.choice(["3", f"{value} % 4"]))

    def branch(self, depth, names, loop, test):
        rest, done = self.fresh("rest"), self.fresh("done")
        self.write(depth, [f"if {test}:"], [f"{rest}, on = on & ~({test}), on & ({test})", "if True:"])
        self.block(depth + 1, names, loop)
        self.write(depth, [], [f"{done}, on = on, {rest}"])
        if self.random.random() < 0.5:
            self.write(depth, ["else:"], ["if True:"])
            self.block(depth + 1, names, loop)
        self.write(depth, [], [f"on = on | {done}"])

    def loop(self, depth, names, count):
        i = self.fresh("i")
        start = [f"{i}_count, {i}_break = {count} + 0 * tx, on & False", f"for {i} in arange(4)[:, None] + 0 * tx:"]
        self.write(depth, [f"for {i} in T.serial({count}):"], start)
        leave = f"{i}_break, on = {i}_break | (on & ({i} >= {i}_count)), on & ({i} < {i}_count)"
        self.write(depth + 1, [], [leave, f"{i}_continue = on & False"])
        self.block(depth + 1, [*names, i], i)
        self.write(depth + 1, [], [f"on = on | {i}_continue"])
        self.write(depth, [], [f"on = on | {i}_break"])


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEWRIGHT_TEST_SEEDS", "16"))))
def test_threads_act_as_if_in_lockstep(seed, tmp_path):
    writer = Writer(seed)
    writer.block(2, ["tx", *NAMES], None)

    state = {"where": np.where, "add": np.add, "arange": np.arange, "tx": LANES, "on": LANES >= 0}
    state |= {"S": LANES**2, "Trace": 0 * LANES, "u": 0 * LANES + 3, "v": 0 * LANES + 5, "w": 0 * LANES + 7}
    exec("\n".join(line[8:] for line in writer.numpy), state)

    path = tmp_path / "random_program.py"
    path.write_text(TEMPLATE.format(threads=THREADS, body="\n".join(writer.tile)))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    trace = np.zeros(THREADS, np.int32)
    tl.compile(module.program, target="cpu")(trace)
    assert_array_equal(trace, state["Trace"], err_msg=path.read_text())
