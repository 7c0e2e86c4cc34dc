"""The `consortium-worker` command."""

import sys

from consortium.spec.commandline import overview, run_subcommand

COMMANDS = {
    "start": "join a consortium and work on its queue",
    "evaluate": "train and test one model on one task, with no server",
    "reproduce": "run a published result again and compare",
}


def main() -> int:
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in COMMANDS:
        return run_subcommand("consortium-worker", __name__, name, sys.argv[2:])
    asked = name in ("-h", "--help")
    print(overview("consortium-worker", COMMANDS), file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2
