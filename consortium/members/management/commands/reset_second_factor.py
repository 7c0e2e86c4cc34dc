from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.members import delegates, second_factor


class Command(BaseCommand):
    help = "Turn off the second factor of a delegate who has lost the app and the recovery codes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--reason", required=True, help="for the public audit log")

    def handle(self, *args: Any, email: str, reason: str, **options: Any) -> None:
        second_factor.reset(delegates.find(email), reason)
        self.stdout.write(f"{email} can log in with the password alone, and set up a new one.")
