from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from consortium.runs.models import QueueState, Run
from consortium.runs.scheduler import controls
from consortium.spec.release import PROCEDURE


class Command(BaseCommand):
    help = "Pause and resume the queue, and say how it stands."

    def add_arguments(self, parser: ArgumentParser) -> None:
        acts = parser.add_subparsers(dest="act", required=True)
        acts.add_parser("status", help="how the queue stands")
        pause = acts.add_parser("pause", help="start no more runs; those under way finish")
        pause.add_argument("notice", nargs="?", default="", help="shown on every page")
        acts.add_parser("resume", help="start runs again")

    def handle(self, *_: Any, act: str, **options: Any) -> None:
        if act == "pause":
            controls.pause(options["notice"])
        elif act == "resume":
            controls.resume()
        state, runs = QueueState.read(), Run.objects
        self.stdout.write(
            f"The queue is {'paused' if state.paused_at else 'open'}, for workers of procedure "
            f"{PROCEDURE}. Running: {runs.filter(state='running').count()}. "
            f"Waiting: {runs.filter(state='queued').count()}."
        )
