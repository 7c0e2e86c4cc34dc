"""Running the server's management commands: ours, which lie beside their data, and Django's."""

import os

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, get_commands, load_command_class
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from consortium.console.commandline import UnknownCommand
from consortium.spec.errors import Refusal

# Every management command takes these, and they would bury its own in its help.
DJANGO_FLAGS = {"--version", "--verbosity", "--settings", "--pythonpath", "--traceback"}
COLOUR_FLAGS = {"--no-color", "--force-color"}


def run(name: str, arguments: list[str], *, for_operators: bool) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "consortium.settings")
    try:
        django.setup()
        if name not in get_commands():
            raise UnknownCommand
        command = load_command_class(get_commands()[name], name)
        if for_operators:
            # They check our source, which is for `make lint`, and import every page to do it.
            command.requires_system_checks = ()
            command.suppressed_base_arguments = DJANGO_FLAGS | COLOUR_FLAGS
        # With --traceback, Django raises a CommandError instead of printing it.
        command.run_from_argv(["consortium", name, "--traceback", *arguments])
    except (CommandError, ImproperlyConfigured) as error:
        raise Refusal(str(error)) from error
    except DatabaseError as error:
        if trouble := _database_trouble(name):
            raise Refusal(trouble) from error
        raise


def _database_trouble(command: str) -> str:
    """What the operator has to mend in the database, if anything."""
    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        answer = str(error).strip().partition("\n")[0]
        return f"The database cannot be reached ({answer}). Start it, or check DATABASE_URL."
    if command != "migrate" and executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return "The database is new, or from an earlier release. Run `consortium migrate` first."
    return ""
