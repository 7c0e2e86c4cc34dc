"""The review period: how it opens, what the submitter can do in it, and what prolongs it."""

from datetime import datetime, timedelta

from django.utils import timezone

from consortium.members import audit, bylaws, mail, roles
from consortium.members.models import Delegate
from consortium.results import audits, disclosure, issuing, objections
from consortium.results.models import Audit, Rerun, Result, Standing
from consortium.runs.models import Submission
from consortium.runs.submissions import LONGEST_DECLARATION, LONGEST_DELAY
from consortium.spec.errors import Conflict, Forbidden, Refusal


def begin(result: Result) -> None:
    """Publish a new result at once if nothing holds it back, or else put it before the members."""
    objections.follow_audits(result)
    if result.organisation is None or not holds(result):
        issuing.publish(result)
        return
    disclosure.sign(result)
    audit.record(None, "result.under_review", result.pk, until=result.review_ends_at)
    mail.notify(
        {*roles.members(), result.organisation},
        f"{result.model} is under review",
        f"{result.organisation} submitted {result.model} to {result.suite}. Its result is "
        f"confidential until it is published. Members can object until "
        f"{result.review_ends_at:%-d %B %Y, %H:%M} UTC.",
        result.get_absolute_url(),
    )


def holds(result: Result) -> list[str]:
    """What an unpublished result still waits for, in words."""
    now, not_before = timezone.now(), result.submission.publish_after
    reasons = []
    if result.review_ends_at > now:
        reasons.append(f"The review period ends on {result.review_ends_at:%-d %B %Y, %H:%M} UTC.")
    if not_before and not_before > now:
        reasons.append(
            f"The submitter asked for {not_before:%-d %B %Y, %H:%M} UTC at the earliest."
        )
    if result.objections.filter(closed_at=None, delays_publication=True).exists():
        reasons.append("An objection is open.")
    if Rerun.objects.filter(result=result).exists():
        reasons.append("Some of its runs are being done again.")
    if _waits_for_audits(result, now):
        reasons.append("An audit is not finished.")
    return reasons


def _waits_for_audits(result: Result, now: datetime) -> bool:
    """Only where there is a review, and no longer than an objection could hold it up."""
    if result.review_ends_at <= result.created_at:
        return False
    patient = now < result.review_ends_at + timedelta(days=bylaws.current().objection_days)
    return patient and audits.of(result).filter(outcome=Audit.Outcome.PENDING).exists()


def require_own_and_unpublished(delegate: Delegate, result: Result) -> None:
    if not roles.acts_for(delegate, result.organisation_id):
        raise Forbidden("Only the organisation that submitted this model can do this.")
    result.refresh_from_db()
    if result.standing == Standing.WITHDRAWN:
        raise Conflict("This result has been withdrawn.")
    if result.standing != Standing.REVIEW:
        raise Conflict("This result is published, so it can be neither withdrawn nor changed.")


@audit.one_act_at_a_time()
def withdraw(delegate: Delegate, result: Result) -> None:
    """The runs stay, so submitting the commit again gives the same scores."""
    require_own_and_unpublished(delegate, result)
    because = "The submitter withdrew the result."
    issuing.withdraw(result, because, delegate)
    submission = Submission.objects.filter(pk=result.submission_id)
    submission.update(state=Submission.State.CANCELLED, cause=because)


@audit.one_act_at_a_time()
def amend(
    delegate: Delegate,
    result: Result,
    *,
    trained_on_suite: str = "",
    publish_after: datetime | None = None,
) -> None:
    """Move the earliest date of publication, or add to the declaration, which never shrinks."""
    require_own_and_unpublished(delegate, result)
    submission, addition = result.submission, trained_on_suite.strip()
    if not addition and not publish_after:
        raise Refusal("Give a date, or something to add to the declaration.")
    if publish_after and publish_after > submission.created_at + LONGEST_DELAY:
        raise Refusal(f"Publication can be at most {LONGEST_DELAY.days} days after submission.")
    declaration = f"{submission.trained_on_suite}\n\n{addition}".strip()
    if len(declaration) > LONGEST_DECLARATION:
        raise Refusal(f"A declaration holds at most {LONGEST_DECLARATION:,} characters.")
    submission.trained_on_suite = declaration
    if publish_after:
        submission.publish_after = max(publish_after, timezone.now())
    submission.save(update_fields=["trained_on_suite", "publish_after"])
    sealed = {"trained_on_suite": addition, "publish_after": publish_after}
    audit.record(delegate, "result.amended", result.pk, sealed=sealed)
