from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.operations import backup


class Command(BaseCommand):
    help = "Write the database, the stored files and the signing keys to one archive."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("archive", type=Path, help="a file that does not exist yet")
        parser.add_argument(
            "--incomplete",
            action="store_true",
            help="if a file or the key is missing or altered, write the rest before failing",
        )

    def handle(self, *args: Any, archive: Path, incomplete: bool, **options: Any) -> None:
        contents = backup.write(archive, incomplete=incomplete)
        self.stdout.write(f"Wrote {contents} to {archive}. It holds secrets: keep it private.")
