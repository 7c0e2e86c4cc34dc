"""How a submission ends: finished, failed or cancelled; and how a failed one starts again."""

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log, mail, retries, roles
from consortium.members.models import Delegate
from consortium.runs.models import Attempt, Device, Run, Submission
from consortium.runs.scheduler import dispatch
from consortium.runs.submissions import holds, quota
from consortium.spec.errors import Conflict, Forbidden

State = Submission.State
BLAMED = Q(fault=Run.Fault.MODEL, can_pass=False)


def settle(run: int | None = None) -> None:
    """End each submission, or each with this run, whose runs are all done or include a failure."""
    runs = Run.objects.filter(submissions=OuterRef("pk"))
    ended = ~Exists(runs.exclude(state=Run.State.DONE)) | Exists(runs.filter(state="failed"))
    among = Submission.objects.filter(runs=run) if run else Submission.objects.all()
    retries.each_act("Ending a submission", among.filter(ended, state=State.QUEUED), _settle)


def _settle(submission: Submission) -> None:
    drop_failed_rates(submission)
    failed = submission.runs.filter(state=Run.State.FAILED).order_by("pk")
    if blamed := failed.filter(BLAMED).last():
        conclude(submission, State.FAILED, f"{blamed.task}: {blamed.cause}")
        stop_runs(submission.runs.filter(kept=False))
        news = f"The model cannot be run. {submission.cause}\n\nIt counts against your quota."
        _write(submission, "has failed", news)
    elif stopped := failed.last():
        conclude(submission, State.FAILED, f"{stopped.task}: {stopped.cause}")
        advice = "This costs you no quota. You can retry what is unfinished."
        _write(submission, "has stopped", f"{submission.cause}\n\n{advice}")
    elif not submission.runs.exclude(state=Run.State.DONE).exists():
        conclude(submission, State.FINISHED)
        left_out = (
            f"\n\n{run.task} failed at the rate {run.peak_rate(submission.suite):g}, so its peak "
            f"is chosen among the others. {run.cause}"
            for run in submission.dropped_runs.filter(BLAMED).order_by("pk")
        )
        _write(submission, "has finished", "Every task is trained and tested." + "".join(left_out))


def drop_failed_rates(submission: Submission) -> None:
    """A peak rate at which the model fails a task is out of that task's choice, on every seed."""
    at_peak = submission.runs.exclude(protocol=submission.suite.protocol_id)
    for task, protocol in set(at_peak.filter(BLAMED).values_list("task", "protocol")):
        runs = list(at_peak.filter(task=task, protocol=protocol).values_list("pk", flat=True))
        submission.runs.remove(*runs)
        submission.dropped_runs.add(*runs)
        stop_runs(Run.objects.filter(pk__in=runs, kept=False))


def can_cancel(submission: Submission) -> bool:
    return submission.state in (State.CHECKING, State.QUEUED) or can_retry(submission)


def can_retry(submission: Submission) -> bool:
    return submission.state == State.FAILED and not submission.runs.filter(BLAMED).exists()


def require_cancellable(delegate: Delegate, submission: Submission) -> None:
    _require_submitter(delegate, submission)
    if submission.state != State.CANCELLED and not can_cancel(submission):
        raise Conflict("This submission has ended, so there is nothing to cancel.")


@global_lock()
def cancel(delegate: Delegate, submission: Submission) -> None:
    """A running child stops at its worker's next heartbeat. Cancelling twice is harmless."""
    require_cancellable(delegate, submission)
    if submission.state == State.CANCELLED:
        return
    submission.waiver = quota.waiver(submission)
    conclude(submission, State.CANCELLED)
    stop_runs(submission.runs.filter(kept=False))
    holds.record(delegate, "submission.cancelled", submission)


@global_lock()
def retry(delegate: Delegate, submission: Submission) -> None:
    """After a fault of ours, queue again what is not done. Finished runs stay as they are."""
    _require_submitter(delegate, submission)
    roles.require_submitter(delegate)
    if submission.state == State.QUEUED:
        return
    if not can_retry(submission):
        raise Conflict("Only a submission that failed through a fault of ours can be retried.")
    quota.require(delegate.organisation, quota.to_pay(submission, submission.price))
    _reopen(submission)
    holds.record(delegate, "submission.retried", submission)


def resubmit(delegate: Delegate, submission: Submission) -> None:
    """Submitting a failed commit again runs it again, unless the fault was the model's."""
    blamed = submission.runs.filter(BLAMED, protocol=submission.suite.protocol_id)
    if submission.state == State.FAILED and not blamed.exists():
        _reopen(submission)
        holds.record(delegate, "submission.retried", submission)


@global_lock()
def retry_runs(runs: QuerySet[Run]) -> int:
    """For an operator who has mended something: queue these failed runs and their submissions."""
    failed = Run.objects.filter(
        pk__in=list(runs.filter(state="failed").values_list("pk", flat=True))
    )
    count = requeue(failed)
    for submission in Submission.objects.filter(state=State.FAILED, runs__in=failed).distinct():
        if not submission.runs.filter(state=Run.State.FAILED).exists():
            _reopen(submission)
    if count:
        audit_log.record(None, "runs.retried", f"{count} runs")
    return count


def requeue(runs: QuerySet[Run], **changes: object) -> int:
    """Give those of these runs that failed or were cancelled a fresh start."""
    afresh = {"fault": "", "cause": "", "faults": 0, "delays": 0, "not_before": None}
    afresh |= {"can_pass": False, "worker": None, "release": "", "procedure": None}
    stopped = runs.filter(state__in=[Run.State.FAILED, Run.State.CANCELLED])
    if count := stopped.update(state=Run.State.QUEUED, finished_at=None, **afresh, **changes):
        dispatch.soon()
    return count


@global_lock()
def stop_runs(runs: QuerySet[Run]) -> None:
    """Cancel those that are unfinished. One that a submission is waiting for passes to it."""
    now = timezone.now()
    for run in runs.filter(state__in=Run.UNFINISHED):
        waiting = run.submissions.filter(state=State.QUEUED).only("organisation")
        if heir := waiting.order_by("created_at").first():
            run.purpose, run.organisation = heir.purpose, heir.organisation
        else:
            run.state, run.finished_at = Run.State.CANCELLED, now
            Device.objects.filter(offer=run).update(offer=None)
            run.attempts.filter(ended_at=None).update(
                ended_at=now, outcome=Attempt.Outcome.CANCELLED, cause="The run was cancelled."
            )
        run.save()
    dispatch.soon()


def _reopen(submission: Submission) -> None:
    drop_failed_rates(submission)
    requeue(submission.runs.all())
    submission.state, submission.cause, submission.finished_at = State.QUEUED, "", None
    submission.save()


def _require_submitter(delegate: Delegate, submission: Submission) -> None:
    if not roles.acts_for(delegate, submission.organisation_id):
        raise Forbidden("Only the organisation that made a submission can cancel or retry it.")
    submission.refresh_from_db()


def conclude(submission: Submission, state: State, cause: str = "") -> None:
    submission.state, submission.cause, submission.finished_at = state, cause, timezone.now()
    submission.save()


def _write(submission: Submission, what: str, body: str) -> None:
    if submission.organisation:
        subject = f"{submission} {what} on {submission.suite}"
        mail.notify([submission.organisation], subject, body, submission.get_absolute_url())
