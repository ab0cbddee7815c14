"""`tilewright puzzles`."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from tilewright.puzzles import checking
from tilewright.puzzles.lessons import lesson, lessons

_PUZZLE = "its number, or the name of its file"


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("puzzles", help="learn the language from ten puzzles; no GPU is needed")
    parser.set_defaults(action=lambda arguments: parser.print_help())
    verbs = parser.add_subparsers(metavar="VERB")

    verb = verbs.add_parser("init", help="lay out the puzzles in a folder")
    verb.add_argument("folder", type=Path)
    verb.set_defaults(action=lambda arguments: init(arguments.folder))

    verb = verbs.add_parser("check", help="check one puzzle, or all")
    verb.add_argument("puzzle", nargs="?", help=_PUZZLE)
    verb.add_argument("--folder", type=Path, default=Path(), help="where the puzzles are, if not here")
    verb.set_defaults(action=lambda arguments: check(arguments.folder, arguments.puzzle))

    verb = verbs.add_parser("hint", help="show a hint")
    verb.add_argument("puzzle", help=_PUZZLE)
    verb.set_defaults(action=lambda arguments: print(lesson(arguments.puzzle).hint()))

    verb = verbs.add_parser("answer", help="show what replaces the TODO")
    verb.add_argument("puzzle", help=_PUZZLE)
    verb.set_defaults(action=lambda arguments: print(lesson(arguments.puzzle).answer()))


def init(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for each in lessons():
        file = folder / each.path.name
        if file.exists():
            print(f"Kept {file}, which was there already.")
        else:
            file.write_text(each.starter(), encoding="utf-8")
    first = lessons()[0].path.name
    print(f"The puzzles are ready. Go to them with `cd {shlex.quote(str(folder))}`, and fill in the TODO in {first}.")
    print(f"`python {first}` checks it, and `tilewright puzzles check` shows your progress.")


def check(folder: Path, puzzle: str | None) -> int:
    chosen = lessons() if puzzle is None else [lesson(puzzle)]
    if missing := [each.path.name for each in chosen if not (folder / each.path.name).exists()]:
        advice = "go to the puzzles' folder, or lay them out with `tilewright puzzles init FOLDER`"
        raise ValueError(f"{folder.absolute()} has no {missing[0]}\nhelp: {advice}")
    solved = [checking.check(each, folder / each.path.name) for each in chosen]
    if puzzle is None:
        print(f"\n{sum(solved)} of {len(solved)} solved")
    return 0 if all(solved) else 1
