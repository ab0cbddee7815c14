"""Runs a program's source on a target, and compares every tensor with the model's."""

import faulthandler
import linecache
import zlib

import numpy as np

from . import model
from .values import numpy_type

SECONDS_PER_PROGRAM = 120
MARGIN = 64  # bytes on each side of a tensor, which must not change


def trace(source):
    """The program and its options."""
    import tilewright.language as T

    name = f"random_{zlib.crc32(source.encode()):08x}.py"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    names = {"T": T}
    exec(compile(source, name, "exec"), names)
    return names["program"], names.get("OPTIONS")


def place(name, buffer):
    """An array with the buffer's contents, and a test that the bytes around and between its elements are untouched."""
    dtype, shape = numpy_type(buffer.dtype), buffer.data.shape
    strides = [stride * dtype.itemsize for stride in buffer.strides] if buffer.strides else None
    size = np.dot(shape, strides) if strides else buffer.data.size * dtype.itemsize
    memory = np.full(size + 3 * MARGIN, 0x55, np.uint8)
    start = MARGIN + -memory.ctypes.data % 16 + (dtype.itemsize if name.startswith("Odd") else 0)
    array = np.ndarray(shape, dtype, memory, start, strides)
    array[...] = buffer.data.astype(dtype)

    def is_intact():
        rest = memory.copy()
        np.ndarray(shape, f"u{dtype.itemsize}", rest, start, strides)[...] = (
            0x5555555555555555 >> 64 - 8 * dtype.itemsize
        )
        return (rest == 0x55).all()

    return array, is_intact


def check(source, target):
    import tilewright

    expected = model.run(source)
    program, options = trace(source)
    placed = {name: place(name, buffer) for name, buffer in model.initial_tensors(source).items()}
    tilewright.compile(program, target=target, pass_configs=options)(*(array for array, _ in placed.values()))
    for name, (array, is_intact) in placed.items():
        assert is_intact(), f"a write outside a tensor\n{name}"
        got, wanted = array.astype(np.float64), expected[name].data
        wrong = np.argwhere(got != wanted)
        assert len(wrong) == 0, (
            f"a wrong result\n{len(wrong)} of {got.size} elements differ; "
            f"{name}{wrong[0].tolist()} is {got[tuple(wrong[0])]}, not {wanted[tuple(wrong[0])]}"
        )


def failure_of(source, target):
    """What went wrong, or None. A hang ends the process."""
    faulthandler.dump_traceback_later(SECONDS_PER_PROGRAM, exit=True)
    try:
        check(source, target)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None
