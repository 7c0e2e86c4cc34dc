import logging
import signal
import threading
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser
from django.db import Error, close_old_connections

from consortium.operations import health
from consortium.spec.errors import Refusal

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    help = "Expire leases, offer runs, close votes, publish results and send mail, over and over."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--once", action="store_true", help="tick once; fail if a step does")
        parser.add_argument("--check", action="store_true", help="fail unless a tick is healthy")

    def handle(self, *args: Any, once: bool, check: bool, **options: Any) -> None:
        if check:
            if not health.ticking():
                raise Refusal("The tick has not run lately, or one of its steps failed.")
            return
        # The steps bring scipy and the Hub's client, which a check every minute can do without.
        from consortium.operations.tick import Ticker, tick

        if once:
            if failed := tick():
                raise Refusal(f"These steps failed: {', '.join(failed)}.")
            return
        stop, ticker = threading.Event(), Ticker()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        while not stop.is_set():
            close_old_connections()
            try:
                ticker.tick()
            except Error:
                logger.exception("the database cannot be reached")
            stop.wait(settings.TICK_SECONDS)
        ticker.finish(seconds=5)
