"""What the two installed commands share: finding a subcommand, and reporting a refusal.

A subcommand is a module with a docstring, `configure(parser)` and `run(arguments) -> int`. It is
imported only when it is called, so that a light command never waits for a heavy one's libraries.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Mapping, Sequence

from consortium.spec.errors import Refusal


def overview(program: str, commands: Mapping[str, str]) -> str:
    width = max(map(len, commands))
    rows = [f"  {name:<{width}}  {summary}" for name, summary in commands.items()]
    return "\n".join([f"usage: {program} COMMAND [--help]", "", *rows])


def run_subcommand(program: str, package: str, name: str, arguments: Sequence[str]) -> int:
    try:
        module = importlib.import_module(f"{package}.{name}")
        parser = argparse.ArgumentParser(prog=f"{program} {name}", description=module.__doc__)
        module.configure(parser)
        status = module.run(parser.parse_args(arguments))
        sys.stdout.flush()
        return status
    except Refusal as refusal:
        print(f"{program} {name}: {refusal}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As under `| head`. Python would try the pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
