"""An attempt's life: claimed, kept alive by heartbeats, and ended exactly once."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO

from django.conf import settings
from django.core.files import File
from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from consortium.core import blobs
from consortium.core.lock import Busy, global_lock
from consortium.members import retries
from consortium.runs import evidence, redaction
from consortium.runs.execution import checkpoints, failures, pace, report_checks
from consortium.runs.models import Attempt, Device, Run, Worker
from consortium.runs.scheduler import dispatch, leases, outages, routing, timeouts
from consortium.runs.scheduler.leases import storable
from consortium.runs.scheduler.line_up import line_up
from consortium.runs.submissions import completion, planning
from consortium.spec.errors import Conflict, Forbidden, Refusal, Unavailable
from consortium.spec.job import PinnedModel
from consortium.spec.queue import Claim, Ending, Heartbeat, Lease
from consortium.spec.release import PROCEDURE
from consortium.suites import sealing

logger = logging.getLogger(__name__)
Outcome = Attempt.Outcome

SERVING = "Serving a run's files and report"
# Threads that take reports side by side finish no sooner, and slow the one that has the global
# lock, or is finding a device its next run.
_one_report = threading.Lock()


class LeaseOver(Conflict):
    code = "lease_over"


def claim(worker: Worker, run_id: int, claim: Claim) -> Lease:
    """Take the run that is on offer to this device. Asking again gives the same lease."""
    device = worker.devices.filter(machine=claim.machine, name=claim.device, process=claim.process)
    # A stale message need not wait for the lock.
    if device.filter(offer=run_id, procedure=PROCEDURE).exists():
        _start(device, run_id)
    attempt = _live(worker).filter(run=run_id, device__in=device).first()
    if attempt is None:
        raise Conflict("This run is not on offer to this device.")
    with _server_faults_excused(attempt, reserve=False):
        job = planning.job_for(attempt.run)
    owner, source = attempt.run.secret_to_id, checkpoints.to_resume_from(attempt)
    return Lease(
        attempt=str(attempt.pk),
        job=job,
        pace=pace.for_workers(),
        time_limit_seconds=settings.RUN_TIME_LIMIT_SECONDS,
        sealed=attempt.run.task.is_sealed or None,
        secret=salted_hmac("hold", str(owner), algorithm="sha256").hexdigest() if owner else None,
        checkpoint_seconds=settings.CHECKPOINT_SECONDS,
        checkpoint_step=source.checkpoint_step if source else None,
        void_attempts=attempt.run.void_attempts,
    )


def read_file(worker: Worker, attempt_id: int, digest: str) -> bytes:
    attempt = leased(worker, attempt_id)
    if digest not in planning.job_for(attempt.run).files():
        raise Forbidden("This file is no part of the job.")
    _admit(worker, attempt, "a job's files")
    with _server_faults_excused(attempt, reserve=False):
        return blobs.read(digest)


def read_checkpoint(worker: Worker, attempt_id: int) -> Iterator[bytes] | None:
    attempt = leased(worker, attempt_id)
    _admit(worker, attempt, "a run's checkpoint")
    with _server_faults_excused(attempt, reserve=False):
        return checkpoints.read(attempt)


def keep_checkpoint(worker: Worker, attempt_id: int, sent: IO[bytes]) -> None:
    """The run goes on whether or not this fails."""
    attempt = leased(worker, attempt_id)
    position = report_checks.Checker(attempt.run).check_checkpoint(sent)
    sent.seek(0)
    checkpoints.keep(attempt, position.step, sent)


def next_model(worker: Worker, attempt_id: int) -> PinnedModel | None:
    """The next other model that the device would be given if it alone were free. None is held."""
    attempt = leased(worker, attempt_id)
    others = routing.queued_runs().exclude(model=attempt.run.model_id).exclude(routing.SECRET_MODEL)
    devices = routing.available_devices()
    turns = line_up(others, list(devices.filter(machine=attempt.device.machine)), devices)
    turn = turns.take([attempt.device_id])
    return Run.objects.get(pk=turn[0].run).model.spec if turn else None


def heartbeat(worker: Worker, attempt_id: int, beat: Heartbeat) -> None:
    """These are most of the site's requests, and the ORM would take longer than the database."""
    now, as_stored = timezone.now(), connection.ops.adapt_datetimefield_value
    # Only a trusted worker can have a sealed run, and this spares the heartbeat a query.
    phase = (redaction.phase if worker.trusted else storable)(beat.progress.phase)
    with connection.cursor() as cursor:
        cursor.execute(
            """
            UPDATE runs_attempt
            SET heard_at = %(now)s, lease_until = %(until)s, phase = %(phase)s,
                fraction = %(fraction)s, log = COALESCE(%(log)s, log),
                first_fraction = COALESCE(first_fraction, NULLIF(%(fraction)s, 0))
            WHERE id = %(attempt)s AND ended_at IS NULL AND lease_until > %(now)s
              AND device_id IN (SELECT id FROM runs_device WHERE worker_id = %(worker)s)
            """,
            {
                "attempt": attempt_id,
                "worker": worker.pk,
                "now": as_stored(now),
                "until": as_stored(now + timeouts.lease()),
                "phase": phase,
                "fraction": beat.progress.fraction,
                "log": beat.log and storable(beat.log),
            },
        )
        if not cursor.rowcount:
            raise _why_not_leased(worker, attempt_id)


def report(
    worker: Worker,
    attempt_id: int,
    sent: "File[bytes]",
    adapter: "File[bytes] | None",
    log: str = "",
) -> None:
    """Check and grade a report, and finish its run. Sending it again changes nothing."""
    if _own(worker).filter(pk=attempt_id, outcome=Outcome.DONE).exists():
        return
    attempt = leased(worker, attempt_id)
    _require_procedure(attempt)
    with _server_faults_excused(attempt, reserve=True):
        with _one_report:
            graded = _graded(attempt.run, worker, sent, adapter)
        if adapter is not None and graded.report.adapter:
            blobs.store_file(graded.report.adapter, adapter.open())
    with _one_report:
        _finish(worker, attempt_id, graded, log)


def give_up(worker: Worker, attempt_id: int, ending: Ending) -> None:
    _require_procedure(leased(worker, attempt_id))
    with global_lock():
        attempt = leased(worker, attempt_id)
        ending = redaction.ending(attempt.run.task, ending)
        failures.give_up(attempt, ending.model_copy(update={"cause": storable(ending.cause)}))


def expire_leases() -> None:
    now, open_attempts = outages.lease_clock(), routing.open_attempts().order_by("pk")
    retries.each_act("Ending a lease", open_attempts.filter(lease_until__lte=now), _expire)
    # A worker stops a run at the time limit itself. This is for one that does not; its clock
    # starts after the download, which is what the extra half is for.
    longest = timeouts.lease() + timedelta(seconds=1.5 * settings.RUN_TIME_LIMIT_SECONDS)
    cause = "The worker kept the run far beyond its time limit."
    endless = open_attempts.filter(started_at__lt=now - longest - F("outages"))
    retries.each_act("Ending a lease", endless, lambda it: failures.end(it, Outcome.LOST, cause))


def leased(worker: Worker, attempt_id: int) -> Attempt:
    if attempt := _live(worker).filter(pk=attempt_id).first():
        return attempt
    raise _why_not_leased(worker, attempt_id)


@global_lock()
def _start(claimant: QuerySet[Device], run_id: int) -> None:
    # A run can be held, or a worker distrusted, while an offer is being planned.
    claimant.filter(worker__trusted=False, offer__in=leases.secret_runs()).update(offer=None)
    on_offer = Run.objects.filter(pk=run_id, state=Run.State.QUEUED, offered_to__in=claimant)
    if on_offer.update(state=Run.State.RUNNING, not_before=None):
        claimant.update(offer=None, missed_offers=0)
        device = claimant.get()
        device.attempts.create(
            run_id=run_id,
            number=Attempt.objects.filter(run=run_id).count() + 1,
            process=device.process,
            kind=device.kind,
            parts=device.size,
            lease_until=timezone.now() + timeouts.lease(),
        )
        logger.info("run claimed", extra={"run": run_id, "device": str(device)})


def _admit(worker: Worker, attempt: Attempt, what: str) -> None:
    reader = sealing.Machine.TRUSTED_WORKER if worker.trusted else None
    sealing.admit(reader, attempt.run.task, what)


def _graded(
    run: Run, worker: Worker, sent: IO[bytes], adapter: IO[bytes] | None
) -> evidence.Graded:
    checked = report_checks.Checker(run).check(sent, adapter)
    if (followed := checked.description.environment.followed) != PROCEDURE:
        cause = f"The run followed procedure {followed}, and {PROCEDURE} is required."
        raise Refusal(f"{cause} Upgrade this worker.")
    named = {"workers": _several_hands(run, worker)}
    return evidence.prepare(run, checked.whole().model_copy(update=named))


def _finish(worker: Worker, attempt_id: int, graded: evidence.Graded, log: str) -> None:
    with global_lock():
        attempt = leased(worker, attempt_id)
        evidence.keep(attempt.run, graded, worker)
        Device.objects.filter(pk=attempt.device_id).update(faults_in_a_row=0, rests_until=None)
        leases.close(attempt, Outcome.DONE, "", log, heard=True)
    retries.clear(SERVING, str(attempt.run))
    retries.clear(failures.FETCHING, worker.name)
    completion.settle(attempt.run_id)
    dispatch.soon()


def _several_hands(run: Run, last: Worker) -> tuple[str, ...] | None:
    """Their names, with the one that finishes the run at the end. None if that has done it all."""
    earlier = Worker.objects.filter(pk__in=run.hands() - {last.pk}).order_by("name")
    return (*names, last.name) if (names := [each.name for each in earlier]) else None


def _own(worker: Worker) -> QuerySet[Attempt]:
    return Attempt.objects.filter(device__in=worker.devices.all()).defer("log")


def _live(worker: Worker) -> QuerySet[Attempt]:
    return _own(worker).filter(ended_at=None, lease_until__gt=timezone.now())


def _why_not_leased(worker: Worker, attempt_id: int) -> Conflict | Forbidden:
    attempt = _own(worker).filter(pk=attempt_id).first()
    if attempt is None:
        return Forbidden("This worker has no such attempt.")
    return LeaseOver(f"This attempt is over. {attempt.cause or 'Its lease has ended.'}")


def _expire(attempt: Attempt) -> None:
    if attempt.excused_until and attempt.lease_until <= attempt.excused_until:
        cause = "The worker lost touch while the server was failing."
        failures.excuse(attempt, cause, reserve=True, delay=False)
    else:
        cause = f"The worker sent no heartbeat for {settings.LEASE_SECONDS:g} seconds."
        failures.end(attempt, Outcome.LOST, cause)


def _require_procedure(attempt: Attempt) -> None:
    """The server may have been upgraded while the run was under way: it goes back at no cost."""
    device = attempt.device
    if reason := routing.wrong_procedure(device.procedure, device.release):
        cause = f"This worker's run is not taken. {reason}"
        with global_lock():
            leases.take_back(Device.objects.filter(pk=device.pk), Run.objects.all(), cause)
        raise Refusal(cause)


@contextmanager
def _server_faults_excused(attempt: Attempt, *, reserve: bool) -> Iterator[None]:
    """Whatever fails here, short of a refusal of what was sent, is the server's fault.

    The worker gets 503, keeps its work and tries again. If the fault outlasts a lease, the run is
    put off, so that the device can do others meanwhile.
    """
    try:
        yield
    except (Busy, DatabaseError):
        raise
    except Exception as error:
        if isinstance(error, Refusal) and not isinstance(error, Unavailable):
            raise
        retry = retries.note(SERVING, str(attempt.run), error)
        cause = f"The server failed, at no cost to the run. {retry.cause}"
        with global_lock():
            still_open = routing.open_attempts().filter(pk=attempt.pk)
            if still_open.update(**outages.excuse()) and (
                timezone.now() - retry.since > timeouts.lease()
            ):
                failures.excuse(still_open.get(), cause, reserve=reserve, delay=True)
        raise Unavailable(cause) from error
