from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from consortium.operations.founding import Charter, found
from consortium.operations.management.commands.load_suite import CAPS, add_item_arguments
from consortium.taskdata.documents import read_document
from consortium.taskdata.readers.sheets import read_file


class Command(BaseCommand):
    help = "Found a consortium: its members, bylaws, pilot panel and first suite version."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("charter", help="a YAML file, or - for standard input")
        add_item_arguments(parser)

    def handle(self, *args: Any, charter: str, data: Path | None, **options: Any) -> None:
        path = Path("/dev/stdin" if charter == "-" else charter)
        parsed = read_document(read_file(path), charter, Charter)
        caps = {name: options[name] for name in CAPS}
        invitations = found(parsed, path.parent, data, self.stdout.write, **caps)
        self.stdout.write("Founded. Each delegate is mailed a link to choose a password:")
        for email, link in invitations.items():
            self.stdout.write(f"  {email}  {settings.SITE_URL}{link}")
