"""An attempt's life: claimed, kept alive by heartbeats, and ended exactly once."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from consortium import blobs
from consortium.members import audit
from consortium.runs import completion, dispatch, evidence, pace, planning, report_checks, routing
from consortium.runs.models import Attempt, Device, Run, Worker
from consortium.spec.errors import Conflict, Forbidden
from consortium.spec.queue import LOG_CHARACTERS, Claim, Ending, Heartbeat, Lease

logger = logging.getLogger(__name__)
Outcome = Attempt.Outcome

# With the longest backoff, about a day without the Hub.
MOST_DELAYS = 150


class LeaseOver(Conflict):
    code = "lease_over"


def claim(worker: Worker, run_id: int, claim: Claim) -> Lease:
    """Take the run that is on offer to this device. Asking again gives the same lease."""
    device = worker.devices.filter(machine=claim.machine, name=claim.device, process=claim.process)
    if device.filter(offer=run_id).exists():  # A stale message need not wait for the lock.
        _start(device, run_id)
    attempt = _live(worker).filter(run=run_id, device__in=device).first()
    if attempt is None:
        raise Conflict("This run is not on offer to this device.")
    return Lease(
        attempt=str(attempt.pk),
        job=planning.job_for(attempt.run),
        pace=pace.pace(),
        time_limit_seconds=settings.RUN_TIME_LIMIT_SECONDS,
    )


def read_file(worker: Worker, attempt_id: int, digest: str) -> bytes:
    if digest not in planning.job_for(held(worker, attempt_id).run).files():
        raise Forbidden("This file is no part of the job.")
    return blobs.read(digest)


def heartbeat(worker: Worker, attempt_id: int, beat: Heartbeat) -> None:
    changes = {
        "lease_until": timezone.now() + pace.lease(),
        "phase": _storable(beat.progress.phase),
        "fraction": beat.progress.fraction,
    }
    if beat.log is not None:
        changes["log"] = _storable(beat.log)
    if not _live(worker).filter(pk=attempt_id).update(**changes):
        raise _why_not_held(worker, attempt_id)


def report(
    worker: Worker, attempt_id: int, content: bytes, adapter: bytes | None, log: str = ""
) -> None:
    """Check and grade a report, and finish its run. Sending it again changes nothing."""
    if _own(worker).filter(pk=attempt_id, outcome=Outcome.DONE).exists():
        return
    checked = report_checks.check(held(worker, attempt_id).run, content, adapter)
    for blob in filter(None, (adapter, checked.to_bytes())):
        blobs.store(blob)  # Before the lock is taken: the storage may be across a network.
    with audit.one_act_at_a_time():
        attempt = held(worker, attempt_id)
        evidence.finish(attempt.run, checked, worker)
        Device.objects.filter(pk=attempt.device_id).update(faults_in_a_row=0, rests_until=None)
        _close(attempt, Outcome.DONE, "", log)
        _move_on()


@audit.one_act_at_a_time()
def give_up(worker: Worker, attempt_id: int, ending: Ending) -> None:
    _end(held(worker, attempt_id), Outcome(ending.reason), _storable(ending.cause), ending.log)


@audit.one_act_at_a_time()
def lose(attempts: QuerySet[Attempt], cause: str, outcome: Outcome = Outcome.LOST) -> None:
    """End those of these attempts that are still open, with no word from their workers."""
    for attempt in attempts.filter(ended_at=None):
        _end(attempt, outcome, cause)


def expire_leases() -> None:
    now = timezone.now()
    if (silent := routing.open_attempts().filter(lease_until__lte=now)).exists():
        lose(silent, f"The worker sent no heartbeat for {settings.LEASE_SECONDS:g} seconds.")
    # A worker stops a run at the time limit itself. This is for one that does not; its clock
    # starts after the download, which is what the extra half is for.
    longest = pace.lease() + timedelta(seconds=1.5 * settings.RUN_TIME_LIMIT_SECONDS)
    if (endless := routing.open_attempts().filter(started_at__lt=now - longest)).exists():
        lose(endless, "The worker kept the run far beyond its time limit.")


def held(worker: Worker, attempt_id: int) -> Attempt:
    if attempt := _live(worker).filter(pk=attempt_id).first():
        return attempt
    raise _why_not_held(worker, attempt_id)


@audit.one_act_at_a_time()
def _start(claimant: QuerySet[Device], run_id: int) -> None:
    on_offer = Run.objects.filter(pk=run_id, state=Run.State.QUEUED, offered_to__in=claimant)
    if on_offer.update(state=Run.State.RUNNING, not_before=None):
        claimant.update(offer=None, missed_offers=0)
        device = claimant.get()
        device.attempts.create(
            run_id=run_id,
            number=Attempt.objects.filter(run=run_id).count() + 1,
            process=device.process,
            lease_until=timezone.now() + pace.lease(),
        )
        logger.info("run claimed", extra={"run": run_id, "device": str(device)})


def _own(worker: Worker) -> QuerySet[Attempt]:
    return Attempt.objects.filter(device__in=worker.devices.all()).defer("log")


def _live(worker: Worker) -> QuerySet[Attempt]:
    return _own(worker).filter(ended_at=None, lease_until__gt=timezone.now())


def _why_not_held(worker: Worker, attempt_id: int) -> Conflict | Forbidden:
    attempt = _own(worker).filter(pk=attempt_id).first()
    if attempt is None:
        return Forbidden("This worker has no such attempt.")
    return LeaseOver(f"This attempt is over. {attempt.cause or 'Its lease has ended.'}")


def _end(attempt: Attempt, outcome: Outcome, cause: str, log: str = "") -> None:
    """Close an attempt that gave no report, and queue its run again or fail it."""
    run, device, now = attempt.run, attempt.device, timezone.now()
    _close(attempt, outcome, cause, log)
    run.state = Run.State.QUEUED
    match outcome:
        case Outcome.MODEL:
            _fail(run, Run.Fault.MODEL, cause)
        case Outcome.TIME:
            _fail(run, Run.Fault.INFRASTRUCTURE, cause)
        case Outcome.HUB:
            run.delays, run.not_before = run.delays + 1, now + pace.backoff(run.delays)
            if run.delays >= MOST_DELAYS:
                _fail(run, Run.Fault.INFRASTRUCTURE, cause)
        case Outcome.MEMORY if _larger_device_exists(run, device):
            run.outgrew_bytes = device.memory_bytes
        case Outcome.INFRASTRUCTURE | Outcome.MEMORY | Outcome.LOST:
            _rest(device)
            run.faults += 1
            if run.faults >= settings.MAX_ATTEMPTS:
                summary = f"Stopped after {run.faults} failed attempts. The last: {cause}"
                _fail(run, Run.Fault.INFRASTRUCTURE, summary)
    run.save()
    _move_on()


def _close(attempt: Attempt, outcome: Outcome, cause: str, log: str) -> None:
    logs = {"log": _storable(log)[-LOG_CHARACTERS:]} if log else {}
    Attempt.objects.filter(pk=attempt.pk).update(
        ended_at=timezone.now(), outcome=outcome, cause=cause, **logs
    )
    logger.info("attempt ended", extra={"run": attempt.run_id, "outcome": outcome, "cause": cause})


def _move_on() -> None:
    completion.settle()
    dispatch.soon()


def _fail(run: Run, fault: Run.Fault, cause: str) -> None:
    run.state, run.fault, run.cause = Run.State.FAILED, fault, cause
    run.finished_at = timezone.now()


def _larger_device_exists(run: Run, device: Device) -> bool:
    larger = routing.known_devices().filter(memory_bytes__gt=device.memory_bytes)
    return any(other.is_gpu >= device.is_gpu and routing.fits(run, other) for other in larger)


def _rest(device: Device) -> None:
    """A broken device fails fast, and without a rest would use up every waiting run's attempts."""
    if device.faults_in_a_row:
        device.rests_until = timezone.now() + pace.backoff(device.faults_in_a_row - 1)
    device.faults_in_a_row += 1
    device.save(update_fields=["faults_in_a_row", "rests_until"])


def _storable(text: str) -> str:
    """PostgreSQL cannot store a NUL."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")
