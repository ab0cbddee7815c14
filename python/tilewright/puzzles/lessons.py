"""The course's files. Each holds its own answer and hint, which the learner's copy leaves out."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

_ANSWER = re.compile(r"^(?P<indent> *)# Answer\n(?P<hint>(?: *# Hint: .*\n)+)(?P<code>(?:(?P=indent).*\n)+)", re.M)


@dataclass(frozen=True)
class Lesson:
    path: Path  # of the solved file

    @property
    def number(self) -> int:
        return int(self.path.stem.partition("_")[0])

    @property
    def name(self) -> str:
        """Of the kernel."""
        return self.path.stem.partition("_")[2]

    def starter(self) -> str:
        return _ANSWER.sub(r"\g<indent>pass  # TODO\n", self._text())

    def hint(self) -> str:
        return re.sub(r" *# Hint: ", "", self._part("hint")).rstrip()

    def answer(self) -> str:
        return textwrap.dedent(self._part("code")).rstrip()

    def _text(self) -> str:
        return self.path.read_text(encoding="utf-8")

    def _part(self, name: str) -> str:
        return next(_ANSWER.finditer(self._text()))[name]


def lessons() -> list[Lesson]:
    return [Lesson(path) for path in sorted(Path(__file__).with_name("course").glob("*.py"))]


def lesson(name: int | str) -> Lesson:
    """By its number, its kernel's name or its file's."""
    for each in lessons():
        if Path(str(name)).stem.lstrip("0") in (str(each.number), each.name, each.path.stem.lstrip("0")):
            return each
    raise ValueError(f"there is no puzzle {name}; they go from 1 to {len(lessons())}")
