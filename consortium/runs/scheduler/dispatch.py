"""Offering runs to free devices.

Runs wait in the database, not in the broker, and each is offered to one device when that device is
free. So the order is decided as late as possible, and a broker that loses everything loses only
offers, which are made again.
"""

import logging
import threading
from contextvars import ContextVar

from django.db import transaction
from django.db.models import Exists, F, Q, QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.runs.models import Device, QueueState, Run
from consortium.runs.scheduler import broker, routing, timeouts

logger = logging.getLogger(__name__)

# A plan that others' acts keep outdating is left to the next tick.
MOST_PLANS = 3
_wanted, _dispatching = threading.Event(), threading.Lock()
_asked = ContextVar("asked", default=False)


def soon() -> None:
    """Dispatch once the present transaction has committed. Should that fail, the tick does it."""
    _asked.set(True)
    transaction.on_commit(_offer_for_all, robust=True)


def _offer_for_all() -> None:
    """Once for all that one act has asked; and in a burst of acts, one thread for all of them."""
    if not _asked.get():
        return
    _asked.set(False)
    _wanted.set()
    while _wanted.is_set() and _dispatching.acquire(blocking=False):
        try:
            _wanted.clear()
            offer_runs()
        finally:
            _dispatching.release()


def offer_runs() -> None:
    """The plan is made without the lock, and what still holds of it is carried out under it."""
    _withdraw_missed_offers()
    for _ in range(MOST_PLANS):
        if not (_ready().exists() and _free().exists() and (plan := _plan())):
            return
        if len(_make_offers(plan)) == len(plan):
            return


def _ready() -> QuerySet[Run]:
    paused = QueueState.objects.exclude(paused_at=None)
    unoffered = routing.queued_runs().filter(~Exists(paused), offered_to=None)
    return unoffered.exclude(not_before__gt=timezone.now())


def _free() -> QuerySet[Device]:
    idle = routing.available_devices().exclude(pk__in=routing.open_attempts().values("device"))
    return idle.filter(offer=None).exclude(rests_until__gt=timezone.now())


def _withdraw_missed_offers() -> None:
    missed = Device.objects.exclude(offer=None).filter(
        offered_at__lt=timezone.now() - timeouts.silence()
    )
    if missed.exists():
        with global_lock():
            missed.update(offer=None, missed_offers=F("missed_offers") + 1)


def _plan() -> list[tuple[int, Device]]:
    free = {device.pk: device for device in sorted(_free(), key=routing.preference)}
    busy = Run.objects.filter(Q(state=Run.State.RUNNING) | Q(offered_to__isnull=False))
    turns = routing.line_up(
        _ready(), list(routing.available_devices()), routing.lanes(busy).values()
    )
    plan = []
    while turn := turns.take(list(free)):
        plan.append((turn[0].run, free.pop(turn[1])))
    return plan


@global_lock()
def _make_offers(plan: list[tuple[int, Device]]) -> list[Device]:
    ready = set(_ready().filter(pk__in=[run for run, _ in plan]).values_list("pk", flat=True))
    free = set(_free().values_list("pk", flat=True))
    offered = []
    for run, device in plan:
        if run in ready and device.pk in free:
            device.offer_id, device.offered_at = run, timezone.now()
            logger.info("run offered", extra={"run": run, "device": str(device)})
            offered.append(device)
    if offered:
        Device.objects.bulk_update(offered, ["offer", "offered_at"])
        transaction.on_commit(lambda: broker.announce(offered))
    return offered
