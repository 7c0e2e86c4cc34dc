from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from consortium.members import delegates
from consortium.members.models import Delegate


class Command(BaseCommand):
    help = "Let a delegate read the tables at /admin/, unpublished results among them."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--revoke", action="store_true")

    def handle(self, *args: Any, email: str, revoke: bool, **options: Any) -> None:
        delegate = Delegate.objects.filter(email__iexact=email, is_active=True).first()
        if delegate is None:
            raise CommandError(f"No delegate has the address {email}.")
        delegates.set_operator(delegate, not revoke)
        self.stdout.write(f"{email} can {'no longer' if revoke else 'now'} read /admin/.")
