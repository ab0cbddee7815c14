"""Each lane operation against NumPy, on random masks, as native code and in the host model."""

import ml_dtypes
import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T

S = T.simd
pytestmark = pytest.mark.parametrize("device", ["cpu", "ascend"])


def numpy_type(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def run(device, inputs, compute):
    """The bytes of each register that `compute` makes from a tile of each input, and the mask of the last one's."""
    data = np.stack([np.resize(each.view(np.uint8), 512) for each in inputs])
    most = 48
    names = []

    @T.prim_func
    def lanes(X: T.Tensor(data.shape, "uint8"), Y: T.Tensor((most, 256), "uint8")):
        with T.Kernel(1):
            tiles = [T.alloc_shared((512,), "uint8") for _ in inputs]
            y = T.alloc_shared((most, 256), "uint8")
            for position, tile in enumerate(tiles):
                T.copy(X[position, :], tile)
            with T.SimdVF():
                views = [T.view(tile, None, str(each.dtype)) for tile, each in zip(tiles, inputs)]
                results = compute(S.vcmps(S.vld(views[-1][0]), 0, None, "ne"), *views[:-1])
                names.extend(results)
                for position, result in enumerate(results.values()):
                    S.vsts(y[position, 0], T.reinterpret(result, "uint8x256"))
            T.copy(y, Y)

    assert len(names) <= most
    return dict(zip(names, tilewright.compile(lanes, out_idx=-1, target=device)(data)))


def tree(values, combine, count):
    while len(values) > count:
        values = combine(values[::2], values[1::2])
    return values


def padded(values, dtype):
    lanes = np.zeros(256 // np.dtype(dtype).itemsize, dtype)
    lanes[: len(values)] = values
    return lanes


@pytest.mark.parametrize("name", ["float32", "float16", "int16"])
def test_arithmetic(device, name):
    dtype, rng = numpy_type(name), np.random.default_rng(1)
    n, is_float = 256 // dtype.itemsize, name != "int16"
    a, b = ((rng.normal(size=n) * (3 if is_float else 9000)).astype(dtype) for _ in range(2))
    b[::7] = a[::7]
    on = rng.random(n) < 0.6
    shifts = rng.integers(-20, 20, n).astype(f"int{8 * dtype.itemsize}")
    three, wide = dtype.type(3), np.float64 if is_float else np.int64
    A, B = a.astype(wide), b.astype(wide)
    low, high = (-np.inf, np.inf) if is_float else (-(2**15), 2**15 - 1)

    def updated(operation, x, y, mask):
        d = S.alloc_var(name)
        d.store(x)
        operation(d, x, y, mask)
        return d

    def extreme(values, best):
        lanes = padded([best(values)], dtype)
        lanes.view(f"uint{8 * dtype.itemsize}")[1] = np.flatnonzero(values == best(values))[0]
        return lanes

    def left(counts):
        return np.where(counts >= 0, A << np.abs(counts), A >> np.abs(counts))

    masked = {
        "vadd": (lambda x, y, s, m: S.vadd(x, y, m), A + B),
        "vsub": (lambda x, y, s, m: S.vsub(x, y, m), A - B),
        "vmul": (lambda x, y, s, m: S.vmul(x, y, m), A * B),
        "vmax": (lambda x, y, s, m: S.vmax(x, y, m), np.maximum(a, b)),
        "vmin": (lambda x, y, s, m: S.vmin(x, y, m), np.minimum(a, b)),
        "vadds": (lambda x, y, s, m: S.vadds(x, 3, m), A + 3),
        "vmuls": (lambda x, y, s, m: S.vmuls(x, 3, m), A * 3),
        "vmaxs": (lambda x, y, s, m: S.vmaxs(x, 3, m), np.maximum(a, three)),
        "vmins": (lambda x, y, s, m: S.vmins(x, 3, m), np.minimum(a, three)),
        "vabs": (lambda x, y, s, m: S.vabs(x, m), abs(a)),
        "vneg": (lambda x, y, s, m: S.vneg(x, m), -a),
        "vrelu": (lambda x, y, s, m: S.vrelu(x, m), np.maximum(a, 0)),
        "vdup": (lambda x, y, s, m: S.vdup(3, name, m), three),
        "vdupv": (lambda x, y, s, m: S.vdupv(x, m), a[0]),
        "highest": (lambda x, y, s, m: S.vdupv(x, m, "POS_HIGHEST"), a[-1]),
        "vmula": (lambda x, y, s, m: updated(S.vmula, x, y, m), A + A * B),
    }
    with np.errstate(invalid="ignore"):
        masked |= (
            {
                "vdiv": (lambda x, y, s, m: S.vdiv(x, y, m), A / B),
                "vexp": (lambda x, y, s, m: S.vexp(x, m), np.exp(A)),
                "vln": (lambda x, y, s, m: S.vln(x, m), np.log(A)),
                "vsqrt": (lambda x, y, s, m: S.vsqrt(x, m), np.sqrt(A)),
                "vabsdif": (lambda x, y, s, m: S.vabsdif(x, y, m), abs(A - B)),
                "vlrelu": (lambda x, y, s, m: S.vlrelu(x, 3, m), np.where(a >= 0, A, A * 3)),
                "vprelu": (lambda x, y, s, m: S.vprelu(x, y, m), np.where(a >= 0, A, A * B)),
                "vmadd": (lambda x, y, s, m: updated(S.vmadd, x, y, m), A * A + B),
                "vaxpy": (lambda x, y, s, m: updated(S.vaxpy, x, 3, m), A + A * 3),
            }
            if is_float
            else {
                "vand": (lambda x, y, s, m: S.vand(x, y, m), a & b),
                "vor": (lambda x, y, s, m: S.vor(x, y, m), a | b),
                "vxor": (lambda x, y, s, m: S.vxor(x, y, m), a ^ b),
                "vnot": (lambda x, y, s, m: S.vnot(x, m), ~a),
                "vshl": (lambda x, y, s, m: S.vshl(x, s, m), left(shifts)),
                "vshr": (lambda x, y, s, m: S.vshr(x, s, m), left(-shifts)),
                "vshls": (lambda x, y, s, m: S.vshls(x, 3, m), A << 3),
                "vshrs": (lambda x, y, s, m: S.vshrs(x, 3, m), A >> 3),
            }
        )
    cases = {key: (op, np.where(on, value, 0).astype(dtype)) for key, (op, value) in masked.items()}
    sums = np.where(on, a, 0).astype(dtype if is_float else np.int32)
    lows, highs = (np.where(on, a, neutral).astype(dtype) for neutral in (low, high))
    cases |= {
        "vsel": (lambda x, y, s, m: S.vsel(x, y, m), np.where(on, a, b)),
        "vselr": (lambda x, y, s, m: S.vselr(x, S.vabs(s)), a[abs(shifts)]),
        "vci": (lambda x, y, s, m: S.vci(3, name, "DEC_ORDER"), (3 - np.arange(n)).astype(dtype)),
        "vcadd": (lambda x, y, s, m: S.vcadd(x, m), padded(tree(sums, np.add, 1), sums.dtype)),
        "vcgadd": (lambda x, y, s, m: S.vcgadd(x, m), padded(tree(sums, np.add, 8), sums.dtype)),
        "vcgmax": (lambda x, y, s, m: S.vcgmax(x, m), padded(tree(lows, np.maximum, 8), dtype)),
        "vcgmin": (lambda x, y, s, m: S.vcgmin(x, m), padded(tree(highs, np.minimum, 8), dtype)),
        "vcmax": (lambda x, y, s, m: S.vcmax(x, m), extreme(lows, np.max)),
        "vcmin": (lambda x, y, s, m: S.vcmin(x, m), extreme(highs, np.min)),
    }
    if is_float:
        cases["vcpadd"] = (lambda x, y, s, m: S.vcpadd(x, m), padded(tree(sums, np.add, n // 2), dtype))

    def compute(mask, *tiles):
        registers = [S.vld(tile[0]) for tile in tiles]
        return {key: operation(*registers, mask) for key, (operation, _) in cases.items()}

    for key, result in run(device, [a, b, shifts, on.astype(dtype)], compute).items():
        expected = cases[key][1]
        if key in ("vexp", "vln"):
            np.testing.assert_allclose(result.view(dtype), expected, rtol=2 * np.finfo(dtype).eps, err_msg=key)
        else:
            np.testing.assert_array_equal(result.view(expected.dtype), expected, err_msg=key)


def test_masks_and_special_values(device):
    rng, lane = np.random.default_rng(2), np.arange(64)
    a, b = rng.integers(0, 3, (2, 64)).astype(np.float32)
    a[:4], b[:4] = [np.nan, 1, -0.0, 0], [1, np.nan, 0, -0.0]
    on = rng.random(64) < 0.6
    comparisons = {"eq": a == b, "ne": a != b, "lt": a < b, "le": a <= b, "gt": a > b, "ge": a >= b}

    def compute(mask, x, y):
        x, y, third = S.vld(x[0]), S.vld(y[0]), S.pset(32, "PAT_M3")
        masks = {op: S.vcmp(x, y, mask, op) for op in comparisons} | {
            "pand": S.pand(mask, third),
            "por": S.por(mask, third, S.pset(32, "PAT_H")),
            "pxor": S.pxor(mask, third, S.pset(32)),
            "pnot": S.pnot(mask, S.pset(32, "PAT_VL16")),
            "psel": S.psel(third, S.pset(16, "PAT_Q"), mask),
            "count": S.update_mask(5, 16),
            "negative": S.update_mask(-1),
        }
        ones = {key: S.vdup(1, "float32", each) for key, each in masks.items()}
        tiny = S.vexp(S.vdup(-90, "float32"))
        return ones | {"vmax": S.vmax(x, y), "flushed": tiny, "narrow": S.vdup(1, "int16", S.pset(32))}

    results = run(device, [a, b, on.astype(np.int32)], compute)
    third = lane % 3 == 0
    expected = {op: on & holds for op, holds in comparisons.items()} | {
        "pand": on & third,
        "por": (on | third) & (lane < 32),
        "pxor": on ^ third,
        "pnot": ~on & (lane < 16),
        "psel": np.where(on, third, lane < 16),
        "count": lane < 3,
        "negative": lane >= 0,
        "flushed": lane < 0,
    }
    for key, active in expected.items():
        np.testing.assert_array_equal(results[key].view(np.float32), active.astype(np.float32), err_msg=key)
    greatest = results["vmax"].view(np.float32)
    assert np.isnan(greatest[:2]).all() and not np.signbit(greatest[2:4]).any()
    np.testing.assert_array_equal(results["narrow"].view(np.int16), np.arange(128) % 2 == 0)


def test_conversions_and_loads(device):
    rng = np.random.default_rng(3)
    floats = (rng.integers(-50, 50, 64) / 4).astype(np.float32)
    floats[:3] = [1e10, -1e10, np.nan]
    halves = rng.normal(size=256).astype(ml_dtypes.bfloat16)
    ints = rng.integers(-70000, 70000, 64).astype(np.int32)
    indices = rng.integers(0, 256, 128).astype(np.uint16)
    on = rng.random(128) < 0.6
    on[:6] = True
    finite = np.nan_to_num(floats).astype(np.float64)

    def spread(values, part, parts=2):
        lanes = np.zeros(len(values) * parts, values.dtype)
        lanes[part::parts] = values
        return lanes

    def whole(rounded):
        return np.where(on[::2], np.clip(rounded, -(2**31), 2**31 - 1), 0).astype(np.int32)

    roundings = {"R": np.rint(finite), "Z": np.trunc(finite), "F": np.floor(finite), "C": np.ceil(finite)}
    roundings["A"] = np.trunc(finite + np.copysign(0.5, finite))
    expected = {mode: whole(rounded) for mode, rounded in roundings.items()} | {
        "odd": np.where(on[1::2], halves[1:128:2], 0).astype(np.float32),
        "to_half": spread(np.clip(finite, -65504, 65504).astype(np.float16), 1),
        "clamped": spread(np.clip(ints, 0, 65535).astype(np.uint16), 0),
        "wrapped": spread(ints.astype(np.uint8), 2, 4),
        "to_float": ints.astype(np.float32),
        "UNPK_B16": spread(halves[:64], 0),
        "BRC_B16": np.repeat(halves[:1], 128),
        "US_B16": np.repeat(halves[:64], 2),
        "DS_B16": halves[::2].copy(),
        "BLK": np.tile(halves[:16], 8),
        "gather": np.where(on, halves[indices], 0).astype(halves.dtype),
    }

    def compute(mask, f, h, i, index):
        return (
            {mode: S.vcvt(S.vld(f[0]), "int32", mask, f"ROUND_{mode}") for mode in roundings}
            | {dist: S.vld(h[0], dist) for dist in ("UNPK_B16", "BRC_B16", "US_B16", "DS_B16", "BLK")}
            | {
                "odd": S.vcvt(S.vld(h[0]), "float32", mask, part=1),
                "to_half": S.vcvt(S.vld(f[0]), "float16", part=1),
                "clamped": S.vcvt(S.vld(i[0]), "uint16"),
                "wrapped": S.vcvt(S.vld(i[0]), "uint8", sat=False, part=2),
                "to_float": S.vcvt(S.vld(i[0]), "float32"),
                "gather": S.vgather2(h[0], S.vld(index[0]), mask),
            }
        )

    for key, result in run(device, [floats, halves, ints, indices, on.astype(np.int16)], compute).items():
        np.testing.assert_array_equal(result, expected[key].view(np.uint8), err_msg=key)


def test_stores_and_variables(device):
    @T.prim_func
    def stores(Y: T.Tensor((5, 64), "int32")):
        with T.Kernel(1):
            y = T.alloc_shared((5, 64), "int32")
            T.copy(Y, y)
            with T.SimdVF():
                v = S.alloc_var("int32")
                v = S.vci(1, "int32")
                before = v
                for _ in T.serial(2):
                    v = S.vadds(v, 100, S.pset(32, "PAT_H"), mode="MODE_MERGING")
                S.vsts(y[0, 0], v, S.update_mask(40))
                S.vsts(y[1, 3], before, S.pset(32, "PAT_ALLF"), "ONEPT_B32")
                S.vsts(y[2, 0], before, None, "PK_B32")
                S.vsts(y[3, 0], before, None, "PK4_B32")
                S.vscatter(before, y[4, 0], T.reinterpret(S.vci(63, "int32", "DEC_ORDER"), "uint32x64"))
            T.copy(y, Y)

    y, expected, ramp = np.full((5, 64), -1, np.int32), np.full((5, 64), -1, np.int32), np.arange(1, 65)
    tilewright.compile(stores, target=device)(y)
    expected[0, :40], expected[1, 3], expected[4] = (ramp + 200 * (ramp <= 32))[:40], 1, ramp[::-1]
    expected[2].view(np.int16)[:64] = expected[3].view(np.int8)[:64] = ramp
    np.testing.assert_array_equal(y, expected)


def test_division_rounds_correctly_unless_fast_math_is_on(device):
    @T.prim_func
    def divide(X: T.Tensor((2, 8192), "float32"), Y: T.Tensor((8192,), "float32")):
        with T.Kernel(1):
            x, y = T.alloc_shared(X.shape, "float32"), T.alloc_shared(Y.shape, "float32")
            T.copy(X, x)
            with T.SimdVF():
                for i in T.serial(128):
                    S.vsts(y[i * 64], S.vdiv(S.vld(x[0, i * 64]), S.vld(x[1, i * 64])))
            T.copy(y, Y)

    def flushed(x):
        return np.where(abs(x) < 2.0**-126, np.copysign(np.float32(0), x), x)

    x = np.random.default_rng(0).integers(0, 2**32, (2, 8192), np.uint32).view(np.float32)
    x[:, :25] = np.reshape(np.meshgrid(*[[0, -1, np.inf, np.nan, 1e-40]] * 2), (2, 25))
    with np.errstate(all="ignore"):
        expected = flushed(flushed(x[0]) / flushed(x[1]))
    np.testing.assert_array_equal(tilewright.compile(divide, out_idx=1, target=device)(x), expected)
    if device == "ascend":
        fast = tilewright.compile(divide, out_idx=1, target=device, pass_configs={"tl.enable_fast_math": True})(x)
        assert np.abs(fast.view(np.int32) - expected.view(np.int32))[~np.isnan(expected)].max() == 1
