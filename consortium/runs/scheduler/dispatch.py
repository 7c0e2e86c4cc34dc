"""Offering runs to free devices.

Runs wait in the database, not in the broker, and each is offered to one device when that device is
free. So the order is decided as late as possible, and a broker that loses everything loses only
offers, which are made again.
"""

import logging
import threading
import time
from contextvars import ContextVar
from functools import cached_property

from django.db import transaction
from django.db.models import Exists, F, Q, QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.runs.models import Device, QueueState, Run
from consortium.runs.scheduler import broker, routing, timeouts
from consortium.runs.scheduler.line_up import line_up
from consortium.runs.scheduler.speeds import UNMEASURED_SECONDS, Speeds
from consortium.runs.scheduler.timetable import Slot, Timetable

logger = logging.getLogger(__name__)

# A plan that others' acts keep outdating is left to the next tick.
MOST_PLANS = 3
_dispatching = threading.RLock()
_begun_at = 0.0
_asked = ContextVar("asked", default=False)


def soon() -> None:
    """Dispatch once the present transaction has committed. Should that fail, the tick does it."""
    _asked.set(True)
    transaction.on_commit(_offer_for_all, robust=True)


def _offer_for_all() -> None:
    """Once for all that one act has asked; and in a burst, once for all the acts that waited."""
    global _begun_at
    if not _asked.get():
        return
    _asked.set(False)
    asked_at = time.monotonic()
    with _dispatching:
        if _begun_at <= asked_at:
            _begun_at = time.monotonic()
            offer_runs()


def offer_runs() -> None:
    """The plan is made without the lock, and what still holds of it is carried out under it."""
    _withdraw_missed_offers()
    for _ in range(MOST_PLANS):
        if not (_ready().exists() and (free := _free(_usable()))):
            return
        plan = _plan({device.machine for device in free})
        _keep_bookings({slot.device.pk: slot.run for slot in plan if slot.booked})
        starts = [slot for slot in plan if not slot.booked]
        if not starts or len(_make_offers(starts)) == len(starts):
            return


def _ready() -> QuerySet[Run]:
    paused = QueueState.objects.exclude(paused_at=None)
    unoffered = routing.queued_runs().filter(~Exists(paused), offered_to=None)
    return unoffered.exclude(not_before__gt=timezone.now())


def _usable() -> QuerySet[Device]:
    return routing.available_devices().exclude(rests_until__gt=timezone.now())


def _free(devices: QuerySet[Device]) -> list[Device]:
    """Those of which no part is at work or has an offer, under this name or another."""
    at_work = Q(pk__in=routing.open_attempts().values("device")) | Q(offer__isnull=False)
    idle = list(devices.exclude(at_work))
    busy = Device.objects.filter(at_work, machine__in={device.machine for device in idle})
    taken = {part for device in busy for part in device.parts}
    return [device for device in idle if taken.isdisjoint(device.parts)]


def _withdraw_missed_offers() -> None:
    missed = Device.objects.exclude(offer=None).filter(
        offered_at__lt=timezone.now() - timeouts.silence()
    )
    if missed.exists():
        with global_lock():
            missed.update(offer=None, missed_offers=F("missed_offers") + 1)


def _plan(machines: set[str]) -> list[Slot]:
    """For those that have a free device or a booking. In a large fleet, these are few."""
    now, available = timezone.now(), routing.available_devices()
    booked = Device.objects.exclude(booked_by=None).values("machine")
    devices = list(available.filter(Q(machine__in=machines) | Q(machine__in=booked)))
    # Offers are read first: one that is claimed meanwhile is then seen as an attempt.
    under_way = {each.offer_id: (each, now) for each in devices if each.offer_id}
    machines = {each.machine for each in devices}
    attempts = routing.open_attempts().filter(device__machine__in=machines)
    for attempt in attempts.select_related("device"):
        under_way[attempt.run_id] = attempt.device, attempt.started_at
    lanes = routing.lanes(Run.objects.filter(pk__in=under_way))
    running = [Slot(run, lanes[run], device) for run, (device, _) in under_way.items()]
    elapsed = {run: (now - since).total_seconds() for run, (_, since) in under_way.items()}
    usable = [each for each in devices if not each.rests_until or each.rests_until <= now]
    lengths = _Lengths(elapsed)
    usable.sort(key=routing.preference)
    timetable = Timetable(usable, running, lengths.seconds_left, lengths.has_time)
    return list(timetable.fill(line_up(_ready(), devices, available)))


class _Lengths:
    """Most plans book nothing and meet no time limit, and so read nothing for this."""

    def __init__(self, elapsed: dict[int, float]) -> None:
        self.elapsed = elapsed

    @cached_property
    def speeds(self) -> Speeds:
        return Speeds()

    @cached_property
    def runs(self) -> dict[int, Run]:
        """One that is not here has ended meanwhile."""
        unfinished = Run.objects.filter(state__in=Run.UNFINISHED)
        return unfinished.prefetch_related("model", "protocol", "task").in_bulk()

    def seconds_left(self, run: int, device: Device) -> float:
        """By the clock, not by progress: a run that falls behind must not make room for more."""
        if run not in self.runs:
            return 0
        whole = self.speeds.seconds(self.runs[run], device) or UNMEASURED_SECONDS
        return max(0, whole - self.elapsed.get(run, 0))

    def has_time(self, run: int, device: Device) -> bool:
        if device.leaves_at is None:
            return True
        return run in self.runs and self.speeds.has_time(self.runs[run], device)


def _keep_bookings(bookings: dict[int, int]) -> None:
    """So that the next plan honours them, whoever's turn it is by then."""
    earlier = Device.objects.exclude(booked_by=None)
    if dict(earlier.values_list("pk", "booked_by")) != bookings:
        with global_lock():
            earlier.update(booked_by=None)
            for device, run in bookings.items():
                Device.objects.filter(pk=device).update(booked_by=run)


@global_lock()
def _make_offers(plan: list[Slot]) -> list[Device]:
    ready = set(_ready().filter(pk__in=[slot.run for slot in plan]).values_list("pk", flat=True))
    free = set(_free(_usable().filter(pk__in=[slot.device.pk for slot in plan])))
    offered = []
    for slot in plan:
        run, device = slot.run, slot.device
        if run in ready and device in free:
            device.offer_id, device.offered_at = run, timezone.now()
            logger.info("run offered", extra={"run": run, "device": str(device)})
            offered.append(device)
    if offered:
        Device.objects.bulk_update(offered, ["offer", "offered_at"])
        transaction.on_commit(lambda: broker.announce(offered))
    return offered
