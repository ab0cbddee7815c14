import os
import subprocess
import sys
import sysconfig

import pytest

from tilewright import cache
from tilewright.autotuner import winners
from tilewright.cli import main


@pytest.fixture(autouse=True)
def cache_back_on():
    yield
    cache.enable_cache()


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(arguments)
    return exit.value.code or 0, capsys.readouterr().out


def test_doctor_runs_kernels_and_says_what_to_mend(capsys, monkeypatch):
    status, out = command(capsys, "doctor")
    assert status == 0 and out.count("runs, and is right") >= 2
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, out = command(capsys, "doctor")
    assert status == 1 and "install g++ or clang++" in out and "runs, and is right" in out


def test_doctor_finds_cann(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    out = command(capsys, "doctor")[1]
    assert f"ok  CANN      {tmp_path}" in out and "--  ACL" in out and "never run on an NPU" in out


def test_no_command_shows_the_help(capsys):
    assert "doctor" in command(capsys)[1] and "hint" in command(capsys, "puzzles")[1]


def test_cache_shows_and_clears_only_its_own_files(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    (tmp_path / "notes.json").write_text("mine")
    winners.store("key", winners.Winner(0, "program", 1.0, None))
    assert "1 tuning results" in command(capsys, "cache")[1]
    assert "0 tuning results" in command(capsys, "cache", "clear")[1]
    assert (tmp_path / "notes.json").read_text() == "mine"


def test_a_cache_that_cannot_be_used_says_why(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    assert "another place" not in command(capsys, "cache")[1]
    (tmp_path / "kernels").chmod(0o777)
    assert "another user can write to it" in command(capsys, "cache")[1]
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", os.devnull)
    assert "cannot be made" in command(capsys, "doctor")[1]


def test_alias_on_and_off(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    code = "import site, sys; site.addsitedir(sys.argv[1]); import tilelang; print(tilelang.language.__name__)"
    assert "means tilewright" in command(capsys, "alias", "on")[1]
    result = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert result.stdout == "tilewright.language\n", result.stderr
    assert "is left alone" in command(capsys, "alias", "off")[1] and not os.listdir(tmp_path)
