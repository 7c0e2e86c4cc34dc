"""Playing the queue forward, by dispatch's own rules, to say when each run will finish."""

import functools
import heapq
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from django.core.cache import cache
from django.utils import timezone

from consortium.runs.models import Attempt, Device, QueueState, Run
from consortium.runs.scheduler import routing
from consortium.runs.scheduler.line_up import line_up
from consortium.runs.scheduler.speeds import UNMEASURED_SECONDS, Speeds, at_own_pace
from consortium.runs.scheduler.timetable import Slot, Timetable
from consortium.spec.queue import DISK_FULL, DISK_UNWRITABLE
from consortium.spec.release import PROCEDURE

LONG_QUEUE = 200
FARTHEST = timedelta(days=3650)


class Wait(StrEnum):
    """Why a run is not running, the gravest reason first."""

    PAUSED = "The queue is paused."
    NO_WORKER = "No worker has joined."
    NO_TRUST = "This task is sealed, and no trusted worker fits this model."
    HELD = (
        "A held or private model goes only to a worker that the operator trusts, and no such "
        "worker fits it."
    )
    NO_READER = (
        "The model is private, and no trusted worker has shown that it can read it. Ask the "
        "operator which Hub accounts to admit."
    )
    NO_FIT = "No worker fits this model."
    NO_OTHER = "It needs a worker that has had no part in the run, and no such worker fits."
    OUTDATED = "The workers that fit follow another procedure than is required."
    UNFIT = "The workers that fit have not passed their self-check."
    DISK = "The workers that fit have a full or failing disk. This costs the submitter nothing."
    AWAY = "The workers that fit are offline or paused."
    LEAVING = "The workers that fit will have left before they could get anywhere with it."
    SERVER = "Our storage is failing. The work is kept, at no cost to the submitter."
    HUB = "The Hub is not answering. We keep trying, at no cost to the submitter."
    UNHEARD = "The free workers are not receiving messages about their runs."
    TURN = "Waiting for its turn."


@dataclass(frozen=True)
class Forecast:
    """`place` counts the waiting runs in the order in which they should start, from 1."""

    wait: Wait | None = None
    place: int | None = None
    finish: datetime | None = None


@dataclass(frozen=True, order=True)
class _End:
    """When a device comes free, and whether that rests on measurements."""

    seconds: float
    device: int
    measured: bool
    slot: Slot = field(compare=False)


def of_every_run() -> dict[int, Forecast]:
    """By unfinished run. A long queue's is kept a while, to use 5% of a process at most."""
    if (kept := cache.get("forecasts")) is not None:
        return kept
    started = time.thread_time()
    found = _play_forward()
    if len(found) > LONG_QUEUE:
        cache.set("forecasts", found, 20 * (time.thread_time() - started))
    return found


def _play_forward() -> dict[int, Forecast]:
    now, speeds = timezone.now(), Speeds()
    devices = sorted(routing.available_devices(), key=routing.preference)
    queued = routing.queued_runs()
    runs = {run.pk: run for run in queued}
    found = {pk: Forecast(wait) for pk, wait in _waits(runs.values(), devices, speeds, now)}

    def finish(seconds: float, measured: bool) -> datetime | None:
        plausible = measured and seconds < FARTHEST.total_seconds()
        return now + timedelta(seconds=seconds) if plausible else None

    attempts = routing.open_attempts().select_related("device", "run")
    attempts = attempts.prefetch_related("run__task", "run__model", "run__protocol")
    left = {attempt.run_id: _seconds_left(attempt, speeds) for attempt in attempts}
    lane_of = routing.lanes(Run.objects.filter(pk__in=left))
    running = [Slot(each.run_id, lane_of[each.run_id], each.device) for each in attempts]

    @functools.cache
    def expected(run: int, device: Device) -> float | None:
        # A run may have been queued between two of the queries.
        return speeds.seconds(runs[run], device) if run in runs else left.get(run)

    def seconds(run: int, device: Device) -> float:
        return UNMEASURED_SECONDS if (known := expected(run, device)) is None else known

    timetable = Timetable(devices, running, seconds)
    turns = line_up(queued, devices, devices)
    ends: list[_End] = []
    for slot in running:
        end = _End(timetable.end_of(slot), slot.device.pk, left[slot.run] is not None, slot)
        heapq.heappush(ends, end)
        found[slot.run] = Forecast(finish=finish(end.seconds, end.measured))
    measured, place = True, 0
    while True:
        for slot in timetable.fill(turns):
            awaited = (
                [end for end in ends if end.slot.device.parts & slot.device.parts]
                if slot.booked
                else []
            )
            sure = measured and all(end.measured for end in awaited)
            sure = sure and expected(slot.run, slot.device) is not None
            end = _End(timetable.end_of(slot), slot.device.pk, sure, slot)
            heapq.heappush(ends, end)
            if slot.run in runs:
                place, wait = place + 1, found[slot.run].wait
                found[slot.run] = Forecast(
                    wait, place, finish(end.seconds, sure and wait is Wait.TURN)
                )
        if not ends:
            return found
        end = heapq.heappop(ends)
        measured = end.measured
        timetable.end(end.slot)
        turns.give_back(end.slot.lane, end.slot.device.size, end.seconds - end.slot.start)


def _waits(
    runs: Iterable[Run], available: Sequence[Device], speeds: Speeds, now: datetime
) -> Iterator[tuple[int, Wait]]:
    queue = QueueState.read()
    known, present = list(routing.known_devices()), list(routing.present_devices())

    @functools.cache
    def ready_for(needs: routing.Requirements) -> list[Device]:
        """The one that stays longest comes first."""
        ready = needs.ready(available)
        return sorted(ready, key=lambda each: each.leaves_at or now + FARTHEST, reverse=True)

    def why_waiting(needs: routing.Requirements) -> Wait:
        if queue.paused_at:
            return Wait.PAUSED
        if not needs.fitting(known):
            return _why_none_fits(needs, known)
        if ready := ready_for(needs):
            return Wait.UNHEARD if all(device.missed_offers for device in ready) else Wait.TURN
        if needs.fitting(available):
            return Wait.NO_READER
        idle = needs.fitting(present)
        if any(device.procedure != PROCEDURE for device in idle):
            return Wait.OUTDATED
        if any(device.paused in (DISK_FULL, DISK_UNWRITABLE) for device in idle):
            return Wait.DISK
        return Wait.UNFIT if any(device.unfit for device in idle) else Wait.AWAY

    alike = routing.Alike(known)
    needs_of = {run: alike.to(routing.Requirements.of(run)) for run in runs}
    waits = {needs: why_waiting(needs) for needs in set(needs_of.values())}
    for run, needs in needs_of.items():
        wait = waits[needs]
        if wait in (Wait.UNHEARD, Wait.TURN) and run.not_before and run.not_before > now:
            wait = Wait.HUB if run.awaits == Run.Awaited.HUB else Wait.SERVER
        elif wait is Wait.TURN and not speeds.has_time(run, ready_for(needs)[0]):
            wait = Wait.LEAVING
        yield run.pk, wait


def _why_none_fits(needs: routing.Requirements, known: Sequence[Device]) -> Wait:
    """Its demands are given up one by one, until some device would do."""
    if not known:
        return Wait.NO_WORKER
    lenient = needs._replace(private="", held=needs.held or bool(needs.private))
    if lenient.fitting(known):
        return Wait.NO_READER
    if (lenient := lenient._replace(not_by=(), not_by_blocs=())).fitting(known):
        return Wait.NO_OTHER
    if lenient._replace(sealed=False, held=False).fitting(known):
        return Wait.HELD if lenient.held else Wait.NO_TRUST
    return Wait.NO_FIT


def _seconds_left(attempt: Attempt, speeds: Speeds) -> float | None:
    """From its own pace once that says something, and until then from other runs'."""
    whole = at_own_pace(attempt) or speeds.seconds(attempt.run, attempt.device)
    return None if whole is None else whole * (1 - attempt.fraction)
