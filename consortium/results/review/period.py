"""The review period: how it opens, what the submitter can do in it, and what prolongs it."""

from consortium.core import times
from consortium.core.lock import global_lock
from consortium.members import audit_log
from consortium.members.models import Delegate
from consortium.results import audits, issuing
from consortium.results.models import Rerun, Result, Standing
from consortium.results.review import objections
from consortium.results.signing import disclosure
from consortium.runs.models import Hold, Submission
from consortium.runs.scheduler import routing
from consortium.runs.submissions import terms
from consortium.spec.errors import Conflict

PENDING = (Standing.HELD, Standing.REVIEW)


def begin(result: Result) -> None:
    """Publish a new result at once if nothing blocks it, or else put it before the members."""
    if result.is_held:
        disclosure.sign(result)
        if terms.awaits_release(result.submission):
            news = "Only you can see it. Open its review, or release it, when you choose."
        else:
            news = " ".join(blockers(result))
        issuing.tell_submitter(result, f"{result.model} has a result", news)
        return
    # Not while it is held, since the audits of a new leader would show in the queue that it is one.
    audits.draw(result.submission)
    objections.follow_audits(result)
    if result.organisation is None or not blockers(result):
        issuing.publish(result)
        return
    disclosure.sign(result)
    audit_log.record(None, "result.under_review", result.pk, until=result.review_ends_at)
    if result.review_ends_at <= result.created_at:
        return  # The bylaws give the members no time in which to object.
    issuing.tell_reviewers(
        result,
        f"{result.model} is under review",
        f"{result.organisation} submitted {result.model} to {result.suite}. Its result is "
        f"confidential until it is published. Members can object until "
        f"{times.in_words(result.review_ends_at)}.",
    )


def blockers(result: Result) -> list[str]:
    """What an unpublished result still waits for, in words."""
    hold = Hold.objects.filter(submission=result.submission_id).first()
    return review_blockers(result) + ([hold.wait()] if hold else [])


def review_blockers(result: Result) -> list[str]:
    """What it waits for, a release aside."""
    reasons, not_before = [], result.submission.publish_after
    if not_before and terms.is_ahead(not_before):
        reasons.append(f"The submitter asked for {times.in_words(not_before)} at the earliest.")
    if result.is_held:
        return ["Only its submitter sees it, until its review begins.", *reasons]
    if terms.is_ahead(result.review_ends_at):
        reasons.insert(0, f"The review period ends on {times.in_words(result.review_ends_at)}.")
    if result.objections.filter(closed_at=None, delays_publication=True).exists():
        reasons.append("An objection is open.")
    if Rerun.objects.filter(result=result).exists():
        reasons.append("Some of its runs are being done again.")
    if _waits_for_audits(result):
        reasons.append("An audit is not finished.")
    return reasons


def _waits_for_audits(result: Result) -> bool:
    """However long they take, unless there is no other worker to do them.

    While no worker at all is known, that cannot be told, and a result that has a review waits.
    """
    runs = result.runs()
    if result.review_ends_at > result.created_at and not routing.known_devices().exists():
        return audits.unfinished(runs).exists()
    return audits.are_awaited(runs)


def require_own_and_unpublished(delegate: Delegate, result: Result) -> None:
    terms.require_own(delegate, result.submission)
    result.refresh_from_db()
    if result.standing == Standing.WITHDRAWN:
        raise Conflict("This result has been withdrawn.")
    if result.standing not in PENDING:
        raise Conflict("This result is published, so it can be neither withdrawn nor changed.")


@global_lock()
def withdraw(delegate: Delegate, result: Result) -> None:
    """The runs stay, so submitting the commit again gives the same scores."""
    require_own_and_unpublished(delegate, result)
    because = "The submitter withdrew the result."
    issuing.withdraw(result, because, delegate)
    submission = Submission.objects.filter(pk=result.submission_id)
    submission.update(
        state=Submission.State.CANCELLED, cause=because, finished_at=result.withdrawn_at
    )
