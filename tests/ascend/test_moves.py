"""The lane operations that permute, count or give pairs, and the loads and stores of blocks and masks."""

import ml_dtypes
import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T
from tests.ascend.test_lanes import padded, run

S = T.simd
pytestmark = pytest.mark.parametrize("device", ["cpu", "ascend"])


def check(device, inputs, compute, expected):
    """A pair counts as one result of twice the length, and a mask as a byte for each bit."""

    def flattened(*operands):
        registers = {}
        for key, result in compute(*operands).items():
            for position, each in enumerate(result if isinstance(result, tuple) else [result]):
                registers[key, position] = S.vdup(1, "uint8", each) if each.dtype.startswith("bool") else each
        return registers

    results = run(device, inputs, flattened)
    assert {key for key, _ in results} == set(expected)
    for key, values in expected.items():
        found = np.concatenate([result for (name, _), result in results.items() if name == key])
        np.testing.assert_array_equal(found, np.ascontiguousarray(values).view(np.uint8).ravel(), err_msg=key)


def woven(a, b):
    return np.stack([a, b], axis=1).reshape(-1)


def parted(values):
    return np.concatenate([values[::2], values[1::2]]).reshape(-1)


@pytest.mark.parametrize("name", ["int32", "uint32"])
def test_carries_and_long_products(device, name):
    rng = np.random.default_rng(4)
    a, b = rng.integers(0, 2**32, (2, 64)).astype(name)
    b[::5], b[1::5] = a[::5], ~a[1::5]
    on, carry = rng.random((2, 64)) < 0.7
    A, B = ([int(x) % 2**32 for x in each] for each in (a, b))

    def with_carry(values, is_carry):
        return np.array([[is_carry(x) for x in values] * on, [x % 2**32 for x in values] * on], np.uint32)

    products = [int(x) * int(y) % 2**64 for x, y in zip(a, b)]
    expected = {
        "vaddc": with_carry([x + y for x, y in zip(A, B)], lambda x: x >= 2**32),
        "vsubc": with_carry([x - y for x, y in zip(A, B)], lambda x: x >= 0),
        "vaddcs": with_carry([x + y + int(c) for x, y, c in zip(A, B, carry)], lambda x: x >= 2**32),
        "vsubcs": with_carry([x - y - (not c) for x, y, c in zip(A, B, carry)], lambda x: x >= 0),
        "vmull": np.array([[x % 2**32 for x in products] * on, [x >> 32 for x in products] * on], np.uint32),
    }

    def compute(mask, *tiles):
        x, y, c = (S.vld(tile[0]) for tile in tiles)
        c = S.vcmps(c, 0, None, "ne")
        plain = {key: getattr(S, key)(x, y, mask) for key in ("vaddc", "vsubc")}
        plain["vmull"] = tuple(S.pair_get(S.vmull(x, y, mask), half) for half in range(2))
        return plain | {key: getattr(S, key)(x, y, c, mask) for key in ("vaddcs", "vsubcs")}

    check(device, [a, b, carry.astype(np.int32), on.astype(np.int32)], compute, expected)


def test_permutations_and_counts(device):
    rng = np.random.default_rng(5)
    a, b = rng.integers(-(2**15), 2**15, (2, 256)).astype(np.int16)
    bytes_ = rng.integers(0, 256, 256).astype(np.uint8)
    offsets = (rng.integers(0, 16, 64) * 32).astype(np.uint32)
    on = rng.random(128) < 0.6
    x, y, zeros = a[:128], b[:128], np.zeros(128, np.int8)
    counts = np.bincount(bytes_[::2][on], minlength=256).astype(np.uint16)
    expected = {
        "vintlv": woven(x, y),
        "vdintlv": parted(np.concatenate([x, y])),
        "vld2": parted(a),
        "E2B": np.repeat(a[:8], 16),
        "vpack": np.concatenate([x.astype(np.int8), zeros, zeros, x.astype(np.int8)]),
        "vunpack": x.astype(np.int32),
        "vsqz": padded(x[on], np.int16),
        "vusqz": (np.cumsum(on) - on).astype(np.int16),
        "dhistv2": counts + np.uint16(7),
        "chistv2": np.cumsum(counts).astype(np.uint16) + np.uint16(7),
        "vgatherb": a.reshape(16, 16)[offsets[:8] // 32] * on[:16:2, None],
        "merged": np.concatenate([[x[on].max(), np.argmax(np.where(on, x, -(2**15)))], y[2:]]).astype(np.int16),
    }

    def histogram(operation, values, mask, bin):
        held = S.alloc_var("uint16")
        held.store(S.vdup(7, "uint16"))
        operation(held, values, mask, bin)
        return held

    def compute(mask, first, second, third, fourth):
        x, y, values = S.vld(first[0]), S.vld(second[0]), S.vld(third[0])
        merged = y.copy(mutable=True)
        merged.store(S.vcmax(x, mask, "MODE_MERGING"))
        return {
            "vintlv": S.vintlv(x, y),
            "vdintlv": S.vdintlv(x, y),
            "vld2": S.vld2(first[0]),
            "E2B": S.vld(first[0], "E2B_B16"),
            "vpack": (S.vpack(x), S.vpack(x, "HIGHER")),
            "vunpack": (S.vunpack(x), S.vunpack(x, 1)),
            "vsqz": S.vsqz(x, mask),
            "vusqz": S.vusqz(mask, "int16"),
            "dhistv2": tuple(histogram(S.dhistv2, values, mask, bin) for bin in (0, 1)),
            "chistv2": tuple(histogram(S.chistv2, values, mask, bin) for bin in (0, 1)),
            "vgatherb": S.vgatherb(first[0], S.vld(fourth[0]), mask),
            "merged": merged,
        }

    check(device, [a, b, bytes_, offsets, on.astype(np.int16)], compute, expected)


def test_masks_move_bit_by_bit(device):
    rng = np.random.default_rng(6)
    stored, on = rng.random(512) < 0.5, rng.random(256) < 0.5
    other, none = stored[:256], np.zeros(128, bool)
    expected = {
        "NORM": other,
        "US": np.repeat(stored[:128], 2),
        "DS": stored[::2],
        "ppack": np.concatenate([on[::2], none, none, on[::2]]),
        "punpack": woven(on, np.zeros(256, bool)),
        "pge": np.arange(256) < 3,
    }
    for width in (8, 16, 32):
        left, right = on.reshape(-1, width // 8), other.reshape(-1, width // 8)
        expected |= {f"pintlv{width}": woven(left, right), f"pdintlv{width}": parted(np.concatenate([left, right]))}

    def compute(mask, bits):
        results = {dist: S.pld(bits[0], dist) for dist in ("NORM", "US", "DS")} | {"pge": S.pge(8, "PAT_VL3")}
        for name in ("ppack", "punpack"):
            results[name] = tuple(getattr(S, name)(mask, part) for part in (0, 1))
        for name in ("pintlv", "pdintlv"):
            results |= {f"{name}{width}": getattr(S, name)(mask, results["NORM"], width) for width in (8, 16, 32)}
        return results

    check(device, [np.packbits(stored, bitorder="little"), on.astype(np.uint8)], compute, expected)


def test_directed_rounding_to_floats(device):
    rng = np.random.default_rng(7)
    floats = rng.normal(size=64).astype(np.float32)
    floats[:8] = [1, 1 + 2**-11, -1 - 2**-11, 1 + 2**-8, 1e-9, -1e-9, 65510, -1e6]
    ints = rng.integers(-(2**31), 2**31, 64).astype(np.int32)
    ints[:2] = [2**24 + 1, -(2**24) - 1]

    def rounded(x, dtype, mode):
        near = np.array(x).astype(dtype)
        step = np.nextafter(near, np.array(np.inf if float(near) < x else -np.inf, dtype))
        below, above = sorted([near, step if float(near) != x else near], key=float)
        inner, outer = (below, above) if x > 0 else (above, below)
        if mode == "A":
            return outer if x - float(below) == float(above) - x else near
        if mode == "O":
            return below if below.view(np.uint16) & 1 else above
        return {"F": below, "C": above, "Z": inner}[mode]

    cases = [("float16", mode) for mode in "AFCZO"] + [
        (name, mode) for name in ("bfloat16", "float32") for mode in "AFCZ"
    ]
    expected = {}
    for name, mode in cases:
        dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
        with np.errstate(over="ignore"):
            values = np.array([rounded(float(x), dtype, mode) for x in (ints if name == "float32" else floats)], dtype)
        expected[name + mode] = values if name == "float32" else woven(values, np.zeros_like(values))

    def compute(mask, f, i):
        return {
            name + mode: S.vcvt(S.vld((i if name == "float32" else f)[0]), name, None, f"ROUND_{mode}", False)
            for name, mode in cases
        }

    check(device, [floats, ints, ints], compute, expected)


def test_subnormals_are_kept_on_request(device):
    tiny = np.geomspace(1e-44, 10, 64).astype(np.float32)
    operands = {"vexp": np.log(tiny), "vln": tiny, "vsqrt": tiny}

    def compute(mask, *tiles):
        return {key: getattr(S, key)(S.vld(tile[0]), precision="ftz_false") for key, tile in zip(operands, tiles)}

    results = run(device, [*operands.values(), tiny], compute)
    for key, function in zip(operands, (np.exp, np.log, np.sqrt)):
        expected = function(operands[key].astype(np.float64)).astype(np.float32)
        np.testing.assert_array_max_ulp(results[key].view(np.float32), expected, 2)


def test_stores_of_blocks_and_masks_and_arrays_of_registers(device):
    @T.prim_func
    def stores(X: T.Tensor((3, 64), "int32"), Y: T.Tensor((9, 64), "int32"), chosen: T.int32):
        with T.Kernel(1):
            x, y = T.alloc_shared((3, 64), "int32"), T.alloc_shared((9, 64), "int32")
            T.copy(X, x)
            T.copy(Y, y)
            with T.SimdVF():
                held = S.alloc_local(3, "int32")
                source, target = S.make_ubuf_ptr(x[0, 0], "int32"), S.make_ubuf_ptr(y[3, 0], "int32")
                for i in T.serial(3):
                    loaded, source = S.vld(source, post_inc=64)
                    held[i] = loaded
                S.vmula(held[chosen], held[0], held[0])
                for i in T.serial(3):
                    target = S.vsstb(held[i], target, 3 << 16 | 1, update=True)
                mask = S.vcmps(held[0], 0, None, "gt")
                S.vsstb(held[0], y[0, 0], 2 << 16 | 3, mask)
                S.pst(y[6, 0], mask)
                S.pst(y[7, 4], mask, "PK")
            T.copy(y, Y)

    x = np.random.default_rng(8).integers(-30, 5, (3, 64)).astype(np.int32)
    y, expected = np.full((2, 9, 64), -1, np.int32)
    tilewright.compile(stores, target=device)(x, y, 2)
    on = (x[0] > 0).astype(np.int32).view(np.uint8)
    used = on.reshape(8, 32).any(axis=1)
    assert used.any() and not used.all()
    expected.reshape(-1, 8)[3 + 2 * np.flatnonzero(used)] = x[0].reshape(8, 8)[used]
    expected[3:6].reshape(8, 3, 8)[:] = np.stack([x[0], x[1], x[2] + x[0] ** 2]).reshape(3, 8, 8).swapaxes(0, 1)
    expected[6, :8] = np.packbits(on, bitorder="little").view(np.int32)
    expected[7, 4:8] = np.packbits(on[::2], bitorder="little").view(np.int32)
    np.testing.assert_array_equal(y, expected)
