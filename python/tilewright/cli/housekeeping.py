"""`tilewright cache`, `alias` and `config`."""

from __future__ import annotations

import argparse
import sysconfig
from pathlib import Path

from tilewright import _core, cache
from tilewright.autotuner import winners
from tilewright.compat.alias import STARTUP_FOLDER


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("cache", help="show or clear the compiled kernels and tuning results on disk")
    parser.add_argument("verb", nargs="?", choices=["show", "clear"], default="show")
    parser.set_defaults(action=lambda arguments: show_cache(clear=arguments.verb == "clear"))

    parser = commands.add_parser("alias", help="make `import tilelang` mean tilewright in this whole environment")
    parser.add_argument("state", nargs="?", choices=["on", "off"])
    parser.set_defaults(action=lambda arguments: set_alias(arguments.state))

    parser = commands.add_parser("config", help="print where the C++ library is")
    choices = parser.add_mutually_exclusive_group(required=True)
    for option, folder in [("--cmake-dir", "lib/cmake/tilewright"), ("--include-dir", "include"), ("--lib-dir", "lib")]:
        choices.add_argument(option, dest="folder", action="store_const", const=folder)
    parser.set_defaults(action=lambda arguments: print(Path(_core.__file__).parent / arguments.folder))


def show_cache(clear: bool) -> None:
    if clear:
        cache.clear_cache()
        winners.clear()
    usage = cache.cache_usage()
    print(f"{cache.cache_folder()}{'' if cache.is_cache_enabled() else ' (disabled)'}")
    print(f"  {usage.entries} compiled kernels, {usage.bytes / 2**20:.1f} of at most {usage.limit / 2**20:.0f} MiB")
    print(f"  {winners.count()} tuning results")
    if obstacle := _core.cache_obstacle():
        print(f"  {obstacle}; TILEWRIGHT_CACHE_DIR names another place")


def set_alias(state: str | None) -> None:
    """Python runs the `import` lines of each .pth file in site-packages as it starts."""
    file = Path(sysconfig.get_path("purelib")) / "tilewright-alias.pth"
    if state == "on":
        hook = ascii(str(Path(STARTUP_FOLDER) / "tilewright_startup.py"))
        file.write_text(f"import os; os.path.exists({hook}) and exec(open({hook}, 'rb').read(), {{}})\n")
    elif state == "off":
        file.unlink(missing_ok=True)
    meaning = "means tilewright" if file.exists() else "is left alone"
    print(f"`import tilelang` {meaning} in Python processes started from {sysconfig.get_path('data')}")
