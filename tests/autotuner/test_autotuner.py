import json
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright
import tilewright.language as T
from tilewright.autotuner import AutoTuner, TuningError, autotune, search, set_autotune_inputs, trials
from tilewright.profiler import inputs

X = np.arange(100, dtype=np.float32)
TILES = [{"tile": tile} for tile in (32, 64, 128)]


@pytest.fixture(autouse=True)
def timed(monkeypatch, tmp_path):
    """Lists what was timed. Real times would make the winner a matter of luck, so the second is always the fastest."""
    timed = []

    def do_bench(work, *args, **kwargs):
        timed.append(work())
        return 1.0 if len(timed) == 2 else 2.0

    monkeypatch.setattr(trials, "do_bench", do_bench)
    monkeypatch.setattr(inputs, "_torch_in_use", lambda: None)
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    return timed


def scale(n, tile=32, gain=2):
    @T.prim_func
    def program(X: T.Tensor((n,), "float32"), Y: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, tile), threads=32) as block:
            for i in T.Parallel(tile):
                Y[block * tile + i] = X[block * tile + i] * gain

    return program


def tuned(configs=TILES, target="sim", **options):
    return autotune(configs=configs, **options)(tilewright.jit(out_idx=[1], target=target)(scale))


def test_a_factory_gives_its_fastest_kernel(target, timed):
    factory = tuned(target=target, ref_prog=lambda x: 2 * x)
    kernel = factory(100)
    assert (kernel.config, kernel.latency, kernel.ref_latency) == ({"tile": 64}, 1, 2)
    assert_array_equal(kernel(X), 2 * X)
    assert factory(n=100) is factory.compile(100) is kernel and len(timed) == 3 + 1


def test_an_eager_function_is_tuned_on_copies_of_its_arguments(timed):
    @autotune(configs=TILES)
    @tilewright.jit(target="sim")
    def add(X, amount: T.float32, tile):
        n = T.const("n")
        X: T.Tensor((n,), "float32")
        with T.Kernel(T.ceildiv(n, tile), threads=32) as block:
            for i in T.Parallel(tile):
                X[block * tile + i] += amount

    x = X.copy()
    add(x, 1.0)
    add(x, amount=2.0)
    assert_array_equal(x, X + 3)
    assert len(timed) == 3 and add.compile(x, 0.0).config == {"tile": 64}
    add(x[:50], 1.0)
    assert len(timed) == 6


def test_a_tuned_argument_from_the_caller_stops_tuning(timed):
    assert tuned()(100, 16).config is None and tuned()(100, tile=16).config is None and not timed


def test_failing_and_wrong_configurations_are_skipped_with_the_reason(caplog):
    configs = [{"tile": "wide"}, {"tile": 32}, {"gain": 3}, {"tile": 64, "pass_configs": {"tl.nonsense": 1}}]
    tuner = AutoTuner.from_kernel(lambda **config: scale(100, **config), configs)
    result = tuner.set_compile_args(out_idx=-1, target="sim").set_profile_args(ref_prog=lambda x: 2 * x).run(1, 1)
    assert result.timings == [({"tile": 32}, 2)] and result.kernel.config == result.config == {"tile": 32}
    assert [config for config, _ in result.skipped] == [configs[0], *configs[2:]]
    assert "elements are wrong" in result.skipped[1][1] and "not a key of pass_configs" in result.skipped[2][1]
    assert "skips {'gain': 3}" in caplog.text


def test_when_nothing_works_the_first_reason_is_given():
    with pytest.raises(TuningError, match="none of the 3 configurations of scale worked.*elements are wrong"):
        tuned(ref_prog=lambda x: x + 5)(100)
    with pytest.raises(ValueError, match="configurations name tyle, but the function's parameters are n, tile, gain"):
        tuned([{"tyle": 1}])(100)


def test_a_slow_compile_is_skipped(monkeypatch):
    released, compile_config = threading.Event(), search.compile_config

    def compile_slowly(program, config, arguments):
        assert config["tile"] != 128 or not released.wait()
        return compile_config(program, config, arguments)

    monkeypatch.setattr(search, "compile_config", compile_slowly)
    try:
        with pytest.raises(TuningError, match="compiling took more than 0.01 seconds"):
            tuned(TILES[2:], timeout=0.01)(100)
    finally:
        released.set()


def test_the_winner_is_remembered_for_its_program_shape_and_target(timed):
    tuned()(100)
    kernel = tuned()(100)
    assert (kernel.config, kernel.latency, len(timed)) == ({"tile": 64}, 1, 3)
    tuned()(101), tuned()(100, gain=3), tuned(target="sim -arch=sm_80")(100), tuned(TILES[::-1])(100)
    assert len(timed) == 3 * 5


@pytest.mark.parametrize("change", [{"version": 0}, {"program": "older"}, {"index": 9}, {"latency": "?"}, None])
def test_a_stale_or_damaged_entry_is_ignored(timed, tmp_path, change):
    tuned()(100)
    (entry,) = tmp_path.glob("tuning/*")
    entry.write_text(json.dumps(json.loads(entry.read_text()) | change) if change else "{")
    tuned()(100)
    assert len(timed) == 6


def test_a_remembered_winner_must_still_match_the_reference():
    tuned(ref_prog=lambda x: 2 * x)(100)
    with pytest.raises(TuningError):
        tuned(ref_prog=lambda x: x + 5)(100)


def test_an_unspecialized_argument_keeps_the_winner_but_gets_its_own_kernel(timed):
    factory = tuned(lambda n: TILES, do_not_specialize=["n"])
    factory(100)
    assert factory(7).config == {"tile": 64} and len(timed) == 3
    assert_array_equal(factory(7)(X[:7]), 2 * X[:7])


def test_inputs_can_be_fixed_or_supplied(timed):
    n = T.dynamic("n")
    with pytest.raises(ValueError, match="dynamic size n.*set_autotune_inputs"):
        tuned()(n)
    with set_autotune_inputs(X[:5]):
        tuned()(n)
    assert_array_equal(timed[-1], 2 * X[:5])
    tuned(supply_prog=lambda params: [X[: params[0].shape[0]]])(9)
    assert_array_equal(timed[-1], 2 * X[:9])
