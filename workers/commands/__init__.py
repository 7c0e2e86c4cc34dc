"""The `consortium-worker` command."""

import sys
from importlib.util import find_spec

from consortium.console.commandline import overview, run_subcommand
from consortium.spec.release import release

COMMANDS = {
    "start": "join a consortium and work on its queue",
    "check": "try this machine's devices, with no network",
    "evaluate": "train and test one model on a task or a suite, with no server",
    "reproduce": "run a published result again and compare",
}
LIBRARIES = ("torch", "transformers", "peft", "celery", "psutil")


def main() -> int:
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in COMMANDS:
        if absent := [library for library in LIBRARIES if not find_spec(library)]:
            advice = 'Install the worker extra: pip install ".[worker]"'
            print(f"consortium-worker: {absent[0]} is not installed. {advice}", file=sys.stderr)
            return 1
        return run_subcommand("consortium-worker", __name__, name, sys.argv[2:])
    if name == "--version":
        print(release())
        return 0
    asked = name in ("-h", "--help")
    print(overview("consortium-worker", COMMANDS), file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2
