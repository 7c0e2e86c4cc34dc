from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.operations import storage_check
from consortium.spec.errors import Conflict
from consortium.suites import pending_blobs


class Command(BaseCommand):
    help = "Check that every file which the database holds is stored, and has its digest."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--remove-unheld",
            action="store_true",
            help="have the tick remove, in an hour, the files that nothing holds",
        )

    def handle(self, *args: Any, remove_unheld: bool, **options: Any) -> None:
        found, say = storage_check.check(), self.stdout.write
        for fault in found.faults:
            say(fault)
        say(f"Whole: {found.whole:,}. Held by nothing: {len(found.unreferenced):,}.")
        if found.dropped_bundles:
            say(f"Damaged bundles, which are made again when asked for: {found.dropped_bundles:,}.")
        if found.faults:
            raise Conflict(
                f"Files missing or altered: {len(found.faults):,}. "
                "Bring them back with `consortium restore --files-only BACKUP`."
            )
        if remove_unheld and found.unreferenced:
            pending_blobs.note(found.unreferenced)
            say("The tick removes those that are still held by nothing in an hour.")
