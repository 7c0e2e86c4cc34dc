"""Offering runs to free devices.

Runs wait in the database, not in the broker, and each is offered to one device when that device is
free. So the order is decided as late as possible, and a broker that loses everything loses only
offers, which are made again.
"""

import logging

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from consortium.members import audit
from consortium.runs import broker, pace, routing
from consortium.runs.models import Device, Run

logger = logging.getLogger(__name__)


def soon() -> None:
    """Dispatch once the present transaction has committed. Should that fail, the tick does it."""
    transaction.on_commit(offer_runs, robust=True)


def offer_runs() -> None:
    queued = Run.objects.filter(state=Run.State.QUEUED)
    if not (queued.exists() and _free(list(routing.present_devices().filter(paused="")))):
        return
    with audit.one_act_at_a_time():
        _withdraw_missed_offers()
        if offered := _make_offers():
            transaction.on_commit(lambda: broker.announce(offered))


def _free(devices: list[Device]) -> list[Device]:
    now, busy = timezone.now(), set(routing.open_attempts().values_list("device", flat=True))
    idle = (each for each in devices if each.pk not in busy)
    return [each for each in idle if not (each.rests_until and each.rests_until > now)]


def _withdraw_missed_offers() -> None:
    offers = Device.objects.exclude(offer=None)
    missed = offers.filter(offered_at__lt=timezone.now() - pace.silence())
    missed.update(offer=None, missed_offers=F("missed_offers") + 1)
    offers.filter(~Q(paused="") | Q(process="")).update(offer=None)


def _make_offers() -> list[Device]:
    now = timezone.now()
    devices = sorted(routing.present_devices().filter(paused=""), key=routing.preference)
    free = {device.pk: device for device in _free(devices) if device.offer_id is None}
    if not free:
        return []
    held = Run.objects.filter(Q(state=Run.State.RUNNING) | Q(offered_to__isnull=False))
    ready = routing.queued_runs().filter(offered_to=None).exclude(not_before__gt=now)
    turns = routing.line_up(ready, devices, routing.lanes(held).values())
    offered = []
    while turn := turns.take(list(free)):
        waiting, device = turn[0], free.pop(turn[1])
        device.offer_id, device.offered_at = waiting.run, now
        device.save(update_fields=["offer", "offered_at"])
        logger.info("run offered", extra={"run": waiting.run, "device": str(device)})
        offered.append(device)
    return offered
