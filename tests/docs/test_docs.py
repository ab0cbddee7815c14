"""Runs the Python blocks of each page, in order, as one program. A block marked `python fragment` is left out."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def program(page):
    """The page with all but its code blanked out, so that line numbers match."""
    parts = re.split(r"(?<=^```python\n)(.*?)(?=^```$)", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    return "".join(part if index % 2 else "\n" * part.count("\n") for index, part in enumerate(parts))


PAGES = [page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if program(page).strip()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program(page), encoding="utf-8")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
