"""The cube, alone and with its vector cores, as native code and in the host model. Small integers keep sums exact."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import tilewright
import tilewright.ascend.language as T

both = pytest.mark.parametrize("device", ["cpu", "ascend"])
MANUAL = {tilewright.PassConfigKey.TL_ENABLE_AUTO_SCHEDULE: False}
rng = np.random.default_rng(0)


def matrix(shape, dtype):
    return rng.integers(-3, 4, shape).astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def exact(x):
    return x.astype(np.float64)


@both
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int8"])
def test_each_way_to_transpose(device, dtype):
    m, n, k, sum_type = 40, 24, 72, "int32" if dtype == "int8" else "float32"
    # Whether the load from GM transposes, whether T.gemm takes both operands K first, and whether they go by L0.
    ways = list(itertools.product([False, True], repeat=3))

    @T.macro
    def staged(plain, turned, flipped, k_first, allocate_l0):
        l1_is_turned = flipped if allocate_l0 else k_first
        tile = T.alloc_l1((turned if l1_is_turned else plain).shape, dtype)
        T.copy(turned if l1_is_turned != flipped else plain, tile, transpose=flipped)
        if allocate_l0:
            near = allocate_l0((turned if k_first else plain).shape, dtype)
            T.copy(tile, near, transpose=l1_is_turned != k_first)
            return near
        return tile

    @T.prim_func
    def products(
        A: T.Tensor((m, k), dtype),
        At: T.Tensor((k, m), dtype),
        B: T.Tensor((n, k), dtype),
        Bt: T.Tensor((k, n), dtype),
        C: T.Tensor((len(ways), m, n), sum_type),
    ):
        for number, (flipped, k_first, by_l0) in enumerate(ways):
            with T.Kernel(1):
                a = staged(A, At, flipped, k_first, by_l0 and T.alloc_l0a)
                b = staged(B, Bt, flipped, k_first, by_l0 and T.alloc_l0b)
                c = T.alloc_l0c((m, n), sum_type)
                T.gemm(a, b, c, transpose_A=k_first, transpose_B=not k_first, clear_accum=True)
                T.copy(c, C[number, :, :])

    a, b = matrix((m, k), dtype), matrix((n, k), dtype)
    results = tilewright.compile(products, out_idx=-1, target=device)(a, a.T.copy(), b, b.T.copy())
    for way, result in zip(ways, results):
        np.testing.assert_array_equal(result, exact(a) @ exact(b).T, err_msg=str(way))


@both
def test_ragged_edges_and_a_product_too_deep_for_l0(device):
    m, n, k = T.dynamic("m"), T.dynamic("n"), T.dynamic("k")

    @T.prim_func
    def product(A: T.Tensor((m, 2, k), "float16"), B: T.Tensor((k, n), "float16"), C: T.Tensor((m, n), "float16")):
        with T.Kernel(2) as core:
            a, b = T.alloc_l1((128, 336), "float16"), T.alloc_l1((336, 32), "float16")
            c = T.alloc_l0c((128, 32), "float32")
            for i, j in T.Persistent([T.ceildiv(m, 128), T.ceildiv(n, 32)], 2, core):
                for step in T.Pipelined(T.ceildiv(k, 336), num_stages=2):
                    T.copy(A[i * 128 : i * 128 + 128, 1, step * 336 : step * 336 + 336], a)
                    T.copy(B[step * 336, j * 32], b)
                    T.gemm(a, b, c, clear_accum=step == 0)
                T.copy(c, C[i * 128, j * 32])

    kernel = tilewright.compile(product, out_idx=-1, target=device)
    for rows, columns, depth in [(1, 1, 1), (130, 70, 701)]:
        a, b = matrix((rows, 2, depth), "float16"), matrix((depth, columns), "float16")
        np.testing.assert_array_equal(kernel(a, b), exact(a[:, 1]) @ exact(b))
    assert "__cube__" in kernel.get_kernel_source()


@both
def test_slices_of_l1_and_l0(device):
    @T.prim_func
    def product(A: T.Tensor((64, 64), "float16"), C: T.Tensor((32, 16), "float32"), rows: T.int32):
        with T.Kernel(1):
            held = T.alloc_l1((2, 64, 64), "float16")
            a, b = T.alloc_l0a((32, 32), "float16"), T.alloc_l0b((32, 32), "float16")
            c = T.alloc_l0c((32, 32), "float32")
            T.copy(A[:, :32], held[1, :, :32])
            T.copy(A[:, 32:], held[1, :, 32:])
            for step in T.serial(2):
                T.copy(held[1, 16 : 16 + rows, step * 32 : step * 32 + 32], a[:rows, :])
                T.copy(held[1, 32, step * 32], b)
                T.gemm(a[:rows, :24], b[:, :24], c[:rows, :], transpose_B=True, clear_accum=step == 0)
            T.copy(c[1:rows, 16:], C[1:rows, :])

    a, c = matrix((64, 64), "float16"), np.zeros((32, 16), np.float32)
    tilewright.compile(product, target=device)(a, c, 9)
    used = exact(a)[:, np.arange(64) % 32 < 24]
    np.testing.assert_array_equal(c[1:9], used[17:25] @ used[48:].T)
    assert not c[0].any() and not c[9:].any()


def two_products(loop):
    """`relu(X @ W.T) @ W.T`, which goes from the cube to the vector cores and back."""

    @T.macro
    def one_round(X, Y, step, tiles):
        w, x, hidden, c, columns, rounded, rows = tiles
        T.dual_copy(X[step, :, :], rows)
        T.dual_copy(rows, x)
        T.gemm(x, w, c, transpose_B=True, clear_accum=True)
        T.dual_copy(c, columns)
        with T.SimtVF(threads=32):
            for i, j in T.Parallel(32, 16):
                rounded[i, j] = T.max(columns[i, j], 0)
        T.dual_copy(rounded, hidden)
        T.gemm(hidden, w, c, transpose_B=True, clear_accum=True)
        T.copy(c, Y[step, :, :])

    @T.prim_func
    def layers(
        X: T.Tensor((6, 32, 32), "float16"), W: T.Tensor((32, 32), "float16"), Y: T.Tensor((6, 32, 32), "float32")
    ):
        with T.Kernel(2) as core:
            tiles = [T.alloc_l1((32, 32), "float16") for _ in range(3)] + [T.alloc_l0c((32, 32), "float32")]
            tiles += [T.alloc_shared((32, 16), "float32"), T.alloc_shared((32, 16), "float16")]
            tiles += [T.alloc_shared((16, 32), "float16")]
            T.copy(W, tiles[0])
            if loop == "for":
                for step in T.Pipelined(3, num_stages=2):
                    one_round(X, Y, core * 3 + step, tiles)
            else:
                step = T.alloc_var("int32")
                while step < 3:
                    one_round(X, Y, core * 3 + step, tiles)
                    step += 1

    return layers


@both
@pytest.mark.parametrize("loop", ["for", "while"])
def test_data_goes_both_ways_between_the_cores(device, loop):
    x, w = matrix((6, 32, 32), "float16"), matrix((32, 32), "float16")
    result = tilewright.compile(two_products(loop), out_idx=-1, target=device)(x, w)
    np.testing.assert_array_equal(result, np.maximum(exact(x) @ exact(w).T, 0) @ exact(w).T)


@both
@pytest.mark.parametrize("sids", [1, 2])
def test_each_vector_core_has_its_own_ub_and_variables(device, sids):
    @T.prim_func
    def sums(A: T.Tensor((16, 16), "float16"), Y: T.Tensor((2, 16, 16), "float16"), N: T.Tensor((3,), "int32")):
        with T.MixedKernel(1, sids=sids) as (_, sub):
            a, c = T.alloc_l1((16, 16), "float16"), T.alloc_l0c((16, 16), "float32")
            y = T.alloc_shared((16, 16), "float16")
            count = T.alloc_var("int32")
            T.copy(A, a)
            for step in T.serial(sids):
                T.gemm(a, a, c, clear_accum=step == 0)
                T.copy(c, y, sub_blockid=step)
                count += sub + 5
                N[2] += 1
            with T.SimtVF(threads=64):
                for i, j in T.Parallel(16, 16):
                    y[i, j] += sub
            T.copy(y, Y[sub, :, :])
            N[sub] = count

    a, y, counts = matrix((16, 16), "float16"), np.zeros((2, 16, 16), np.float16), np.zeros(3, np.int32)
    tilewright.compile(sums, target=device)(a, y, counts)
    square = exact(a) @ exact(a)
    np.testing.assert_array_equal(y, [square, (2 * square + 1) * (sids - 1)])
    assert counts.tolist() == ([5, 0, 1] if sids == 1 else [10, 12, 2])


def by_hand(mode):
    """The cube's whole loop is written first, so its statements cannot run in the order that they are written."""

    @T.macro
    def with_both(signal, pipe, number):
        for id in [number] if mode == 2 else [number, number + 16]:
            signal(mode, pipe, id)

    @T.prim_func
    def squares(A: T.Tensor((3, 16, 16), "float16"), Y: T.Tensor((3, 16, 16), "float32"), flaw: T.int32):
        with T.Kernel(1):
            a, c = T.alloc_l1((16, 16), "float16"), T.alloc_l0c((16, 16), "float32")
            y = T.alloc_shared((8, 16), "float32")
            with T.Cube():
                for step in T.serial(3):
                    T.copy(A[step, :, :], a)
                    T.ascend_set_flag("MTE2_MTE1", 0)
                    T.ascend_wait_flag("MTE2_MTE1", 0)
                    T.gemm(a, a, c, clear_accum=True)
                    T.ascend_set_flag("M_FIX", 0)
                    T.ascend_wait_flag("M_FIX", 0)
                    if flaw != 1:
                        with_both(T.ascend_cross_core_wait_flag, "PIPE_FIX", 0)
                    T.dual_copy(c, y)
                    with_both(T.ascend_cross_core_set_flag, "PIPE_FIX", 1)
                    T.ascend_pipe_barrier("PIPE_ALL")
                for _ in T.serial(T.if_then_else(flaw == 3, 16, T.if_then_else(flaw == 4, 1, 0))):
                    with_both(T.ascend_cross_core_set_flag, "PIPE_FIX", 2)
            with T.Vector() as sub:
                for step in T.serial(3):
                    if flaw != 2 or sub == 0:
                        T.ascend_cross_core_set_flag(mode, "PIPE_MTE3", 0)
                    T.ascend_cross_core_wait_flag(mode, "PIPE_MTE3", 1)
                    T.dual_copy(y, Y[step, :, :])

    return squares


@both
@pytest.mark.parametrize("mode", [2, 4])
def test_cores_ordered_by_hand(device, mode):
    kernel = tilewright.compile(by_hand(mode), out_idx=1, target=device, pass_configs=MANUAL)
    a = matrix((3, 16, 16), "float16")
    np.testing.assert_array_equal(kernel(a, 0), exact(a) @ exact(a))
    faults = {
        1: "PIPE_FIX.* which is a race",
        2: "the cube of block 0, PIPE_FIX waits here for ever",
        3: "counts to 15",
        4: "still set",
    }
    for flaw, message in (faults if device == "ascend" else {2: "a core waits here for ever"}).items():
        with pytest.raises(tilewright.KernelFault, match=message):
            kernel(a, flaw)


@both
def test_a_deadlock_with_inferred_flags_names_the_way_out(device):
    kernel = tilewright.compile(by_hand(2), out_idx=1, target=device)
    with pytest.raises(tilewright.KernelFault, match=r"(?s)deadlock.*TL_ENABLE_AUTO_SCHEDULE"):
        kernel(matrix((3, 16, 16), "float16"), 0)


@both
def test_vector_cores_meet_each_other_and_all_blocks(device):
    @T.prim_func
    def rotate(X: T.Tensor((4, 8), "int32"), Y: T.Tensor((3, 4, 8), "int32"), meets: T.int32):
        with T.MixedKernel(2) as (block, sub):
            x = T.alloc_shared((8,), "int32")
            own = 2 * block + sub
            T.copy(X[own, :], x)
            for step, (mode, other) in enumerate([(1, own ^ 1), (0, 3 - own)]):
                T.copy(x, Y[step, own, :])
                T.ascend_cross_core_set_flag(mode, "PIPE_MTE3", step)
                T.ascend_cross_core_wait_flag(mode, "PIPE_MTE2", step)
                T.copy(Y[step, other ^ (2 - 2 * meets), :], x)
            T.copy(x, Y[2, own, :])

    kernel = tilewright.compile(rotate, out_idx=1, target=device)
    x = matrix((4, 8), "int32")
    np.testing.assert_array_equal(kernel(x, 1)[2], x[[2, 3, 0, 1]])
    if device == "ascend":
        with pytest.raises(tilewright.KernelFault, match="of block .* which is a race"):
            kernel(x, 0)  # mode 1 does not reach the other block


@both
def test_cubes_meet_and_vector_cores_reduce(device, capsys):
    @T.prim_func
    def peaks(
        A: T.Tensor((2, 16, 16), "float32"), S: T.Tensor((2, 16, 16), "float32"), Y: T.Tensor((2, 16), "float32")
    ):
        with T.MixedKernel(2) as (block, sub):
            a, c = T.alloc_l1((16, 16), "float32"), T.alloc_l0c((16, 16), "float32")
            x, y = T.alloc_shared((8, 16), "float32"), T.alloc_shared((8,), "float32")
            T.copy(A[block, 0, 0], a)
            T.gemm(a, a, c, clear_accum=True)
            T.copy(c, S[block, 0, 0])
            with T.Cube():
                T.ascend_sync_inter_arrive("PIPE_FIX", 0)
                T.ascend_sync_inter_wait("PIPE_MTE2", 0)
                T.ascend_cross_core_set_flag(2, "PIPE_MTE2", 1)
            T.ascend_cross_core_wait_flag(2, "PIPE_MTE2", 1)
            T.dual_copy(S[1 - block, :, :], x)
            with T.SimtVF(threads=32):
                held, peak = T.alloc_fragment((8, 16), "float32"), T.alloc_fragment((8,), "float32")
                T.copy(x, held)
                T.reduce_max(held, peak, dim=1)
                T.copy(peak, y)
            T.dual_copy(y, Y[block, :])
            if block == 0:
                T.print(block, "once")
                with T.Vector(1):
                    T.print(sub, "first")

    a = matrix((2, 16, 16), "float32")
    result = tilewright.compile(peaks, out_idx=[1, 2], target=device)(a)[1]
    np.testing.assert_array_equal(result, (a @ a).max(axis=2)[::-1])
    output = capsys.readouterr().out
    assert output.count("once") == output.count("first") == 1


@both
def test_blocks_meet_at_different_places(device):
    """Each round, the first block adds up what the others wrote. They leave their loop by a jump."""

    @T.prim_func
    def relay(Parts: T.Tensor((3, 4), "int32"), Y: T.Tensor((3,), "int32"), rounds: T.int32):
        with T.Kernel(4) as core:
            if core == 0:
                for step in T.serial(3):
                    first = Parts[step, 0]
                    T.ascend_sync_inter_arrive("PIPE_MTE3", step)
                    T.ascend_sync_inter_wait("PIPE_S", step)
                    Y[step] = first + Parts[step, 1] + Parts[step, 2] + Parts[step, 3]
            else:
                step, part = T.alloc_var("int32"), T.alloc_shared((1,), "int32")
                while True:
                    if step == rounds:
                        break
                    part[0] = 10 * step + core
                    T.copy(part, Parts[step, core : core + 1])
                    T.ascend_sync_inter_arrive("PIPE_MTE3", step)
                    step += 1
                    if step == 2:
                        continue
                    T.ascend_sync_inter_wait("PIPE_S", step - 1)

    kernel = tilewright.compile(relay, out_idx=1, target=device)
    assert kernel(np.full((3, 4), 100, np.int32), 3).tolist() == [106, 136, 166]
    with pytest.raises(tilewright.KernelFault, match=r"(?s)waits here for ever.*wait\(\"PIPE_S\", step\)"):
        kernel(np.zeros((3, 4), np.int32), 2)
