"""Runs each page's blocks of Python, in order, as one program, and likewise its C++. `fragment` blocks are left out."""

import re
import subprocess
import sys

import pytest

from tests import native
from tilewright import gpu

PAGES = sorted([*native.ROOT.glob("*.md"), *native.ROOT.glob("docs/*.md")])


def program(page, language):
    """The page with all but its code blanked out, so that line numbers match."""
    parts = re.split(rf"(?<=^```{language}\n)(.*?)(?=^```$)", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    return "".join(part if index % 2 else "\n" * part.count("\n") for index, part in enumerate(parts))


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if program(page, language).strip()]


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_python_on_a_page_runs(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program(page, "python"), encoding="utf-8")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("page", pages_with("cpp"))
def test_the_cpp_on_a_page_runs(page, tmp_path):
    source = tmp_path / f"{page.stem}_page.cpp"
    source.write_text(program(page, "cpp"), encoding="utf-8")
    native.run(native.build(source, tmp_path / "page"), cuda=bool(gpu.devices()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`.*?`", "code", page.read_text(encoding="utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / (path or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\|\[.*?\]\(docs/(.*?)\)", (native.ROOT / "README.md").read_text("utf-8"), flags=re.M))
    assert listed == {page.name for page in PAGES if page.parent.name == "docs"}
