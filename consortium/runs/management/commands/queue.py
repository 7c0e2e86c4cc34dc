from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from consortium.runs import controls
from consortium.runs.models import QueueState, Run


class Command(BaseCommand):
    help = "Pause and resume the queue, and set the oldest procedure that workers may follow."

    def add_arguments(self, parser: ArgumentParser) -> None:
        acts = parser.add_subparsers(dest="act", required=True)
        acts.add_parser("status", help="how the queue stands")
        pause = acts.add_parser("pause", help="start no more runs; those under way finish")
        pause.add_argument("notice", nargs="?", default="", help="shown on every page")
        acts.add_parser("resume", help="start runs again")
        require = acts.add_parser("require", help="this procedure or a later one; 1 admits all")
        require.add_argument("procedure", type=int)

    def handle(self, *_: Any, act: str, **options: Any) -> None:
        if act == "pause":
            controls.pause(options["notice"])
        elif act == "resume":
            controls.resume()
        elif act == "require":
            controls.require_procedure(options["procedure"])
        state, runs = QueueState.read(), Run.objects
        self.stdout.write(
            f"The queue is {'paused' if state.paused_at else 'open'}, for workers of procedure "
            f"{state.least_procedure} or later. Running: {runs.filter(state='running').count()}. "
            f"Waiting: {runs.filter(state='queued').count()}."
        )
