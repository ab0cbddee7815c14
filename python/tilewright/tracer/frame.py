"""What a rewritten function calls. Python values keep Python's meaning; run-time ones go to the builder."""

from __future__ import annotations

import abc
import builtins
import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from tilewright._core import language as core
from tilewright._core.language import Buffer, Expr, Region, Variable
from tilewright.language.control import Loop, ThreadBinding, serial
from tilewright.language.scalars import if_then_else
from tilewright.tracer.bindings import Bindings
from tilewright.tracer.source import Source

Thunk = Callable[[], Any]

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "In": lambda item, items: _contains(items, item),
    "NotIn": lambda item, items: Frame.negate(_contains(items, item)),
}


def is_run_time(value: object) -> bool:
    return isinstance(value, Expr) and not value.is_constant


def _contains(items: Any, item: Any) -> Any:
    is_sequence = isinstance(items, (tuple, list))
    if not is_run_time(item) and not (is_sequence and any(map(is_run_time, items))):
        return item in items
    found: Any = False
    for candidate in items:
        found = (item == candidate) | found
    return found


class Named(abc.ABC):
    """A dialect's own kind of run-time value, which has its own rules for names."""

    @abc.abstractmethod
    def snapshot(self) -> Named:
        """The value as it is now."""

    @abc.abstractmethod
    def named(self, name: str) -> Named:
        """What a name that is bound to it stands for."""

    @abc.abstractmethod
    def store(self, value: object) -> bool:
        """Takes an assignment to its name, if it is a variable that can."""


class Frame:
    """One call of a traced function."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._line = source.code.co_firstlineno
        self._depth = core.depth()
        self._variables: dict[str, Expr] = {}  # the names that assignment stores to
        self._named: dict[str, Named] = {}
        self._bindings = Bindings(source)
        self._has_stored = False

    def at(self, line: int) -> None:
        self._line = line
        core.at(*self._source.place(line))

    def refuse(self, message: str) -> NoReturn:
        core.refuse(message)

    # Names.

    def declare(self, name: str, value: Any) -> Any:
        """Binds a name afresh."""
        self._variables.pop(name, None)
        self._named.pop(name, None)
        if isinstance(value, ThreadBinding):
            value = value.begin()
        if isinstance(value, Variable):
            core.rename(value.buffer, name)
            value = self._variables[name] = core.refer_to(value)  # so that `other = name` reads it
        elif isinstance(value, Expr):
            value = core.bind(name, value)
        elif isinstance(value, Buffer):
            core.rename(value, name)
        elif isinstance(value, Named):
            value = self._named[name] = value.named(name)
        self._bindings.bind(name, value)
        return value

    def reference(self, name: str, value: Any) -> Any:
        if isinstance(value, (Buffer, Region)):
            return value
        self._variables[name] = core.refer_to(value)
        return self._variables[name]

    def adopt(self, name: str, value: Any) -> None:
        if isinstance(value, Expr) and core.is_variable(value):
            self._variables[name] = value

    def annotate(self, name: str, value: Any, annotation: Thunk) -> Any:
        return value

    def assign(self, name: str, value: Any) -> Any:
        if name in self._named and self._named[name].store(value):
            return self._named[name]
        variable = self._variables.get(name)
        if variable is not None and _is_storable(value) and core.is_live(variable):
            core.store(variable, value)
            self._has_stored = True
            return variable
        ends_with_scope = isinstance(value, (Expr, Named)) and core.in_kernel()
        self._bindings.check_assignment(name, value, self._line, ends_with_scope=ends_with_scope)
        return self.declare(name, value)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if not _store_to(getattr(owner, name, None), value):
            setattr(owner, name, value if isinstance(value, Variable) else self.declare(f"_{name}", value))

    def container(self, owner: Any) -> Any:
        self._has_stored |= isinstance(owner, Buffer)
        return _Items(owner) if isinstance(owner, (list, dict)) else owner

    def pin(self, value: Any) -> Any:
        """The value as it is now, whatever is stored later."""
        if isinstance(value, Expr):
            return value if isinstance(value, Variable) else core.pin(value)
        if isinstance(value, Named):
            return value.snapshot()
        return tuple(map(self.pin, value)) if type(value) is tuple else value

    def unpack(self, values: Any) -> list[Any]:
        # A loop or a grid with one extent gives one variable, which may be unpacked all the same.
        return [self.pin(value) for value in ([values] if isinstance(values, Expr) else values)]

    # Branches.

    def test(self, condition: Any) -> bool | None:
        """Which arm is taken, or None for a run-time branch, of which both are traced."""
        if not is_run_time(condition):
            return bool(condition)
        core.begin_if(condition)
        self._bindings.open(self._line)
        return None

    def otherwise(self, taken: bool | None) -> bool:
        if taken is None:
            core.begin_else()
        return not taken

    def merge(self, taken: bool | None) -> None:
        if taken is None:
            self._bindings.close()
            core.end()

    def subject(self, value: Any) -> Any:
        if any(map(is_run_time, value if isinstance(value, (tuple, list)) else [value])):
            self.refuse(
                "`match` picks its case while recording, so it cannot take a run-time value\nhelp: use if and elif"
            )
        return value

    def choose(self, condition: Any, a: Thunk, b: Thunk) -> Any:
        if is_run_time(condition):
            return core.choose(condition, a, b)
        return a() if condition else b()

    def call_lazily(self, function: Callable[..., Any], condition: Any, a: Thunk, b: Thunk) -> Any:
        return core.choose(condition, a, b) if function is if_then_else else function(condition, a(), b())

    def both(self, left: Any, right: Thunk) -> Any:
        return core.logical_and(left, right) if is_run_time(left) else left and right()

    def either(self, left: Any, right: Thunk) -> Any:
        return core.logical_or(left, right) if is_run_time(left) else left or right()

    @staticmethod
    def negate(value: Any) -> Any:
        return core.call("not", [value]) if is_run_time(value) else not value

    def compare(self, left: Any, comparison: str, next_operand: Thunk, *rest: Any) -> Any:
        right = next_operand()
        result = _COMPARISONS[comparison](left, right)
        return self.both(result, lambda: self.compare(right, *rest)) if rest else result

    def check(self, condition: Any, message: Thunk) -> None:
        __tracebackhide__ = True
        if is_run_time(condition):
            core.device_assert(condition, str(message()), True)
        elif not condition:
            raise AssertionError(message() or self._source.place(self._line)[3])

    # Loops.

    def range(self, function: Any) -> Any:
        return serial if function is builtins.range and core.in_kernel() else function

    def iterate(self, items: Any) -> Iterator[Any]:
        outside = core.depth()
        if isinstance(items, Loop):
            variables = items.begin()
            self._bindings.open(self._line)
            yield variables
            self._bindings.close()
        else:
            core.begin_unrolled()
            for item in items:
                core.begin_round()
                yield item
                core.end()
        while core.depth() > outside:
            core.end()

    def repeat(self, condition: Thunk) -> Iterator[Any]:
        if core.in_kernel():
            return self.iterate(Loop(lambda: core.begin_while(condition)))
        return self.iterate(iter(lambda: bool(condition()), False))

    def jump(self, kind: str) -> bool:
        """Whether Python must take the jump itself."""
        return bool(core.jump(core.Jump[kind]))

    def leave(self, value: Any) -> Any:
        core.return_to(self._depth)
        return self.pin(value) if self._has_stored else value  # another call in the same expression may store again


class _Items:
    """A list or dict that is being assigned to. It may hold variables."""

    def __init__(self, items: Any) -> None:
        self._items = items

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _store_to(self._items.get(key) if isinstance(self._items, dict) else self._items[key], value):
            self._items[key] = value


def _store_to(held: object, value: object) -> bool:
    """Stores the value if what a container holds is a variable."""
    if isinstance(held, Named):
        return held.store(value)
    stores = isinstance(held, Variable) and _is_storable(value)
    if stores:
        core.store(held, value)
    return stores


def _is_storable(value: object) -> bool:
    return isinstance(value, (Expr, numbers.Real)) and not isinstance(value, Variable)
