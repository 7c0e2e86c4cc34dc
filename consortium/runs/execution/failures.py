"""What becomes of a run whose attempt has ended without a report, and whose fault that is.

The callers hold the lock.
"""

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from consortium.members import retries
from consortium.runs.execution import checkpoints
from consortium.runs.models import Attempt, Device, Run, Submission
from consortium.runs.scheduler import dispatch, leases, routing, timeouts
from consortium.runs.submissions import completion
from consortium.spec.errors import Unavailable
from consortium.spec.queue import COMMIT_GONE, REPOSITORY_HIDDEN, TOKEN_REFUSED, Ending

Outcome = Attempt.Outcome

# With the longest backoff, about a day without the Hub.
MOST_DELAYS = 150
# A repository that has been hidden for a few minutes is likely to stay so: its vendor is told.
MOST_DELAYS_WHILE_HIDDEN = 6
# A run that freezes its machine for minutes, again and again, must stop in the end.
MOST_FORGIVEN = 20
CUT_OFF = "The worker was cut off from the site, at no cost to the run."
NOT_IN_THE_FILES = (COMMIT_GONE, REPOSITORY_HIDDEN)
FETCHING = "Fetching a model on a worker"


def give_up(attempt: Attempt, ending: Ending) -> None:
    """End the attempt on its worker's word."""
    run, device = attempt.run, attempt.device
    outcome, cause = Outcome(ending.reason), ending.cause
    blames_its_files = outcome == Outcome.MODEL and not cause.endswith(NOT_IN_THE_FILES)
    if blames_its_files and run.hands() - {device.worker_id}:
        # Or one worker could have a rival's model fail on another, by what it hands on.
        outcome = Outcome.INFRASTRUCTURE
        cause = f"It failed after another worker's checkpoint, and starts again. {cause}"
    if ending.spoilt or blames_its_files:
        checkpoints.void(run)
    if outcome == Outcome.RELEASED and _ran_out_of_time(attempt):
        stay = (timezone.now() - attempt.started_at).total_seconds()
        run.outlasted_seconds = max(run.outlasted_seconds, stay)
    end(attempt, outcome, cause, ending.log, heard=True)


def end(
    attempt: Attempt, outcome: Outcome, cause: str, log: str = "", *, heard: bool = False
) -> None:
    """Close the attempt, and queue its run again or fail it."""
    run, device, most_delays = attempt.run, attempt.device, MOST_DELAYS
    if outcome == Outcome.MODEL and cause.endswith(REPOSITORY_HIDDEN):
        outcome, most_delays = Outcome.HUB, MOST_DELAYS_WHILE_HIDDEN
    leases.close(attempt, outcome, cause, log, heard=heard)
    run.state, run.held_for = Run.State.QUEUED, ""
    match outcome:
        case Outcome.MODEL:
            _fail(run, device, Run.Fault.MODEL, cause)
            run.can_pass = cause.endswith(COMMIT_GONE)
        case Outcome.TIME:
            _fail(run, device, Run.Fault.INFRASTRUCTURE, cause)
        case Outcome.HUB:
            _delay(run, Run.Awaited.HUB)
            _tell_operator(run, device, cause)
            if cause == TOKEN_REFUSED:
                _rest(device)
            if run.delays >= most_delays:
                _fail(run, device, Run.Fault.INFRASTRUCTURE, cause)
        case Outcome.MEMORY if _larger_device_exists(run, device):
            run.outgrew_bytes = device.memory_bytes
        case Outcome.INFRASTRUCTURE | Outcome.MEMORY | Outcome.LOST:
            _rest(device)
            run.faults += 1
            if run.faults >= settings.MAX_ATTEMPTS:
                summary = f"Stopped after {run.faults} failed attempts. The last: {cause}"
                _fail(run, device, Run.Fault.INFRASTRUCTURE, summary)
    run.save()
    completion.settle(run.pk)
    dispatch.soon()


def excuse(attempt: Attempt, cause: str, *, reserve: bool, delay: bool) -> None:
    """Close an attempt that the server has spoilt. It counts against neither run nor device.

    With `reserve`, the run waits for the machine that has its work.
    """
    leases.close(attempt, Outcome.INFRASTRUCTURE, cause)
    Attempt.objects.filter(pk=attempt.pk).update(excused=True)
    run = attempt.run
    run.state = Run.State.QUEUED
    if reserve:
        run.held_for = attempt.device.machine
    if delay:
        _delay(run, Run.Awaited.SERVER)
    run.save()
    dispatch.soon()


def forgive(attempt: Attempt) -> None:
    """Its lease ran out, but its process is heard again, and so was only cut off from the site.

    That costs the run and the device nothing. Another worker may have the run by now, and keeps it.
    """
    run, this = attempt.run, Attempt.objects.filter(pk=attempt.pk)
    if run.attempts.filter(excused=True, cause=CUT_OFF).count() >= MOST_FORGIVEN:
        return
    if attempt.ended_at is None:
        excuse(attempt, CUT_OFF, reserve=True, delay=False)
        return
    this.update(excused=True, cause=CUT_OFF)
    rested = Device.objects.filter(pk=attempt.device_id, faults_in_a_row__gt=0)
    rested.update(faults_in_a_row=F("faults_in_a_row") - 1, rests_until=None)
    if run.state in Run.UNFINISHED:
        run.faults = max(0, run.faults - 1)
        run.save()
    elif run.faults >= settings.MAX_ATTEMPTS and _is_wanted(run):
        completion.retry_runs(Run.objects.filter(pk=run.pk))


def _is_wanted(run: Run) -> bool:
    stopped = run.submissions.filter(state=Submission.State.FAILED)
    return run.kept or run.original_id is not None or stopped.exists()


def _ran_out_of_time(attempt: Attempt) -> bool:
    """Whether its device has had to leave before the run had come any further."""
    leaves_at, step = attempt.device.leaves_at, attempt.checkpoint_step
    further = step is not None and step > checkpoints.furthest_step(attempt.run, but=attempt)
    return leaves_at is not None and leaves_at < timezone.now() + timeouts.beat() and not further


def _fail(run: Run, device: Device, fault: Run.Fault, cause: str) -> None:
    run.state, run.fault, run.cause = Run.State.FAILED, fault, cause
    run.worker, run.release, run.procedure = device.worker, device.release, device.procedure
    run.finished_at = timezone.now()


def _delay(run: Run, awaited: Run.Awaited) -> None:
    run.awaits, run.not_before = awaited, timezone.now() + timeouts.backoff(run.delays)
    run.delays += 1


def _tell_operator(run: Run, device: Device, cause: str) -> None:
    """It may be this worker's token or network that is at fault."""
    unnamed = cause.replace(run.model.hub_id, "The model")  # It may be a private preview's.
    retries.note(FETCHING, device.worker.name, Unavailable(f"For {run}: {unnamed}"))


def _larger_device_exists(run: Run, device: Device) -> bool:
    larger = routing.known_devices().filter(memory_bytes__gt=device.memory_bytes)
    return routing.can_be_taken(run, (other for other in larger if other.is_gpu >= device.is_gpu))


def _rest(device: Device) -> None:
    """A broken device fails fast, and without a rest would use up every waiting run's attempts."""
    if device.faults_in_a_row:
        device.rests_until = timezone.now() + timeouts.backoff(device.faults_in_a_row - 1)
    device.faults_in_a_row += 1
    device.save(update_fields=["faults_in_a_row", "rests_until"])
