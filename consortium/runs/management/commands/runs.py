from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from consortium.members import audit_log
from consortium.runs import redaction
from consortium.runs.models import Attempt, Run
from consortium.runs.submissions import completion
from consortium.spec.errors import Refusal
from consortium.spec.terminal import printable
from consortium.suites import sealing


class Command(BaseCommand):
    help = "List failed runs, read a run's logs, and queue failed runs again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        acts = parser.add_subparsers(dest="act", required=True)
        acts.add_parser("failed", help="each failed run, with its cause")
        log = acts.add_parser("log", help="every attempt at a run")
        log.add_argument("ids", type=int, nargs=1)
        log.add_argument("--sealed", action="store_true", help="a sealed one too, on the record")
        retry = acts.add_parser("retry", help="these runs, or all that failed by a fault of ours")
        retry.add_argument("ids", type=int, nargs="*")

    def handle(
        self, *_: Any, act: str, ids: list[int] | None = None, sealed: bool = False, **__: Any
    ) -> None:
        named = Run.objects.filter(pk__in=[pk for pk in ids or () if 0 < pk < 2**63])
        if unknown := set(ids or ()) - set(named.values_list("pk", flat=True)):
            raise Refusal(f"There is no run {min(unknown)}.")
        if act == "failed":
            for run in Run.objects.filter(state=Run.State.FAILED).order_by("pk"):
                what = f"{run.purpose}  {run.model}  {run.task}"
                self._print(f"{run.pk}  {what}  {run.fault} fault: {run.cause}")
        elif act == "log":
            attempts = list(Attempt.objects.filter(run__in=named).order_by("number"))
            if sealed and (task := named.get().task).is_sealed:
                audit_log.record(None, "task.read", task.digest, what="a log, by the operator")
            logs = redaction.logs(sealing.SERVER if sealed else None, attempts)
            for attempt in attempts:
                outcome = attempt.get_outcome_display() or "Running"
                self._print(f"== {attempt}, {attempt.device}: {outcome}. {attempt.cause}")
                self._print(*logs[attempt.pk].expandtabs().split("\n"))
        else:
            ours = Run.objects.exclude(completion.BLAMED)
            self._print(f"Runs queued again: {completion.retry_runs(named if ids else ours)}.")

    def _print(self, *lines: str) -> None:
        """Workers wrote this text, and must not be able to steer a terminal with it."""
        self.stdout.write("\n".join(map(printable, lines)))
