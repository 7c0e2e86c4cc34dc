from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from consortium.boards import importing


class Command(BaseCommand):
    help = "Remove an imported board. A suite version's board is never removed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="the name that it was imported under")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        importing.remove_board(name)
        self.stdout.write(f"Removed {name}.")
