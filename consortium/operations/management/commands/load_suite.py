from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.operations.loading import load_suite
from consortium.spec.task import SPLITS

CAPS = tuple(f"max_{split}" for split in SPLITS)


def add_item_arguments(parser: CommandParser) -> None:
    """Where a suite's items come from, and how many are taken."""
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="a folder for each task, instead of the Hub"
    )
    for split in SPLITS:
        parser.add_argument(
            f"--max-{split}", type=int, metavar="N", help=f"make a sample with N {split} items"
        )


class Command(BaseCommand):
    help = "Freeze and release a first suite version, and queue its reference model."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("suite", metavar="NAME_OR_FILE", help="1.0, demo, or a YAML file")
        parser.add_argument("--reference", metavar="MODEL", help="another reference model")
        add_item_arguments(parser)

    def handle(self, *args: Any, suite: str, **options: Any) -> None:
        names = ("data", "reference", *CAPS)
        load_suite(suite, say=self.stdout.write, **{name: options[name] for name in names})
