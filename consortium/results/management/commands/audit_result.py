from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.results import audits
from consortium.results.management.choosing import result_named
from consortium.results.models import Audit
from consortium.runs.models import Run
from consortium.spec.errors import Refusal


class Command(BaseCommand):
    help = "Queue an audit of each of a result's runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("result", help="its id")
        parser.add_argument("--task", help="only this task")
        parser.add_argument("--retrain", action="store_true", help="train again, not only test")

    def handle(self, *args: Any, result: str, task: str, retrain: bool, **options: Any) -> None:
        runs = result_named(result).runs()
        if task and not (runs := runs.filter(task__name=task)):
            raise Refusal(f"Result {result} has no task {task!r}.")
        for run in runs:
            audits.order(run, Run.Mode.TRAIN if retrain else Run.Mode.RETEST, Audit.Reason.ORDERED)
        self.stdout.write(f"Audits queued: {len(runs)}.")
