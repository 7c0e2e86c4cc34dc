from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.results.management.choosing import result_named
from consortium.results.review import corrections


class Command(BaseCommand):
    help = "Supersede a result by a new one, drawn up again from the stored evidence."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("result", help="its id")
        parser.add_argument("--reason", required=True, help="shown on both results")
        parser.add_argument(
            "--reinstate", action="store_true", help="leave its non-compliance mark behind"
        )

    def handle(self, *args: Any, result: str, reason: str, reinstate: bool, **options: Any) -> None:
        old = result_named(result)
        new = corrections.correct(old, reason, reinstate=reinstate)
        self.stdout.write(f"{old} is replaced by {new}: {new.standing.label.lower()}.")
