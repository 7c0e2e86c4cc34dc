from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.operations import backup


class Command(BaseCommand):
    help = "Fill an empty consortium, on SQLite or PostgreSQL, from a backup made on either."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("archive", type=Path)
        parser.add_argument(
            "--files-only",
            action="store_true",
            help="in a running consortium, bring back stored files that are missing or altered",
        )

    def handle(self, *args: Any, archive: Path, files_only: bool, **options: Any) -> None:
        restore = backup.restore_files if files_only else backup.restore
        self.stdout.write(f"Restored {restore(archive)}.")
