from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.results.review import corrections


class Command(BaseCommand):
    help = (
        "Grade all stored outputs with this release's grader, and correct the results it changes."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--reason", required=True, help="shown on each correction")

    def handle(self, *args: Any, reason: str, **options: Any) -> None:
        count = 0
        for old, new in corrections.regrade(reason):
            self.stdout.write(f"{old} ({old.ratio:.4f}) is replaced by {new} ({new.ratio:.4f}).")
            count += 1
        self.stdout.write(f"Results corrected: {count}.")
