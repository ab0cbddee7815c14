import numpy as np
import pytest

from tilewright.cli import main
from tilewright.puzzles.checking import check, mistake_map
from tilewright.puzzles.lessons import lesson, lessons


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["puzzles", *map(str, arguments)])
    return exit.value.code, capsys.readouterr().out


def attempt(tmp_path, number, code):
    file = tmp_path / lesson(number).path.name
    file.write_text(lesson(number).starter().replace("pass  # TODO", code.replace("\n", "\n        ")))
    return file


@pytest.mark.parametrize("each", lessons(), ids=lambda each: each.name)
def test_the_answer_solves_the_starter(each, tmp_path, capsys):
    assert each.hint() not in each.starter() and each.answer().splitlines()[-1] not in each.starter()
    assert check(each, attempt(tmp_path, each.number, each.answer()), timed=False), capsys.readouterr().out


def test_a_course_from_the_start(tmp_path, capsys):
    command(capsys, "init", tmp_path)
    status, out = command(capsys, "check", "--folder", tmp_path)
    assert status == 1 and out.count("not started") == 10 and "0 of 10 solved" in out

    file = attempt(tmp_path, 1, command(capsys, "answer", 1)[1].rstrip())
    assert f"Kept {file}" in command(capsys, "init", tmp_path)[1]
    status, out = command(capsys, "check", file.name, "--folder", tmp_path)
    assert status == 0 and "ms on the CPU; the answer takes" in out
    assert "no puzzle 11" in command(capsys, "hint", 11)[0]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("for i in T.Parallel(tile):\n    Y[block * tile + i] = X[i]", "0 " + "." * 16 + "X" * 48),
        ("for i in T.Parallel(tile):\n    Y[0] = X[i]", "race"),
        ("pass  # I will do this later", "never writes its output Y"),
        ("T.copy(X, Z)", "error: Z is not defined"),
        ("T.copy(X,", "SyntaxError"),
        ("X[block] = 0", "X is read-only"),
    ],
)
def test_a_wrong_attempt_is_told_why(tmp_path, capsys, code, message):
    assert not check(lesson(1), attempt(tmp_path, 1, code))
    assert message in capsys.readouterr().out


@pytest.mark.parametrize("number", [6, 7])
def test_an_answer_that_skips_the_maximum_overflows(tmp_path, capsys, number):
    code = lesson(number).answer().replace("x[i, j] - top[i]", "x[i, j]").replace("old_top[i] - top[i]", "0.0")
    assert not check(lesson(number), attempt(tmp_path, number, code))
    assert "times as large" in capsys.readouterr().out


def test_a_file_that_is_not_utf8_is_told_so(tmp_path, capsys):
    file = attempt(tmp_path, 1, "größe = 1")
    file.write_text(file.read_text(), encoding="cp1252")
    assert not check(lesson(1), file)
    assert "utf-8" in capsys.readouterr().out


def test_a_wasteful_answer_shows_in_its_traffic(tmp_path, capsys):
    assert check(lesson(2), attempt(tmp_path, 2, lesson(2).answer().replace("T.Parallel", "range")))
    # Three vectors of 2048 floats; then each of four warps moves a 32-byte sector for each element.
    assert "it moves 768 KiB on a GPU; the answer moves 24 KiB" in capsys.readouterr().out


def test_a_right_answer_is_solved_with_no_compiler_to_time_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert check(lesson(1), attempt(tmp_path, 1, lesson(1).answer()))
    assert "Timing it needs a C++ compiler" in capsys.readouterr().out


def test_the_map_shrinks_to_fit():
    wrong = np.zeros((13, 3), bool)
    wrong[1:, 2] = True
    assert mistake_map(wrong).splitlines()[:2] == ["    0 ..x", "    2 ..X"]
