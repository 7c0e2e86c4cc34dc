"""The periodic tick. Every step is harmless to repeat, and to run twice at once.

Leases, offers and votes come first and are quick. What may wait for another service, or compute
for long, goes aside: each kind of such work has a thread, and delays only its own kind.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from django.db import connection
from django.utils import timezone

from consortium.boards import rankings
from consortium.calibration import links
from consortium.governance import fingerprinting, schedule, uploads
from consortium.launches import confirming, launching, self_runs
from consortium.members import mail, retries
from consortium.operations import garbage_collection
from consortium.operations.models import TickStatus
from consortium.previews import progress as previews
from consortium.results.review import publication
from consortium.runs.execution import attempts, checkpoints
from consortium.runs.hub import availability, intake
from consortium.runs.scheduler import dispatch
from consortium.runs.submissions import completion, submitting

logger = logging.getLogger(__name__)
Step = Callable[[], object]

PROMPT: list[Step] = [
    attempts.expire_leases,
    submitting.submit_references,
    dispatch.offer_runs,
    completion.settle,
    # A vote that upholds an objection must count before the objection can lapse.
    schedule.advance,
    retries.forget_unwanted,
]
ASIDE: dict[str, list[Step]] = {
    "results": [publication.advance, rankings.advance],
    "launches": [self_runs.list_due, confirming.advance, launching.advance],
    "links": [links.advance],
    "previews": [previews.advance],
    "uploads": [fingerprinting.advance, uploads.advance],
    "storage": [checkpoints.remove_spent, garbage_collection.collect],
    "mail": [mail.deliver],
    "Hub": [submitting.retry_intake, availability.check_some, intake.recount_some],
}
STEPS = [*PROMPT, *(step for steps in ASIDE.values() for step in steps)]
STUCK_AFTER_SECONDS = 3600


def tick() -> list[str]:
    """Run every step in turn, whatever the others do, and name those that failed."""
    return _record(_run(STEPS))


class Ticker:
    """Ticks that do not wait for the work aside. Work that is still going on is left to."""

    def __init__(self) -> None:
        self._threads: dict[str, tuple[threading.Thread, float]] = {}
        self._failed: dict[str, list[str]] = {name: [] for name in ASIDE}

    def tick(self) -> list[str]:
        failed = _run(PROMPT)
        for name in ASIDE:
            thread, started = self._threads.get(name, (None, 0.0))
            if thread is None or not thread.is_alive():
                thread = threading.Thread(target=self._aside, args=(name,), daemon=True)
                self._threads[name] = thread, time.monotonic()
                thread.start()
            elif time.monotonic() - started > STUCK_AFTER_SECONDS:
                failed.append(f"the work on {name}, which does not end")
            failed += self._failed[name]
        return _record(failed)

    def finish(self, seconds: float) -> None:
        """Give the work aside this long to end. Whatever is cut short is done again later."""
        deadline = time.monotonic() + seconds
        for thread, _ in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))

    def _aside(self, name: str) -> None:
        try:
            self._failed[name] = _run(ASIDE[name])
        finally:
            connection.close()


def _run(steps: Sequence[Step]) -> list[str]:
    failed = []
    for step in steps:
        name = f"{step.__module__}.{step.__name__}"
        try:
            step()
        except Exception:
            logger.exception("a step of the tick failed", extra={"step": name})
            failed.append(name)
    return failed


def _record(failed: list[str]) -> list[str]:
    TickStatus.objects.update_or_create(pk=1, defaults={"at": timezone.now(), "failed": failed})
    return failed
