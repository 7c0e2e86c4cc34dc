"""Playing the queue forward, by dispatch's own rules, to say when each run will finish."""

import heapq
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from django.core.cache import cache
from django.utils import timezone

from consortium.runs.models import Attempt, Device, QueueState, Run
from consortium.runs.scheduler import routing
from consortium.runs.scheduler.speeds import Speeds
from consortium.spec.release import PROCEDURE

# Where nothing is measured yet, runs are put in order as if each took this long.
UNMEASURED_SECONDS = 3600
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
    AWAY = "The workers that fit are offline or paused."
    SERVER = "Our storage is failing. The work is kept, at no cost to the submitter."
    HUB = "The Hub is not answering. We keep trying, at no cost to the submitter."
    UNHEARD = "The free workers are not receiving messages. The broker may be down."
    TURN = "Waiting for its turn."


@dataclass(frozen=True)
class Forecast:
    """`place` counts the waiting runs in the order in which they should start, from 1."""

    wait: Wait | None = None
    place: int | None = None
    finish: datetime | None = None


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
    found = {pk: Forecast(wait) for pk, wait in _waits(runs.values(), devices, now)}

    def finish(seconds: float, measured: bool) -> datetime | None:
        plausible = measured and seconds < FARTHEST.total_seconds()
        return now + timedelta(seconds=seconds) if plausible else None

    attempts = routing.open_attempts().select_related("device", "run")
    running = list(attempts.prefetch_related("run__task", "run__model", "run__protocol"))
    lane_of = routing.lanes(Run.objects.filter(pk__in=[each.run_id for each in running]))
    # Each entry: when a device comes free, whether that rests on measurements, and who had it.
    ends: list[tuple[float, int, bool, str]] = []
    for attempt in running:
        left = _seconds_left(attempt, speeds, now)
        seconds, measured = UNMEASURED_SECONDS if left is None else left, left is not None
        heapq.heappush(ends, (seconds, attempt.device_id, measured, lane_of[attempt.run_id]))
        found[attempt.run_id] = Forecast(finish=finish(seconds, measured))

    turns = routing.line_up(queued, devices, lane_of.values())
    by_id = {device.pk: device for device in devices}
    busy = {attempt.device_id for attempt in running}
    clock, measured, place = 0.0, True, 0
    while True:
        while turn := turns.take([pk for pk in by_id if pk not in busy]):
            waiting, device = turn
            if waiting.run not in runs:  # It was queued between two of the queries.
                continue
            expected = speeds.seconds(runs[waiting.run], by_id[device])
            end = clock + (UNMEASURED_SECONDS if expected is None else expected)
            sure = measured and expected is not None
            heapq.heappush(ends, (end, device, sure, waiting.lane))
            busy.add(device)
            place, wait = place + 1, found[waiting.run].wait
            found[waiting.run] = Forecast(wait, place, finish(end, sure and wait is Wait.TURN))
        if not ends:
            return found
        clock, device, measured, lane = heapq.heappop(ends)
        busy.remove(device)
        turns.give_back(lane)


def _waits(
    runs: Iterable[Run], available: Sequence[Device], now: datetime
) -> Iterator[tuple[int, Wait]]:
    queue = QueueState.read()
    known, present = list(routing.known_devices()), list(routing.present_devices())

    def why_waiting(needs: routing.Requirements) -> Wait:
        if queue.paused_at:
            return Wait.PAUSED
        if not needs.fitting(known):
            return _why_none_fits(needs, known)
        if ready := needs.ready(available):
            return Wait.UNHEARD if all(device.missed_offers for device in ready) else Wait.TURN
        if needs.fitting(available):
            return Wait.NO_READER
        idle = needs.fitting(present)
        if any(device.procedure != PROCEDURE for device in idle):
            return Wait.OUTDATED
        return Wait.UNFIT if any(device.unfit for device in idle) else Wait.AWAY

    needs_of = {run: routing.Requirements.of(run) for run in runs}
    waits = {needs: why_waiting(needs) for needs in set(needs_of.values())}
    for run, needs in needs_of.items():
        wait = waits[needs]
        if wait in (Wait.UNHEARD, Wait.TURN) and run.not_before and run.not_before > now:
            wait = Wait.HUB if run.awaits == Run.Awaited.HUB else Wait.SERVER
        yield run.pk, wait


def _why_none_fits(needs: routing.Requirements, known: Sequence[Device]) -> Wait:
    """Its demands are given up one by one, until some device would do."""
    if not known:
        return Wait.NO_WORKER
    lenient = needs._replace(private="", held=needs.held or bool(needs.private))
    if lenient.fitting(known):
        return Wait.NO_READER
    if (lenient := lenient._replace(not_by=())).fitting(known):
        return Wait.NO_OTHER
    if lenient._replace(sealed=False, held=False).fitting(known):
        return Wait.HELD if lenient.held else Wait.NO_TRUST
    return Wait.NO_FIT


def _seconds_left(attempt: Attempt, speeds: Speeds, now: datetime) -> float | None:
    """From its own pace once that says something, and until then from earlier runs'."""
    elapsed, done = (now - attempt.started_at).total_seconds(), attempt.fraction
    if attempt.number == 1 and done >= 0.2:
        return elapsed * (1 - done) / done
    expected = speeds.seconds(attempt.run, attempt.device)
    return None if expected is None else expected * (1 - done)
