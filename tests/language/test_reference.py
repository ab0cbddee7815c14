"""docs/language.md covers the language, and its examples run."""

import re
import runpy
import types
from pathlib import Path

import tilewright.language as T

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text()


def test_the_page_names_exactly_what_the_language_has():
    public = {name for name in vars(T) if re.fullmatch(r"(__)?[a-zA-Z]\w*(?<!__)", name)}
    names = {name for name in public if not isinstance(getattr(T, name), types.ModuleType)}
    assert set(re.findall(r"\bT\.(\w+)", PAGE)) == names


def test_the_examples_print_what_their_comments_say(tmp_path, capsys):
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
    (tmp_path / "page.py").write_text(code)
    runpy.run_path(str(tmp_path / "page.py"))
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", code)
