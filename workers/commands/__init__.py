"""The `consortium-worker` command."""

import sys
from importlib.util import find_spec

from consortium.console import commandline

GROUPS = {
    "For those who lend a machine": {
        "check": "try this machine's devices, with no network",
        "start": "join a consortium and work on its queue",
    },
    "For vendors and researchers": {
        "evaluate": "train and test one model on a task or a suite, with no server",
        "reproduce": "run a published result again and compare",
    },
}
LIBRARIES = ("torch", "transformers", "peft", "celery", "psutil")


def main() -> int:
    return commandline.run_program("consortium-worker", GROUPS, _dispatch)


def _dispatch(name: str, arguments: list[str]) -> int:
    if name not in commandline.names_in(GROUPS):
        raise commandline.UnknownCommand
    if absent := [library for library in LIBRARIES if not find_spec(library)]:
        advice = 'Install the worker extra: pip install ".[worker]"'
        print(f"consortium-worker: {absent[0]} is not installed. {advice}", file=sys.stderr)
        return 1
    return commandline.run_subcommand("consortium-worker", __name__, name, arguments)
