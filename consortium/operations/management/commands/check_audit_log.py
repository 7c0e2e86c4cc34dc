from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from consortium.members import audit_log
from consortium.members.models import AuditEntry


class Command(BaseCommand):
    help = "Check the audit log's hash chain, and print its last digest."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--includes",
            metavar="DIGEST",
            help="a digest noted earlier; only this shows a log that was cut short or rewritten",
        )

    def handle(self, *args: Any, includes: str | None, **options: Any) -> None:
        count, last = audit_log.check_chain()
        if includes and not AuditEntry.objects.filter(digest=includes).exists():
            raise CommandError(f"No entry has digest {includes}: the log was cut or rewritten.")
        self.stdout.write(f"{count} entries, unbroken. The last has digest {last}.")
