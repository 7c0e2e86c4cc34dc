from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.members import delegates


class Command(BaseCommand):
    help = "Let a delegate read the tables at /admin/, unpublished results among them."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--revoke", action="store_true")

    def handle(self, *args: Any, email: str, revoke: bool, **options: Any) -> None:
        delegates.set_operator(delegates.find(email), not revoke)
        self.stdout.write(f"{email} can {'no longer' if revoke else 'now'} read /admin/.")
