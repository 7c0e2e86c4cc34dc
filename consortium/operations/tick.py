"""The periodic tick. Every step is harmless to repeat, and to run twice at once."""

import logging
from collections.abc import Callable

from django.utils import timezone

from consortium.boards import standings
from consortium.calibration import links
from consortium.governance import schedule
from consortium.members import mail
from consortium.operations.models import Pulse
from consortium.previews import progress as previews
from consortium.results import publication
from consortium.runs import attempts, availability, completion, dispatch, submissions

logger = logging.getLogger(__name__)

STEPS: list[Callable[[], object]] = [
    submissions.submit_references,
    attempts.expire_leases,
    dispatch.offer_runs,
    completion.settle,
    # A vote that upholds an objection must count before the objection can lapse.
    schedule.advance,
    publication.advance,
    standings.advance,
    links.advance,
    previews.advance,
    mail.deliver,
    # These wait for the Hub, so they come last.
    submissions.retry_intake,
    availability.check_some,
]


def tick() -> list[str]:
    """Run every step, whatever the others do, and name those that failed."""
    failed = []
    for step in STEPS:
        name = f"{step.__module__}.{step.__name__}"
        try:
            step()
        except Exception:
            logger.exception("a step of the tick failed", extra={"step": name})
            failed.append(name)
    Pulse.objects.update_or_create(pk=1, defaults={"at": timezone.now(), "failed": failed})
    return failed
