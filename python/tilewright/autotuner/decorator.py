"""The two ways to ask for tuning: `@autotune` above `@jit`, and `AutoTuner` for a plain function."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from tilewright import arrays
from tilewright.autotuner.search import AutotuneResult, Config, Search, arguments_in, compile_config
from tilewright.autotuner.trials import Options
from tilewright.jit import JITImpl
from tilewright.jit.keys import key_of
from tilewright.jit.shortcuts import Shortcuts
from tilewright.kernel import JITKernel

Configs = Iterable[Mapping[str, Any]] | Callable[..., Iterable[Mapping[str, Any]]]


def autotune(
    *, configs: Configs, do_not_specialize: Sequence[str] | None = None, **options: Any
) -> Callable[[JITImpl], AutoTuneImpl]:
    """Tunes the `@jit` function below it over `configs`. docs/measuring.md lists the options."""
    return functools.partial(
        AutoTuneImpl, configs=configs, options=Options(**options), do_not_specialize=do_not_specialize or ()
    )


@dataclasses.dataclass(eq=False)
class AutoTuneImpl:
    """Called like the `@jit` function, but without the tuned arguments."""

    jit_impl: JITImpl
    configs: Configs
    options: Options
    do_not_specialize: Sequence[str]

    def __post_init__(self) -> None:
        if not isinstance(self.jit_impl, JITImpl):
            raise TypeError("@autotune must stand above @tilewright.jit")
        if not callable(self.configs):
            self.configs = list(self.configs)
        self._results: dict[Hashable, AutotuneResult | None] = {}  # None where the caller chose
        self._kernels: dict[Hashable, JITKernel] = {}
        functools.update_wrapper(self, self.jit_impl.func, updated=())

    @functools.cached_property
    def _shortcuts(self) -> Shortcuts:
        return self.jit_impl.make_shortcuts()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._shortcuts.call(args, kwargs, self._choose)

    def compile(self, /, *args: Any, **kwargs: Any) -> JITKernel:
        return self._choose(args, kwargs)[0]

    def get_tir(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.compile(*args, **kwargs).prim_func

    def get_kernel_source(self, /, *args: Any, **kwargs: Any) -> str:
        return self.compile(*args, **kwargs).get_kernel_source()

    def _choose(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[JITKernel, Config]:
        """The kernel for a call, and the arguments that tuning adds to it."""
        jit = self.jit_impl
        given = {**dict(zip(jit.signature.parameters, args)), **kwargs}
        key = frozenset((name, self._key_of(name, value)) for name, value in given.items())
        is_new = key not in self._results
        if is_new:
            self._results[key] = self._tune(args, kwargs, given)
        result = self._results[key]
        if result is None:
            return jit.compile(*args, **kwargs), {}

        # Calls that share a winner may still need different kernels.
        chosen = arguments_in(result.config)
        kernel_key = key, jit.key(*args, **kwargs, **chosen)
        if is_new:
            self._kernels[kernel_key] = result.kernel
        elif kernel_key not in self._kernels:
            kernel = compile_config(jit.get_tir(*args, **kwargs, **chosen), result.config, jit.options())
            kernel.config = result.config
            self._kernels[kernel_key] = kernel
        return self._kernels[kernel_key], chosen

    def _key_of(self, name: str, value: Any) -> Hashable:
        if name in self.do_not_specialize:
            return None
        if name not in self.jit_impl.run_time_names:
            return key_of(value)
        return (tuple(value.shape), value.dtype, arrays.is_on_host(value)) if arrays.is_array(value) else None

    def _tune(self, args: tuple[Any, ...], kwargs: dict[str, Any], given: dict[str, Any]) -> AutotuneResult | None:
        jit = self.jit_impl
        configs = list(self.configs(*args, **kwargs) if callable(self.configs) else self.configs)
        if not _tuned_names(configs, jit.func).isdisjoint(given):
            return None
        names = jit.run_time_names
        defaults = {name: p.default for name, p in jit.signature.parameters.items() if p.default is not p.empty}
        values = {**defaults, **given}
        arguments = [values[name] for name in names] if names and values.keys() >= set(names) else None
        trace = functools.partial(jit.get_tir, *args, **kwargs)
        return Search(jit.func.__name__, configs, trace, jit.options(), self.options, arguments).run()


class AutoTuner:
    """Tunes a function from a configuration's arguments to a `T.prim_func`."""

    def __init__(self, fn: Callable[..., Any], configs: Configs) -> None:
        self._function = fn
        self._configs = configs
        self._compile_args: dict[str, Any] = {}
        self._options = Options()

    @classmethod
    def from_kernel(cls, kernel: Callable[..., Any], configs: Configs) -> AutoTuner:
        return cls(kernel, configs)

    def set_compile_args(
        self, out_idx: int | Sequence[int] | None = None, target: object = None, **others: Any
    ) -> AutoTuner:
        """Those of `tilewright.compile`."""
        inspect.signature(JITKernel.__init__).bind_partial(**others)
        self._compile_args = {"out_idx": out_idx, "target": target, **others}
        return self

    def set_profile_args(self, **options: Any) -> AutoTuner:
        """Those of `autotune`."""
        self._options = Options(**options)
        return self

    def run(self, warmup: float | None = None, rep: float | None = None, **options: Any) -> AutotuneResult:
        for name in _SCHEDULING_OPTIONS:
            options.pop(name, None)
        options |= {name: value for name, value in [("warmup", warmup), ("rep", rep)] if value is not None}
        configs = list(self._configs() if callable(self._configs) else self._configs)
        _tuned_names(configs, self._function)
        name = getattr(self._function, "__name__", "the kernel")
        return Search(
            name, configs, self._function, self._compile_args, dataclasses.replace(self._options, **options)
        ).run()


# How TileLang spreads the work. They change no result, and are ignored.
_SCHEDULING_OPTIONS = (
    "use_pipeline",
    "enable_grouped_compile",
    "group_compile_size",
    "benchmark_devices",
    "benchmark_multi_gpu",
)


def _tuned_names(configs: Sequence[Mapping[str, Any]], function: Callable[..., Any]) -> set[str]:
    names = {name for config in configs for name in arguments_in(config)}
    parameters = inspect.signature(function).parameters
    if (
        not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        and names - parameters.keys()
    ):
        raise ValueError(
            f"the configurations name {', '.join(sorted(names - parameters.keys()))}, "
            f"but the function's parameters are {', '.join(parameters)}"
        )
    return names
