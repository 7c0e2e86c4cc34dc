"""Offering runs to free devices.

Runs wait in the database, not in the broker, and each is offered to one device when that device is
free. So the order is decided as late as possible, and a broker that loses everything loses only
offers, which are made again.
"""

import logging

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from consortium.members import audit
from consortium.runs import broker, pace, routing
from consortium.runs.models import Device, Run

logger = logging.getLogger(__name__)


def soon() -> None:
    """Dispatch once the present transaction has committed. Should that fail, the tick does it."""
    transaction.on_commit(offer_runs, robust=True)


def offer_runs() -> None:
    _withdraw_missed_offers()
    if _ready().exists() and _free().exists():
        with audit.one_act_at_a_time():
            if offered := _make_offers():
                transaction.on_commit(lambda: broker.announce(offered))


def _ready() -> QuerySet[Run]:
    return routing.queued_runs().filter(offered_to=None).exclude(not_before__gt=timezone.now())


def _free() -> QuerySet[Device]:
    idle = routing.available_devices().exclude(pk__in=routing.open_attempts().values("device"))
    return idle.filter(offer=None).exclude(rests_until__gt=timezone.now())


def _withdraw_missed_offers() -> None:
    missed = Device.objects.exclude(offer=None).filter(
        offered_at__lt=timezone.now() - pace.silence()
    )
    if missed.exists():
        with audit.one_act_at_a_time():
            missed.update(offer=None, missed_offers=F("missed_offers") + 1)


def _make_offers() -> list[Device]:
    free = {device.pk: device for device in sorted(_free(), key=routing.preference)}
    held = Run.objects.filter(Q(state=Run.State.RUNNING) | Q(offered_to__isnull=False))
    turns = routing.line_up(
        _ready(), list(routing.available_devices()), routing.lanes(held).values()
    )
    offered = []
    while turn := turns.take(list(free)):
        waiting, device = turn[0], free.pop(turn[1])
        device.offer_id, device.offered_at = waiting.run, timezone.now()
        device.save(update_fields=["offer", "offered_at"])
        logger.info("run offered", extra={"run": waiting.run, "device": str(device)})
        offered.append(device)
    return offered
