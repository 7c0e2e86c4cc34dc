"""Closing attempts, and taking runs back from workers. The callers hold the lock."""

import logging

from django.db.models import Q, QuerySet
from django.utils import timezone

from consortium.runs.models import Attempt, Device, Run
from consortium.runs.scheduler import dispatch, routing
from consortium.spec.queue import LOG_CHARACTERS
from consortium.suites import sealing

logger = logging.getLogger(__name__)


def close(
    attempt: Attempt, outcome: Attempt.Outcome, cause: str, log: str = "", *, heard: bool = False
) -> None:
    """It is `heard` if its worker has ended it."""
    now = timezone.now()
    changes: dict[str, object] = {"heard_at": now} if heard else {}
    if log:
        changes["log"] = storable(log)[-LOG_CHARACTERS:]
    this = Attempt.objects.filter(pk=attempt.pk)
    this.update(ended_at=now, outcome=outcome, cause=cause, **changes)
    logger.info("attempt ended", extra={"run": attempt.run_id, "outcome": outcome, "cause": cause})


def storable(text: str) -> str:
    """PostgreSQL cannot store a NUL."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def take_back(devices: QuerySet[Device], runs: QuerySet[Run], cause: str) -> None:
    """Whichever of these runs are on offer or leased to these devices queue again, at no cost."""
    devices.filter(offer__in=runs).update(offer=None)
    for attempt in routing.open_attempts().filter(device__in=devices, run__in=runs):
        close(attempt, Attempt.Outcome.RELEASED, cause)
        Run.objects.filter(pk=attempt.run_id).update(state=Run.State.QUEUED, held_for="")
    dispatch.soon()


def secret_runs() -> QuerySet[Run]:
    """All that only a trusted worker may have."""
    return Run.objects.filter(routing.SECRET_MODEL | Q(task__in=sealing.sealed_tasks()))


def recall_secrets(cause: str) -> None:
    take_back(Device.objects.filter(worker__trusted=False), secret_runs(), cause)
