"""What the two installed commands share: their help, finding a subcommand, reporting a refusal.

A subcommand is a module with a docstring, `configure(parser)` and `run(arguments)`, which may
return an exit status. It is imported only when it is called, so that help and light commands never
wait for heavy libraries.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches

from consortium.spec.errors import Refusal

# Under each heading of the help, each command's summary.
Groups = Mapping[str, Mapping[str, str]]


class UnknownCommand(Exception):
    pass


def names_in(groups: Groups) -> list[str]:
    return [name for group in groups.values() for name in group]


def run_program(program: str, groups: Groups, dispatch: Callable[[str, list[str]], int]) -> int:
    """Answer for help and the version, and give any other name and its arguments to `dispatch`."""
    name, *arguments = sys.argv[1:] or ["help"]
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    if name in ("help", "--help", "-h"):
        return exit_status(program, lambda: print(_overview(program, groups)))
    if name in ("version", "--version"):
        from consortium.spec.release import release  # It brings pydantic, which is slow to load.

        return exit_status(program, lambda: print(release()))
    try:
        return dispatch(name, arguments)
    except UnknownCommand:
        close = get_close_matches(name, names_in(groups), n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"See `{program} help`."
        print(f"{program}: There is no command {name!r}. {advice}", file=sys.stderr)
        return 2


def _overview(program: str, groups: Groups) -> str:
    width = max(map(len, names_in(groups)))
    lines = [f"usage: {program} COMMAND [--help]"]
    for heading, group in groups.items():
        lines += ["", f"{heading}:"]
        lines += (f"  {name:<{width}}  {summary}" for name, summary in group.items())
    return "\n".join(lines)


def run_subcommand(program: str, package: str, name: str, arguments: Sequence[str]) -> int:
    def run() -> int | None:
        module = importlib.import_module(f"{package}.{name}")
        parser = argparse.ArgumentParser(prog=f"{program} {name}", description=module.__doc__)
        module.configure(parser)
        return module.run(parser.parse_args(arguments))

    return exit_status(f"{program} {name}", run)


def exit_status(command: str, act: Callable[[], int | None]) -> int:
    """Run `act`. Its refusal is printed after the command's name, with no traceback."""
    try:
        status = act()
        sys.stdout.flush()
        return status or 0
    except Refusal as refusal:
        print(f"{command}: {refusal}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As under `| head`. Python would try the pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
