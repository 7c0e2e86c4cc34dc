import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

NICENESS = 10


class Command(BaseCommand):
    help = "Serve the site and the API with gunicorn."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--bind", default="127.0.0.1:8000", metavar="HOST:PORT", help="or unix:PATH, for nginx"
        )
        parser.add_argument("--workers", type=int, default=2, help="processes (default: 2)")
        parser.add_argument("--threads", type=int, default=8, help="in each process (default: 8)")
        parser.add_argument(
            "--nice", action="store_true", help="leave the processor to the other pools first"
        )

    def handle(self, *args: Any, bind: str, workers: int, threads: int, **options: Any) -> None:
        if settings.PRODUCTION and not bind.startswith("unix:"):
            self.stderr.write(
                "Served alone, a few slow clients can keep readers and workers waiting. "
                "Put nginx in front: see Serving in docs/operators.md."
            )
        if options["nice"]:
            _give_way()
        flags = [f"--bind={bind}", f"--workers={workers}", f"--threads={max(threads, 1)}"]
        config = "--config=python:consortium.gunicorn_config"
        os.execv(sys.executable, [sys.executable, "-m", "gunicorn", config, *flags])


def _give_way() -> None:
    os.nice(NICENESS)
    # Linux may share the processor among sessions first, and each of those has its own niceness.
    if os.getsid(0) == os.getpid():
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(NICENESS))
