import os
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium import lanes


class Command(BaseCommand):
    help = "Serve the site and the API with gunicorn."
    requires_system_checks = ()  # They would import every page, only for gunicorn to do it again.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--bind", default="127.0.0.1:8000", metavar="HOST:PORT")
        parser.add_argument("--workers", type=int, default=2, help="processes (default: 2)")
        parser.add_argument(
            "--threads",
            type=int,
            default=4,
            help="in each process, for reads and again for writes (default: 4)",
        )

    def handle(self, *args: Any, bind: str, workers: int, threads: int, **options: Any) -> None:
        flags = [f"--bind={bind}", f"--workers={workers}", f"--threads={lanes.SOCKET_THREADS}"]
        flags += [
            "--worker-class=consortium.lanes.Worker",
            f"--worker-connections={2 * lanes.SOCKET_THREADS}",
        ]
        flags += ["--timeout=120", "--log-level=warning", "--no-control-socket", "--preload"]
        application = f"consortium.wsgi:in_lanes({max(threads, 1)})"
        os.execv(sys.executable, [sys.executable, "-m", "gunicorn", *flags, application])
