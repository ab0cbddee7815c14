"""Checks a learner's kernel in the simulator, and measures a right one beside the answer."""

from __future__ import annotations

import contextlib
import io
import runpy
import sys
import textwrap
import traceback
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import tilewright
from tilewright import _core, arrays
from tilewright.accuracy import Tolerance
from tilewright.arrays import Array
from tilewright.kernel import JITKernel
from tilewright.profiler import compare
from tilewright.profiler.inputs import input_params
from tilewright.puzzles.lessons import Lesson, lessons

_MAP_ROWS, _MAP_COLUMNS = 12, 64


def check_file(path: str) -> None:
    """What running a puzzle's file does."""
    file = Path(path)
    found = [lesson for lesson in lessons() if lesson.path.name == file.name]
    if not found:
        sys.exit(f"{file.name} is not the name of a puzzle; the check goes by the name")
    sys.exit(0 if check(found[0], file) else 1)


def is_untouched(lesson: Lesson, file: Path) -> bool:
    return file.read_text(encoding="utf-8-sig", errors="replace").split() == lesson.starter().split()


def check(lesson: Lesson, file: Path, timed: bool = True) -> bool:
    """Prints how the puzzle in `file` stands."""
    heading = f"{lesson.number:2} {lesson.name:18}"
    if is_untouched(lesson, file):
        print(f"{heading} not started: fill in the TODO in {file}")
        return False

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tilewright.CompileWarning)
        try:
            solved, verdict, notes = True, "solved", _attempt(lesson, file, timed)
        except (Exception, SystemExit) as error:
            nudge = f"For a nudge: tilewright puzzles hint {lesson.number}"
            solved, verdict, notes = False, "not yet", [_explain(error, file), nudge]
    print(f"{heading} {verdict}")
    for note in [*dict.fromkeys(f"{w.filename}:{w.lineno}: warning: {w.message}" for w in caught), *notes]:
        print(textwrap.indent(note, "     "))
    return solved


def _attempt(lesson: Lesson, file: Path, timed: bool) -> list[str]:
    """Raises if the learner's kernel is wrong, and otherwise says what it costs."""
    solved = runpy.run_path(str(lesson.path))
    attempt, answer = runpy.run_path(str(file)).get(lesson.name), solved[lesson.name]
    if not isinstance(attempt, tilewright.JITImpl):
        raise AssertionError(f"{file} must define the kernel `{lesson.name}`, under @tilewright.jit")
    for sizes in solved["SIZES"]:
        kernel = _compile(attempt, sizes, "sim")
        for spread in solved.get("SPREADS", [1]):
            case = _describe(sizes) + (f" and inputs {spread} times as large" if spread != 1 else "")
            _check_case(kernel, _inputs(kernel, spread), solved, case)
    with contextlib.redirect_stdout(io.StringIO()):  # what it prints has been seen
        return [_traffic(attempt, answer, solved["SIZES"][0]), _speed(attempt, answer, solved)] if timed else []


def _describe(sizes: dict[str, int]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def _explain(error: BaseException, file: Path) -> str:
    if isinstance(error, AssertionError | tilewright.Error):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    return "".join(traceback.format_list(frames) + traceback.format_exception_only(error)).rstrip()


def _compile(function: Any, sizes: dict[str, int], target: str) -> JITKernel:
    return tilewright.compile(function.get_tir(**sizes), target=target)


def _inputs(kernel: JITKernel, spread: float = 1) -> list[Array]:
    rng = np.random.default_rng(0)
    draws = [
        (rng.integers(256, size=param.shape) if param.dtype == "uint8" else rng.normal(0, spread, param.shape), param)
        for param in input_params(kernel)
    ]
    inputs = [values.astype(str(param.dtype)) for values, param in draws]
    for values in inputs:
        values.flags.writeable = False
    return inputs


def _check_case(kernel: JITKernel, inputs: list[Array], solved: dict[str, Any], case: str) -> None:
    tolerance = Tolerance(solved["TOLERANCE"], solved["TOLERANCE"])
    expected = arrays.as_outputs(solved["expected"](*inputs))
    try:
        outputs = arrays.honest_outputs(lambda: kernel(*inputs), inputs)
    except tilewright.KernelFault as fault:
        raise AssertionError(f"With {case}, the simulator found a fault:\n{fault}") from None
    names = [kernel.params[index].name for index in kernel.out_idx]
    if len(outputs) != len(expected):
        raise AssertionError(f"The kernel must return {len(expected)} outputs, not {len(outputs)}")
    for name, actual, wanted in zip(names, outputs, expected):
        try:
            tolerance.check(actual, wanted)
        except AssertionError as error:
            picture = ""
            if actual.shape == wanted.shape:
                with np.errstate(invalid="ignore"):  # unwritten memory may hold anything
                    picture = "\n" + mistake_map(~np.isclose(actual, wanted, tolerance.rtol, tolerance.atol))
            raise AssertionError(f"With {case}, in {name}: {error}{picture}") from None


def mistake_map(wrong: Array) -> str:
    """A picture of a boolean array, shrunk to fit a terminal. The last axis runs across."""
    wrong = wrong.reshape(-1, wrong.shape[-1])
    height, width = -(-wrong.shape[0] // _MAP_ROWS), -(-wrong.shape[1] // _MAP_COLUMNS)
    lines = []
    for row in range(0, wrong.shape[0], height):
        cells = [wrong[row : row + height, column : column + width] for column in range(0, wrong.shape[1], width)]
        lines.append(f"{row:5} " + "".join("X" if cell.all() else "x" if cell.any() else "." for cell in cells))
    if height == width == 1:
        return "\n".join([*lines, "Each mark is an element: . right, X wrong"])
    return "\n".join([*lines, f"Each mark is {height} x {width} elements: . right, x partly wrong, X wrong"])


def _traffic(attempt: Any, answer: Any, sizes: dict[str, int]) -> str:
    def kibibytes(function: Any) -> str:
        kernel = _compile(function, sizes, "sim -arch=sm_80")  # Hopper's copy engine is not counted
        kernel(*_inputs(kernel))
        return f"{_core.global_traffic(kernel) / 1024:,.0f} KiB"

    return f"With {_describe(sizes)}, it moves {kibibytes(attempt)} on a GPU; the answer moves {kibibytes(answer)}"


def _speed(attempt: Any, answer: Any, solved: dict[str, Any]) -> str:
    sizes = solved["TIMED"]
    try:
        kernels = {"yours": _compile(attempt, sizes, "cpu"), "answer": _compile(answer, sizes, "cpu")}
    except tilewright.TargetError:
        return "Timing it needs a C++ compiler, and `tilewright doctor` says how to get one"
    tolerance = solved["TOLERANCE"]
    inputs = _inputs(kernels["answer"])
    report = compare(
        kernels, inputs, solved["expected"], rtol=tolerance, atol=tolerance, warmup=5, rep=20, cache_size=0
    )
    if not report.ok:
        raise AssertionError(f"With {_describe(sizes)}: {report['yours'].problem or report['answer'].problem}")
    yours, ours = (f"{report[name].milliseconds:.3g} ms" for name in kernels)
    return f"With {_describe(sizes)}, it takes {yours} on the CPU; the answer takes {ours}"
