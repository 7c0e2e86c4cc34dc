from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.operations import backup


class Command(BaseCommand):
    help = "Fill an empty consortium, on SQLite or PostgreSQL, from a backup made on either."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("archive", type=Path)

    def handle(self, *args: Any, archive: Path, **options: Any) -> None:
        self.stdout.write(f"Restored {backup.restore(archive)}.")
