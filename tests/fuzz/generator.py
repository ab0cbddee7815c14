"""Writes random valid programs. Each step is proposed freely, and kept only if the model can run the result."""

import contextlib
import functools
import math
import random

from . import model
from .draft import Draft, Tile
from .expressions import cast, condition, expression, index, storable, working_type, wrapped
from .values import Invalid, numpy_type

FACTOR_TYPES = ["float16"] * 7 + ["bfloat16"] * 2 + ["float32", "int8", "float8_e4m3fn"]


def parallel(draft, shape):
    """A loop header, and the axes that it opens."""
    axes = list(zip("ijl", shape))
    order = axes[::-1] if draft.chance(0.1) else axes
    return f"for {', '.join(n for n, _ in order)} in T.Parallel({', '.join(str(e) for _, e in order)})", axes


def element(tile, axes):
    return f"{tile.name}[{', '.join(name for name, _ in axes)}]"


def part(draft, tile, shape):
    """A region of a tile, at a constant place or one that moves with the block or a loop."""
    if tuple(shape) == tile.shape:
        return tile.name
    parts = []
    for whole, extent in zip(tile.shape, shape):
        start = str(draft.pick(0, whole - extent, draft.rng.randint(0, whole - extent)))
        if whole >= 2 * extent and draft.chance(0.4):
            start = f"{draft.rng.choice([draft.block, *(n for n, _ in draft.loops)])} % {whole // extent} * {extent}"
        parts.append(f"{start}:{start} + {extent}")
    return f"{tile.name}[{', '.join(parts)}]"


def smaller(draft, shape):
    return [draft.pick(e, e, max(1, e // 2), draft.rng.randint(1, e)) for e in shape]


def some_tile(draft, fits=lambda tile: True, **new):
    return draft.old_tile(fits) or load(draft, draft.new_tile(**new))


def target_tile(draft, shape=None, reuse=0.3):
    old = draft.old_tile(lambda tile: shape is None or tile.shape == tuple(shape))
    return old if old and draft.chance(reuse) else draft.new_tile(shape)


def load(draft, tile=None):
    tile = tile or target_tile(draft)
    dtype = tile.dtype if draft.chance(0.9) or "uint" in tile.dtype else draft.dtype()
    window = draft.window("In", tile.shape, dtype)
    if draft.chance(0.85):
        draft.say(f"T.copy({window.region(draft)}, {tile.name})")
        return draft.wrote(tile)
    header, axes = parallel(draft, tile.shape)
    indices = [name for name, _ in axes]
    if draft.chance(0.5):
        indices[0] = f"{draft.window('Index', tile.shape[:1], 'int32').element('i')} + i"
    with draft.nest(header):
        draft.say(f"{element(tile, axes)} = {window.element(indices)}")
    return draft.wrote(tile)


def save(draft, tile=None):
    tile = tile or some_tile(draft)
    dtype = tile.dtype if draft.chance(0.7) else draft.pick("float32", "float16", "bfloat16")
    if draft.chance(0.12) and dtype in ("float32", "int32", "float16"):
        name = draft.tensor("Out", tile.shape, dtype)
        kind = "add" if dtype != "int32" else draft.pick("add", "max", "min")
        draft.say(f"T.atomic_{kind}({name}[{', '.join('0' for _ in tile.shape)}], {tile.name})")
    elif draft.chance(0.85):
        shape = smaller(draft, tile.shape) if draft.chance(0.1) else tile.shape
        draft.say(f"T.copy({part(draft, tile, shape)}, {draft.window('Out', shape, dtype).region(draft)})")
    else:
        header, axes = parallel(draft, tile.shape)
        order = axes[::-1] if draft.chance(0.3) else axes
        with draft.nest(header):
            window = draft.window("Out", [extent for _, extent in order], dtype)
            draft.say(f"{window.element(name for name, _ in order)} = {element(tile, axes)}")


def copy(draft):
    source = some_tile(draft)
    shape = smaller(draft, source.shape) if draft.chance(0.3) else source.shape

    def fits(tile):
        is_as_large = len(tile.shape) == len(shape) and all(a >= b for a, b in zip(tile.shape, shape))
        return is_as_large and tile.storage != source.storage

    target = (draft.chance(0.35) and draft.old_tile(fits)) or draft.new_tile(shape)
    draft.say(f"T.copy({part(draft, source, shape)}, {part(draft, target, shape)})")
    draft.wrote(target)


def fill(draft):
    tile = target_tile(draft, reuse=0.6)
    shape = smaller(draft, tile.shape) if tile in draft.text.tiles else tile.shape
    draft.say(f"T.fill({part(draft, tile, shape)}, {draft.pick(0, 1, 2)})")
    draft.wrote(tile)


def compute(draft, tile=None):
    tile = tile or target_tile(draft, some_tile(draft).shape if draft.chance(0.8) else None, reuse=0.45)
    partial = tile in draft.text.tiles and draft.chance(0.3)
    header, axes = parallel(draft, smaller(draft, tile.shape) if partial and draft.chance(0.4) else tile.shape)
    here = element(tile, axes)
    with draft.nest(header):
        if partial:
            with draft.nest(f"if {condition(draft, axes, (tile, here))}"):
                draft.say(f"{here} = {storable(draft, axes, tile.dtype, (tile, here))}")
        else:
            draft.say(f"{here} = {storable(draft, axes, tile.dtype, (tile, here))}")
        draft.wrote(tile)
        if tile.dtype == working_type(tile.dtype) and draft.chance(0.15):
            count = draft.pick(2, 3, min(draft.size(), 16))
            with draft.nest(f"for r in T.{draft.pick('serial', 'unroll')}({count})"):
                draft.say(f"{here} += {expression(draft, [*axes, ('r', count)], tile.dtype, (tile, None), 1)}")
        elif not partial and draft.chance(0.15):
            second = draft.new_tile([extent for _, extent in axes])
            draft.say(f"{element(second, axes)} = {here}")
            draft.wrote(second)
        elif tile.dtype in ("float32", "int32") and draft.chance(0.15):  # must happen once, however many replicas run
            out = draft.tensor("Out", [axes[-1][1]], tile.dtype)
            draft.say(f"T.atomic_add({out}[{axes[-1][0]}], {here})")
    return tile


def reduce(draft, source=None):
    source = source or some_tile(draft)
    dim = draft.pick(len(source.shape) - 1, draft.rng.randrange(len(source.shape)))
    shape = [
        *source.shape[:dim],
        *([1] if len(source.shape) == 1 or draft.chance(0.1) else []),
        *source.shape[dim + 1 :],
    ]
    old = draft.old_tile(
        lambda t: t.shape == tuple(shape) and t.storage != source.storage and t.dtype == working_type(t.dtype)
    )
    dtype = draft.pick(working_type(source.dtype), "float32")
    target = old if old and draft.chance(0.5) else draft.new_tile(shape, dtype, draft.pick("shared", *["fragment"] * 4))
    kind = draft.pick(
        "sum",
        "sum",
        "max",
        "max",
        "min",
        "absmax",
        "abssum",
        *(["bitxor", "bitor", "bitand"] * ("int" in target.dtype)),
    )
    keeps = target == old and not kind.startswith("abs") and draft.chance(0.7)
    draft.say(f"T.reduce_{kind}({source.name}, {target.name}, dim={dim}{', clear=False' * keeps})")
    return draft.wrote(target)


def some_rows(draft):
    """A copy or a loop whose extent is known only at run time."""
    tile = some_tile(draft)
    rows = f"({draft.rng.choice([draft.block, *(n for n, _ in draft.loops)])} * 5 + 3) % {tile.shape[0] + 1}"
    window = draft.window("In", tile.shape, tile.dtype)
    header, axes = parallel(draft, (rows, *tile.shape[1:]))
    with draft.nest(header):
        draft.say(f"{element(tile, axes)} = {window.element(name for name, _ in axes)}")
    draft.wrote(tile)


def one_element(draft):
    tile = some_tile(draft)
    where = ", ".join(index(draft, [], extent, []) for extent in tile.shape)
    draft.say(f"{tile.name}[{where}] = {storable(draft, [], tile.dtype, (tile, None))}")
    draft.wrote(tile)


def transpose(draft):
    source = some_tile(draft, lambda t: len(t.shape) == 2, shape=(draft.size(), draft.size()))
    draft.say(f"T.transpose({source.name}, {draft.wrote(draft.new_tile(source.shape[::-1], source.dtype)).name})")


def scan(draft):
    tile = some_tile(draft, lambda t: t.dtype == working_type(t.dtype), dtype="float32")
    dim = draft.rng.randrange(len(tile.shape))
    draft.say(f"T.{draft.pick('cumsum', 'cummax')}({tile.name}, dim={dim}, reverse={draft.chance(0.3)})")


def accumulate(draft):
    header, axes = parallel(draft, some_tile(draft).shape)
    kept = [axis for axis in axes if draft.chance(0.5)] or [("0", 1)]
    name, kind, dtype = draft.name("r"), draft.pick("sum", "sum", "max", "min"), draft.pick("float32", "int32")
    tile = Tile(name, tuple(extent for _, extent in kept), dtype, "fragment", name)
    draft.say(f'{name} = T.alloc_reducer({tile.shape}, "{dtype}", op="{kind}")')
    draft.say(f"T.fill({name}, 0)")
    with draft.nest(header):
        draft.say(f"T.reducer_update({element(tile, kept)}, {expression(draft, axes, dtype)})")
    draft.say(f"T.finalize_reducer({name})")
    draft.say(f"T.copy({name}, {draft.wrote(draft.new_tile(tile.shape, dtype)).name})")


def count_into(draft):
    dtype = draft.pick("int32", "float32")
    bins = some_tile(draft, lambda t: t.scope == "shared" and t.dtype == dtype, dtype=dtype, scope="shared")
    header, axes = parallel(draft, some_tile(draft).shape)
    where = ", ".join(f"{expression(draft, axes, 'int32', (bins, None), 1)} % {extent}" for extent in bins.shape)
    with draft.nest(header):
        draft.say(f"T.atomic_add({bins.name}[{where}], {expression(draft, axes, dtype, (bins, None), 1)})")
    draft.wrote(bins)


def view(draft):
    tile = some_tile(draft)
    count = math.prod(tile.shape)
    columns = draft.rng.choice([d for d in range(1, min(count, 256) + 1) if count % d == 0])
    shape = draft.pick((count,), (count // columns, columns), (count // columns, columns))
    name = draft.name("v")
    draft.allocations.append(f"{name} = T.reshape({tile.name}, {shape})")
    draft.pick(compute, reduce, save)(draft, draft.wrote(Tile(name, shape, tile.dtype, tile.scope, tile.storage)))


def reinterpret(draft):
    types = ["int8", "uint8", "int16", "uint16", "int32"]
    tile, dtype = some_tile(draft, lambda t: t.dtype in types, dtype=draft.rng.choice(types)), draft.rng.choice(types)
    length, rest = divmod(tile.shape[-1] * numpy_type(tile.dtype).itemsize, numpy_type(dtype).itemsize)
    shape, dtype = (tile.shape, tile.dtype) if rest else ((*tile.shape[:-1], length), dtype)
    name = draft.name("v")
    draft.say(f'{name} = T.view({tile.name}, {shape}, "{dtype}")')
    draft.say(f"T.copy({name}, {draft.wrote(draft.new_tile(shape, dtype)).name})")


def round_trip(draft):
    """Through global memory, which the program has to order itself."""
    source = some_tile(draft)
    window, target = draft.window("Out", source.shape, source.dtype), draft.new_tile(source.shape, source.dtype)
    for line in (f"T.copy({source.name}, {window.region(draft)})", f"T.copy({window.region(draft)}, {target.name})"):
        draft.say(line)
        draft.say("T.sync_threads()")
    draft.wrote(target)


def factor(draft, shape, dtype, source, taken):
    """An operand of a product: an earlier result made small enough to multiply, an old tile, or a new one."""
    if source:
        tile = draft.new_tile(shape, dtype, draft.pick("fragment", "fragment", "shared"))
        if draft.chance(0.3):
            draft.say(f"T.copy({source.name}, {tile.name})")
        else:
            header, axes = parallel(draft, shape)
            with draft.nest(header):
                value = cast(element(source, axes), source.dtype, "float32")
                draft.say(f"{element(tile, axes)} = {wrapped(value, 'float32')}")
        return tile.name
    if draft.chance(0.4) and (
        old := draft.old_tile(lambda t: (t.shape, t.dtype) == (shape, dtype) and t.storage != taken)
    ):
        return old.name
    if draft.chance(0.08):
        wider = [extent * draft.pick(1, 2) for extent in shape]
        return part(draft, load(draft, draft.new_tile(wider, dtype, "shared")), shape)
    tile = draft.chance(0.25) and draft.old_tile(lambda t: (t.shape, t.dtype) == (shape, dtype) and t.storage != taken)
    tile = tile or draft.new_tile(shape, dtype, "fragment" if draft.chance(0.12) else "shared")
    if tile in draft.text.tiles and draft.chance(0.3):
        with draft.nest(f"if {condition(draft, [])}"):
            return load(draft, tile).name
    return (compute if draft.chance(0.08) else load)(draft, tile).name


def accumulator(draft, shape, dtype):
    sums = "int32" if dtype == "int8" else "float16" if dtype == "float16" and draft.chance(0.05) else "float32"
    return draft.new_tile(shape, sums, "fragment")


def multiply(draft, c, dtype, clear="", left=None, right=None):
    """Adds a product to `c`. `left` or `right` is an earlier result, and the transposition that it needs."""
    m, n = c.shape
    source, flipped = left or right or (None, False)
    k = source.shape[int(bool(left) != flipped)] if source else draft.size()
    flip_a, flip_b = flipped if left else draft.chance(0.2), flipped if right else draft.chance(0.5)
    a = factor(draft, (k, m) if flip_a else (m, k), dtype, left and source, c.storage)
    b = factor(draft, (n, k) if flip_b else (k, n), dtype, right and source, c.storage)
    options = ["transpose_A=True"] * flip_a + ["transpose_B=True"] * flip_b + [f"clear_accum={clear}"] * bool(clear)
    options += draft.pick([], [], ["policy=T.GemmWarpPolicy.FullRow"], ["policy=T.GemmWarpPolicy.FullCol"])
    draft.say(f"T.gemm({', '.join([a, b, c.name, *options])})")
    return draft.wrote(c)


def product(draft, dtype=None):
    dtype = dtype or draft.rng.choice(FACTOR_TYPES)
    source = draft.old_tile(lambda t: len(t.shape) == 2 and max(t.shape) <= 192) if draft.chance(0.5) else None
    flipped, on_left = draft.chance(0.2), draft.chance(0.8)
    kept = source.shape[int(on_left == flipped)] if source else draft.size()
    c = accumulator(draft, (kept, draft.size()) if on_left else (draft.size(), kept), dtype)
    start = draft.pick("flag", "clear", "clear", "compute")
    if start == "compute":
        compute(draft, c)
    elif start == "clear":
        draft.say(f"T.clear({c.name})")
    chained = {"left" if on_left else "right": (source, flipped)} if source else {}
    return multiply(draft, c, dtype, "True" * (start == "flag"), **chained)


@contextlib.contextmanager
def loop(draft, pipelined=True):
    most = draft.pick(1, 2, 3, 4, 5)
    count = draft.pick(
        *[str(most)] * 4, f"{draft.block} % {most} + 1", f"({draft.block} + {most}) % {most + 1}", "read"
    )
    if count == "read":
        count = f"T.min({draft.tensor('Index', [draft.blocks], 'int32')}[{draft.block}], {most})"
    name = draft.name("k")
    bounds = f"1, {count}" if draft.chance(0.08) else count
    header = (
        f"T.Pipelined({bounds}, num_stages={draft.pick(0, 1, 2, 2, 3, 3, 4)})" if pipelined else f"T.serial({bounds})"
    )
    counter = draft.name("x") if draft.chance(0.06) else None
    if counter:
        draft.say(f'{counter} = T.alloc_var("int32")')
    with draft.nest(f"while {counter} < {count}" if counter else f"for {name} in {header}", (name, most)):
        if counter:
            draft.say(f"{name} = {counter} + 0")
            draft.say(f"{counter} = {counter} + 1")
        yield


def steps(draft, low, high, kinds=None):
    for _ in range(draft.rng.randint(low, high)):
        draft.rng.choice(kinds or (SIMPLE if draft.depth >= 2 else SIMPLE * 2 + NESTED))(draft)


def product_loop(draft):
    dtype = draft.rng.choice(FACTOR_TYPES)
    c = accumulator(draft, (draft.size(), draft.size()), dtype)
    by_flag = draft.chance(0.15)
    if not by_flag:
        draft.say(f"T.clear({c.name})")
    with loop(draft):
        steps(draft, 0, int(draft.chance(0.2)))
        multiply(draft, c, dtype, f"{draft.loops[-1][0]} == 0" * by_flag)
        if draft.chance(0.2):
            with draft.nest(f"if {condition(draft, [])}") if draft.chance(0.4) else contextlib.nullcontext():
                multiply(draft, c, dtype)
        steps(draft, 0, int(draft.chance(0.3)))
    draft.wrote(c)


def attention_loop(draft):
    dtype = draft.pick("float16", "float16", "bfloat16")
    rows, columns, depth = draft.size(), draft.size(), draft.size()
    queries = load(draft, draft.new_tile((rows, depth), dtype, draft.pick("shared", "shared", "fragment")))
    out, scores = accumulator(draft, (rows, draft.size()), "float32"), accumulator(draft, (rows, columns), "float32")
    peak = draft.new_tile((rows,), "float32", "fragment")
    draft.say(f"T.clear({out.name})")
    draft.say(f"T.fill({peak.name}, -9)")
    policy = draft.pick("", ", policy=T.GemmWarpPolicy.FullRow")
    with loop(draft):
        keys = load(draft, draft.new_tile((columns, depth), dtype, "shared"))
        with draft.nest(f"for i, j in T.Parallel({rows}, {columns})"):
            draft.say(f"{scores.name}[i, j] = T.if_then_else({condition(draft, [('i', rows), ('j', columns)])}, 0, -5)")
        draft.say(f"T.gemm({queries.name}, {keys.name}, {scores.name}, transpose_B=True{policy})")
        draft.say(f"T.reduce_max({scores.name}, {peak.name}, dim=1, clear=False)")
        for tile in (scores, out):
            with draft.nest(f"for i, j in T.Parallel{tile.shape}"):
                draft.say(f"{tile.name}[i, j] = {tile.name}[i, j] - {peak.name}[i]")
        draft.wrote(scores)
        steps(draft, 0, 1, [reduce, compute, save])
        multiply(draft, out, dtype, left=(scores, False))
    draft.wrote(peak)
    draft.wrote(out)


def tile_loop(draft):
    """Several output tiles for each block."""
    with loop(draft, draft.chance(0.3)):
        draft.pick(product_loop, product_loop, product)(draft)
        save(draft, draft.text.tiles[-1])


def any_loop(draft):
    with loop(draft, draft.chance(0.7)):
        steps(draft, 0, 1)
        load(draft, draft.new_tile(scope="shared") if draft.chance(0.7) else None)
        steps(draft, 1, 3)
        if draft.chance(0.12):
            with draft.nest(f"if {condition(draft, [])}"):
                draft.say(draft.pick("break", "continue"))
            steps(draft, 1, 1)
        steps(draft, 0, 1, [save])


def branch(draft):
    with draft.nest(f"if {condition(draft, [])}"):
        steps(draft, 1, 2)
        steps(draft, 0, 1, [save])
    if draft.chance(0.4):
        with draft.nest("else"):
            steps(draft, 1, 2)


def per_thread(draft):
    axes, dtype = [("tx", draft.threads)], draft.pick("float32", "int32")
    name = draft.name("x")
    draft.say(f'{name} = T.alloc_var("{dtype}")')
    with loop(draft, False):
        draft.say(f"{name} = {name} + {expression(draft, axes, dtype, depth=1)}")
    if draft.chance(0.4):
        exchange = draft.pick("T.warp_reduce_sum({})", "T.warp_reduce_max({})", "T.shfl_xor({}, 5)")
        draft.say(f"{name} = {exchange.format(name)}")
    tile = draft.new_tile((draft.threads,), dtype, "shared")
    draft.say(f"{tile.name}[{draft.pick('tx', f'{draft.threads - 1} - tx')}] = {name}")
    draft.wrote(tile)


def per_thread_vectors(draft):
    width, dtype = draft.pick(2, 3, 4, 8, 8, 16), draft.pick("float32", "float16", "bfloat16", "int32", "int8")
    name, axes = draft.name("a"), [("tx", draft.threads), ("v", width)]
    draft.say(f'{name} = T.alloc_local(({width},), "{dtype}")')
    with draft.nest(f"for v in T.{draft.pick('vectorized', 'serial', 'unroll')}({width})"):
        draft.say(f"{name}[v] = {storable(draft, axes, dtype)}")
    tile = draft.new_tile((draft.threads, width), dtype, draft.pick("shared", "shared", "fragment"))
    with draft.nest(f"for v in T.vectorized({width})"):
        draft.say(f"{tile.name}[tx, v] = {name}[{draft.pick('v', 'v', f'{width - 1} - v', f'(v + tx) % {width}')}]")
    draft.wrote(tile)


def by_some_warps(draft):
    """Tile operations that only some of the threads share."""
    if draft.threads % 32 != 0 or draft.threads == 32:
        load(draft)
        return
    test = f"if tx {draft.pick('<', '>=')} {32 * draft.rng.randrange(1, draft.threads // 32)}"
    tile = draft.new_tile(scope="shared")
    private = draft.new_tile(tile.shape, tile.dtype, "fragment", may_annotate=False)
    tiles, draft.text.tiles = draft.text.tiles, [t for t in draft.text.tiles if t.scope == "shared"]
    with draft.nest(test):
        draft.pick(load, compute)(draft, private)
        draft.say(f"T.copy({private.name}, {tile.name})")
    draft.text.tiles = [*tiles, tile]


SIMPLE = [load, load, copy, copy, fill, *[compute] * 5, reduce, reduce, reduce, product, product, save]
SIMPLE += [scan, accumulate, count_into, view, some_rows, one_element, transpose, reinterpret, round_trip]
NESTED = [
    product_loop,
    product_loop,
    attention_loop,
    tile_loop,
    any_loop,
    any_loop,
    any_loop,
    branch,
    branch,
    per_thread,
    per_thread_vectors,
    by_some_warps,
]


def attempt(draft, step):
    before = draft.snapshot()
    draft.allocations = []
    step(draft)
    draft.text.lines[len(before.lines) : len(before.lines)] = draft.allocations
    try:
        draft.model.catch_up(draft.source())
    except Invalid:
        draft.text, draft.model = before, model.Grid()
        return False
    return True


@functools.lru_cache(64)
def generate(seed):
    """The source of a program, which defines `program` and perhaps its `OPTIONS`."""
    draft = Draft(random.Random(seed))
    if draft.chance(0.1):
        draft.say(f"T.use_swizzle({draft.pick(2, 3)})")
    wanted = draft.pick(1, 2, 2, 3, 3, 4, 5, 7)
    for _ in range(4 * wanted):
        wanted -= wanted > 0 and attempt(draft, draft.rng.choice(SIMPLE + NESTED + NESTED[:4]))
    for age, tile in enumerate(draft.text.tiles[::-1]):
        if age == 0 or draft.chance(0.6 if age < 3 else 0.2):
            attempt(draft, lambda draft: save(draft, tile))
    while not any("Out" in parameter for parameter in draft.text.parameters):
        attempt(draft, lambda draft: save(draft, load(draft)))
    return draft.source()
