from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.results import reruns
from consortium.results.management.choosing import worker_named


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
        runs, results = reruns.runs_by(worker), reruns.results_from(worker)
        self.stdout.write(f"Runs by {worker}: {len(runs)}.")
        for run in runs:
            facts = f"{run.finished_at:%Y-%m-%d}  {run.purpose}  {run.model}  {run.task}"
            self.stdout.write(f"  {run}  {facts}" + ("  (discarded)" if run.discarded_at else ""))
        self.stdout.write(f"Results that rest on them: {len(results)}.")
        for result in results:
            self.stdout.write(f"  {result}  {result.suite.slug}  {result.model}  {result.standing}")
        if requeue:
            self.stdout.write(f"Runs discarded and queued again: {reruns.requeue(worker, reason)}.")
