"""A wrong program gets a message with its line, its names and a way out."""

import linecache
import textwrap
import traceback
import warnings

import pytest

import tilewright as tw
import tilewright.language as T

PROGRAM = """\
@T.prim_func
def program(A: T.Tensor((64, 32), "float16"), V: T.Tensor((64,), "float32"), n: T.int32):
    with T.Kernel(4, threads=128) as bx:
        S = T.alloc_shared((64, 32), "float16")
        F = T.alloc_fragment((64, 64), "float32")
        row = T.alloc_fragment(64, "float32")
{}
"""


def trace(source):
    linecache.cache["wrong.py"] = (len(source), None, source.splitlines(keepends=True), "wrong.py")
    exec(compile(source, "wrong.py", "exec"), {"T": T, "tw": tw})


def in_kernel(body):
    return PROGRAM.format(textwrap.indent(body, " " * 8))


def check_refusal(source, fragments):
    """The line to blame ends in `#!`, or else is the last."""
    lines = source.splitlines()
    line = next((n for n, text in enumerate(lines, 1) if text.endswith("#!")), len(lines))
    with pytest.raises(tw.CompileError) as refusal:
        trace(source)
    message = str(refusal.value)
    assert message.startswith(f"wrong.py:{line}: error: ")
    for fragment in [lines[line - 1].strip(), *fragments]:
        assert fragment in message


IN_A_KERNEL = {
    "V[0] = A[1]": ["A is 64 x 32, so it needs 2 indices, not 1"],
    "V[n * 0.5] = 1": ["an index must be an integer"],
    "V[0] = n / 2": ["/ is ambiguous on integers", "use //"],
    "V[0] = V[1] % 2": ["% needs integers", "T.fmod"],
    "V[0] = n // 0": ["division by zero"],
    "V[0] = row + 1": ["not the whole buffer row", "T.Parallel"],
    "if V[0:1]: pass": ["not the slice V[0]"],
    "V[0] = rows[0]": ["rows is not defined", "did you mean row?"],
    "V[0] = exp2(V[1]) if n else 0": ["exp2 is not defined", "did you mean T.exp2?"],
    "if False: scale = 2\nV[0] = scale": ["scale is not defined", "an arm that these compile-time values do not take"],
    "with T.Else(): pass": ["an else arm needs an if"],
    "V[0] = None": ["a number is needed here, not None"],
    "V[0] = 2**70": ["does not fit in 64 bits"],
    "V[0] = [1, 2][n]": ["n is known only at run time"],
    "def pick(x): return 1 if x == 3 else 2\nV[0] = pick(n)": ["n == 3 is known only at run time"],
    "V[0] = (n, 1) == (3, 1)": ["n == 3 is known only at run time"],
    "match n: #!\n    case 3: V[0] = 1": ["cannot take a run-time value", "if and elif"],
    "match 3:\n    case 3:\n        V[0] = None": ["not None"],
    "T.reshape(S, (-1, 64))": ["extent cannot be -1", "none is inferred"],
    "V[0] = T.where(n > 0, 1, 2)": ["there is no T.where", "use T.if_then_else"],
    "V[0] = max(n, 1)": ["known only at run time", "T.max"],
    "V[0] = T.reinterpret(A[0, 0], 'float32')": ["float16 (16 bits) as float32 (32 bits)"],
    "V[0] = T.dynamic('m')": ["m has no value in program"],
    "S[64, 0] = 1": ["S[64, 0] is out of bounds", "64 x 32"],
    "T.fill(row[60:70], 0)": ["row[60:70] is out of bounds"],
    "T.copy(V[::2], row)": ["cannot have a step"],
    "T.copy(V[9:3], row)": ["ends before it starts"],
    "T.copy(A, F)": ["cannot copy A (64 x 32) to F (64 x 64)"],
    "T.copy(V[:], S)": ["nothing is broadcast"],
    "T.copy(V[0], S)": ["V[0] cannot be the corner of S"],
    "T.copy(A[:, :], S[:8, :])": ["the destination is too small"],
    "T.copy(n, S)": ["not the value n"],
    "T.gemm(S, S, F)": ["disagree on K", "S is 64 x 32 (line 4), so S needs 32 rows", "pass transpose_B=True"],
    "T.gemm(S, S, F, transpose_A=True)": ["is 32 x 32, but F is 64 x 64 (line 5)"],
    "T.gemm(A, S, F, transpose_B=True)": ["A is global", "T.alloc_shared"],
    "T.gemm(F[:, :32], S, F, transpose_B=True)": ["F is float32 and S is float16"],
    "T.gemm(S[:n, :], S, F, transpose_B=True)": ["must be known at compile time"],
    "T.reduce_sum(S, row, dim=0)": ["along dim=0 gives 32, but row is 64"],
    "T.reduce_sum(S, row, dim=2)": ["dim=2 is out of range"],
    "T.reduce_bitor(F, row)": ["bitor needs integers"],
    "T.reshape(S, (64, 64))": ["the sizes differ"],
    "T.atomic_add(row[0], 1)": ["row is in registers"],
    "T.alloc_shared((n, 4), 'float32')": ["n is a run-time value"],
    "T.clear(T.alloc_shared((0, 4), 'float32'))": ["must be positive"],
    "T.alloc_shared((-1, 4), 'float32')": ["cannot be negative"],
    "T.alloc_shared((2**40, 2**40), 'float32')": ["at most 16777216 elements"],
    "T.alloc_shared(4, 'flaot')": ["'flaot' is not a supported dtype"],
    "T.barrier_arrive(S[0, 0])": ["is not a barrier"],
    "T.call_extern('int32', 'f(); abort')": ["is not the name of a function"],
    "T.alloc_tmem((128, 128), 'float32')": ["T.alloc_tmem is not supported", "Blackwell"],
    "T.gemm_sp(S, S, S, F)": ["T.gemm_sp is not supported"],
    "T.Paralel(4)": ["did you mean T.Parallel?"],
    "T.const('m')": ["T.const works only", "T.dynamic"],
    "[i for i in T.serial(4)]": ["must be iterated directly"],
    "V[0] = sum(V[i % 64] for i in range(20000))": ["at most 10000 parts"],
    "with T.Kernel(1): pass": ["cannot be inside another"],
    "with T.ws(1): pass": ["no warp group 1 in a block of 128 threads"],
    "for i in range(0, 4, 0): pass": ["step cannot be zero"],
    "if n > 0: return": ["cannot return from inside", "T.thread_return"],
    "for i, j in T.Parallel(10**6, 10**6): V[i + j] = 1": ["fewer than 2^31 iterations"],
    "for i in T.Parallel(4): break": ["cannot break out of T.Parallel"],
    "for i in T.Parallel(4): T.reduce_sum(F, row)": ["T.reduce_sum", "inside T.Parallel"],
    "for i, j in T.Parallel(64, 64): row[i] += F[i, j]": ["every iteration of j updates row[i]", "T.alloc_reducer"],
    "for i in T.Parallel(64): V[0] += row[i]": ["a race", "T.atomic_add"],
    "for i in T.Parallel(64):\n    x = V[i]\n    T.sync_threads()\n    V[i] = x": ["x cannot be kept across a barrier"],
    "x = 0\nfor i in range(4):\n    x = x + V[i]\nV[0] = x": ["x is used after the loop", "(line 9)", "T.alloc_var"],
    "if n > 0:\n    L = T.alloc_local(1, 'int32')\nL[0] = 1": ["L is used after the branch"],
    "k = n\nwhile k < 9: #!\n    k = k + 1": ["would never end", "T.alloc_var"],
    "if T.get_lane_idx() == 0:\n    T.clear(F)": ["only some threads"],
    "r = T.alloc_reducer(1, 'float32')\nr[0] += 1\nV[0] = r[0]": ["T.finalize_reducer(r)"],
    "r = T.alloc_reducer(1, 'float32', 'max')\nr[0] += 1": ["r is a max reducer"],
    "r = T.alloc_reducer(1, 'float32', 'max')\nfor i in T.Parallel(64):\n    if V[i] > r[0]: r[0] = V[i]": [
        "reducer r"
    ],
    "for i in T.grid(*[2] * 200): pass": ["nest at most 128 deep"],
}


@pytest.mark.parametrize("body", IN_A_KERNEL)
def test_mistakes_in_a_kernel(body):
    check_refusal(in_kernel(body), IN_A_KERNEL[body])


IN_A_FUNCTION = {
    "A[0] = 1": ["must be inside a kernel"],
    "with T.Kernel(A[0]): pass": ["grid cannot depend on the contents"],
    "with T.Kernel(1, threads=(64, 32)): pass": ["1 to 1024 threads, not 64 x 32"],
    "with T.Kernel(1, cluster_dims=2): pass": ["clusters of blocks are not supported"],
    "with T.Kernel(1): T.copy(A, A, eviction_policy='first')": ["eviction_policy must be", "not 'first'"],
    "T.alloc_global((2**30, 2**30, 2**30), 'int8')": ["too large for any memory"],
    "with T.Kernel(1, is_npu=True): pass": ["older Ascend dialect"],
    "B = T.empty(4)": ["B is made by T.empty but not returned"],
    "return A": ["cannot return A"],
    "with T.Kernel(2) as bx: pass\nwith T.Kernel(1): A[bx] = 0": ["bx is used after the kernel"],
}


@pytest.mark.parametrize("body", IN_A_FUNCTION)
def test_mistakes_around_a_kernel(body):
    source = "@T.prim_func\ndef program(A: T.Tensor(4, 'int32')):\n" + textwrap.indent(body, "    ")
    check_refusal(source, IN_A_FUNCTION[body])


def test_a_parameter_needs_a_type():
    check_refusal("@T.prim_func\ndef program(A): #!\n    pass", ["the parameter A is never given a type"])


def test_a_mistake_in_a_macro_names_the_macro_s_line():
    source = "@T.macro\ndef wrong(tile):\n    tile[0] = 1 #!\n" + in_kernel("wrong(S)")
    check_refusal(source, ["S is 64 x 32"])


def test_a_python_error_shows_the_user_s_line():
    with pytest.raises(ZeroDivisionError) as raised:
        trace(in_kernel("for i in range(4):\n    if i > 1:\n        V[i] = 1 // 0"))
    last = traceback.extract_tb(raised.tb)[-1]
    assert (last.filename, last.lineno, last.name) == ("wrong.py", 9, "program")


def test_tracing_works_again_after_a_failure():
    with pytest.raises(tw.CompileError):
        trace(in_kernel("for i in range(4):\n    T.copy(A, F)"))
    with pytest.raises(tw.CompileError, match="only while a kernel is being defined"):
        T.alloc_shared(4, "int32")
    trace(in_kernel("T.copy(A, S)"))


def test_missing_names_can_be_probed():
    assert hasattr(T, "gemm")
    assert not hasattr(T, "tcgen05_gemm")


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("k = V[1]\nif k < 0:\n    k = 0\nV[0] = k", 9),
        ("k = V\nif n > 0:\n    k = row\nk[0] = 1", 9),
        ("k = 0\nif n > 0:\n    k = 1\nV[0] = k", 9),
        ("if n > 0:\n    k = 1\nelse:\n    k = 2\nV[0] = k", 10),
        ("k = 0\nfor i in range(4):\n    V[i] = k\n    k += 2", 10),
    ],
)
def test_a_python_value_that_changes_under_a_run_time_condition_gets_a_warning(body, line):
    with pytest.warns(tw.CompileWarning, match=r"(?s)^k is a compile-time.*T.alloc_var") as caught:
        trace(in_kernel(body))
    assert (caught[0].filename, caught[0].lineno) == ("wrong.py", line)


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("k = 0\nfor i in range(4):\n    k += V[i]\n    V[i] = k", 9, "starts again with the k from before"),
        ("k = V[9]\nfor i in range(4):\n    V[i] = k\n    if i > n:\n        k = k * 2", 11, "starts again with the k"),
        ("k = []\nfor i in range(4):\n    k.append(1)\nV[0] = len(k)", 8, "k is a Python list"),
        ("k = {1: 0}\nif n > 0:\n    k[1] = 7\nV[0] = k[1]", 8, "k is a Python dict"),
    ],
)
def test_other_changes_that_happen_only_once_get_a_warning(body, line, message):
    with pytest.warns(tw.CompileWarning, match=message) as caught:
        trace(in_kernel(body))
    assert caught[0].lineno == line


@pytest.mark.parametrize(
    "body",
    [
        "k = V[9]\nfor i in range(4):\n    k = V[i]\n    k = k * 2\n    V[i] = k",
        "k = V[9]\nif n > 0:\n    for step in (1, 2):\n        k = k * step\n    V[0] = k",
        "k = [0]\nfor i in range(4):\n    k[0] = V[i]\n    V[i] = k[0] + 1",
        "if n > 0:\n    k = 1\n    V[0] = k\nelse:\n    k = 2\n    V[1] = k",
        "for i in range(2):\n    k = row[0:8]\n    T.clear(k)\nfor i in range(2):\n    k = row[8:16]\n    T.clear(k)",
        "k = 0\nfor step in (1, 2):\n    k += step\nV[0] = k",
        "if n > 64:\n    S[64, 0] = 1",
        "for i, j in T.Parallel(64, 64):\n    if j == n:\n        row[i] += F[i, j]",
        "for i in T.Parallel(64):\n    for j in range(64):\n        row[i] += F[i, j]",
    ],
)
def test_sound_programs_that_resemble_mistakes_pass_quietly(body):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        trace(in_kernel(body))


def test_an_output_that_is_never_written_gets_a_warning():
    @tw.jit(target="sim")
    def unsolved(A: T.Tensor((4,), "float32")):
        Answer = T.empty((4,), "float32")
        return Answer

    with pytest.warns(tw.CompileWarning, match="unsolved never writes its output Answer"):
        unsolved.compile()


def test_an_output_that_is_only_added_to_gets_a_warning():
    @T.prim_func
    def count(Total: T.Tensor((1,), "int32")):
        with T.Kernel(4):
            T.atomic_add(Total[0], 1)

    with pytest.warns(tw.CompileWarning, match="count only accumulates into its output Total"):
        tw.compile(count, out_idx=0, target="sim")
