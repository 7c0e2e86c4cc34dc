from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.results.management.listing import describe_output
from consortium.results.review import reruns


class Command(BaseCommand):
    help = "List the runs that ended under a release or a procedure, and the results on them."

    def add_arguments(self, parser: CommandParser) -> None:
        which = parser.add_mutually_exclusive_group(required=True)
        which.add_argument("release", nargs="?", help="of the workers, such as 0.1.0")
        which.add_argument("--procedure", type=int, metavar="N", help="instead of a release")
        parser.add_argument("--model", default="", metavar="HUB_ID", help="only this model's runs")
        parser.add_argument(
            "--requeue", action="store_true", help="discard the runs, and redo them and the failed"
        )
        parser.add_argument(
            "--reason",
            default="Runs by a faulty release were done again.",
            help="shown on each correction",
        )

    def handle(self, *args: Any, model: str, requeue: bool, reason: str, **options: Any) -> None:
        key = "procedure" if options["release"] is None else "release"
        software = {key: options[key]}
        runs = reruns.runs_under(software, model)
        for line in describe_output(f"under {key} {options[key]}", runs):
            self.stdout.write(line)
        if requeue:
            count = reruns.requeue_under(software, reason, model)
            self.stdout.write(f"Runs queued again: {count}.")
