"""The `consortium` command: the subcommands that need no Django, then all of `manage.py`."""

import os
import sys
from importlib.util import find_spec

from consortium.spec.commandline import overview, run_subcommand
from consortium.spec.errors import Refusal

COMMANDS = {
    "demo": "run a whole consortium on this machine",
    "score": "rank the models of a table of scores",
    "calibrate": "estimate scores on an older suite's scale",
    "estimate": "estimate a score from about 100 items",
    "verify": "check a result's bundle, offline",
    "remote": "check, submit and watch a model on a consortium's site",
}


def main() -> int:
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in COMMANDS:
        return run_subcommand("consortium", __name__, name, sys.argv[2:])
    if name in ("-h", "--help"):
        print(overview("consortium", COMMANDS | {"help": "list the server's commands"}))
        return 0
    if find_spec("django") is None:
        print(
            f"consortium: {name!r} is unknown, or is a server command and needs the 'web' extra. "
            "See 'consortium --help'.",
            file=sys.stderr,
        )
        return 2
    return manage()


def manage() -> int:
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "consortium.settings")
    try:
        django.setup()  # Left to Django, bad settings would show as "unknown command".
        execute_from_command_line()
    except (Refusal, ImproperlyConfigured) as refusal:
        print(f"consortium {sys.argv[1]}: {refusal}", file=sys.stderr)
        return 1
    return 0
