"""The `consortium` command: the subcommands that need no Django, then all of `manage.py`."""

import os
import sys
from importlib.util import find_spec

from consortium.console.commandline import overview, run_subcommand
from consortium.spec.errors import Refusal

COMMANDS = {
    "demo": "run a whole consortium on this machine",
    "task": "check a task's data, or import one from lm-evaluation-harness",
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
    if name in ("--version", "version"):
        from consortium.spec.release import release  # It brings pydantic, which is slow to load.

        print(release())
        return 0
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
    from django.db import DatabaseError

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "consortium.settings")
    try:
        django.setup()  # Left to Django, bad settings would show as "unknown command".
        execute_from_command_line()
    except (Refusal, ImproperlyConfigured) as refusal:
        cause = str(refusal)
    except DatabaseError:
        if not (cause := _database_trouble()):
            raise
    else:
        return 0
    print(f"consortium {sys.argv[1]}: {cause}", file=sys.stderr)
    return 1


def _database_trouble() -> str:
    """What the operator has to mend in the database, if anything."""
    from django.db import DatabaseError, connection
    from django.db.migrations.executor import MigrationExecutor

    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        answer = str(error).strip().partition("\n")[0]
        return f"The database cannot be reached ({answer}). Start it, or check DATABASE_URL."
    if sys.argv[1] != "migrate" and executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return "The database is new, or from an earlier release. Run `consortium migrate` first."
    return ""
