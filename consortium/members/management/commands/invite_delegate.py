from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from consortium.members import delegates, organisations
from consortium.spec.errors import Refusal


class Command(BaseCommand):
    help = "Invite a delegate for an organisation that has none left. The members are told."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("slug", metavar="ORGANISATION", help="its slug, as in its address")
        parser.add_argument("email")
        parser.add_argument("--reason", required=True, help="for the public audit log")
        parser.add_argument(
            "--departed",
            action="append",
            default=[],
            metavar="EMAIL",
            help="a delegate who has left without being removed, and is removed now; repeatable",
        )

    def handle(
        self, *args: Any, slug: str, email: str, reason: str, departed: list[str], **options: Any
    ) -> None:
        if (organisation := organisations.registered().filter(slug=slug).first()) is None:
            raise Refusal(f"No organisation has the slug {slug}.")
        path = delegates.invite_successor(organisation, email, reason, departed)
        self.stdout.write(f"{email} is mailed this link: {settings.SITE_URL}{path}")
