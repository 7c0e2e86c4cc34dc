from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.results.management.choosing import worker_named
from consortium.results.management.listing import describe_output
from consortium.results.review import reruns


class Command(BaseCommand):
    help = "List the runs that a worker produced and the results that rest on them."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="the worker's")
        parser.add_argument(
            "--requeue", action="store_true", help="discard a revoked worker's runs, and redo them"
        )
        parser.add_argument(
            "--reason",
            default="Runs by a worker that has been revoked were done again.",
            help="shown on each correction",
        )

    def handle(self, *args: Any, name: str, requeue: bool, reason: str, **options: Any) -> None:
        worker = worker_named(name)
        for line in describe_output(f"by {worker}", reruns.runs_by(worker)):
            self.stdout.write(line)
        if requeue:
            self.stdout.write(f"Runs discarded and queued again: {reruns.requeue(worker, reason)}.")
