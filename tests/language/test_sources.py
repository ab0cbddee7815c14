"""Kernels are found wherever, and however, people write them."""

import doctest
import importlib.util
import linecache
import subprocess
import sys
import textwrap

import pytest

import tilewright as tw

KERNEL = '''\
import tilewright, tilewright.language as T

def make(count, kind="int32"):
    @tilewright.jit(
        target="sim",
    )
    def füllen(
        wert: T.int32,
    ):
        """A docstring
that starts at the margin."""
        出力 = T.empty((count,), kind)
# and so does this comment
        with T.Kernel(1, threads=1):
            for größe in range(count):
                出力[größe] = wert + \\
größe
        return 出力
    return füllen

result = make(3)(4).tolist()
'''


LATE_KERNEL = """
def late():
    @T.prim_func
    def program():
        pass
    return program
"""


def load(path, content):
    path.write_bytes(content)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(content, str(path), "exec"), vars(module))
    return module


@pytest.mark.parametrize(
    "content",
    [
        KERNEL.encode(),
        KERNEL.replace("\n", "\r\n").encode("utf-8-sig"),
        KERNEL.replace("    ", "\t").rstrip().encode(),
        ("# coding: gb18030\n\f\n" + KERNEL).encode("gb18030"),
    ],
    ids=["plain", "bom-crlf", "tabs", "coding"],
)
def test_files_as_editors_save_them(tmp_path, content):
    assert load(tmp_path / "kernel.py", content).result == [4, 5, 6]


def test_postponed_annotations_see_the_enclosing_function(tmp_path):
    source = """
        from __future__ import annotations
        import numpy as np
        import tilewright

        def make(size, kind):
            import tilewright.language as T

            @T.prim_func
            def lazy(A: T.Tensor((size,), kind), value: kind):
                with T.Kernel(1):
                    T.fill(A, value)

            @tilewright.jit(target="sim")
            def eager(A, value: T.int32, unused: OnlyForTypeCheckers = 0):
                A: T.Tensor((size,), kind)
                with T.Kernel(1):
                    T.fill(A, value)

            return tilewright.compile(lazy, target="sim"), eager

        results = [np.zeros(3, np.int16), np.zeros(3, np.int16)]
        for kernel, result in zip(make(3, "int16"), results):
            kernel(result, 7)
    """
    results = load(tmp_path / "postponed.py", textwrap.dedent(source).encode()).results
    assert [result.tolist() for result in results] == [[7, 7, 7]] * 2


def test_a_file_that_is_edited_and_loaded_again(tmp_path):
    assert load(tmp_path / "kernel.py", KERNEL.encode()).result == [4, 5, 6]
    assert load(tmp_path / "kernel.py", KERNEL.replace("wert +", "2 * wert +").encode()).result == [8, 9, 10]


def test_editing_a_file_does_not_change_the_running_program(tmp_path):
    module = load(tmp_path / "kernel.py", KERNEL.encode() + LATE_KERNEL.encode())
    (tmp_path / "kernel.py").write_text("# emptied")
    assert module.late().name == "program"


def test_a_notebook_cell():
    linecache.cache["<cell 1>"] = (len(KERNEL), None, KERNEL.splitlines(keepends=True), "<cell 1>")
    names = {}
    exec(compile(KERNEL, "<cell 1>", "exec"), names)
    assert names["result"] == [4, 5, 6]


def test_a_doctest():
    text = """
        >>> import tilewright, tilewright.language as T
        >>> @tilewright.jit(target="sim")
        ... def seven():
        ...     A = T.empty(1, "int32")
        ...     with T.Kernel(1):
        ...         T.fill(A, 7)
        ...     return A
        >>> seven().tolist()
        [7]
    """
    assert doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "seven", None, 0)) == (0, 3)


def test_a_command_line_which_does_not_import_torch():
    code = KERNEL + "import sys; print(result, 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "an", "argument"], capture_output=True, text=True, timeout=120)
    assert done.stdout == "[4, 5, 6] False\n", done.stderr


def test_source_that_was_not_kept_is_named_as_the_cause():
    with pytest.raises(tw.CompileError, match="cannot find the source of füllen"):
        exec(compile(KERNEL, "<nowhere>", "exec"), {})
