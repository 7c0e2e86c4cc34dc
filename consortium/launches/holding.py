"""What a submitter can do with a held result: open its review, and release it."""

from datetime import datetime

from django.utils import timezone
from pydantic import BaseModel, Field

from consortium.launches import public_commits
from consortium.members import audit, roles
from consortium.members.models import Delegate
from consortium.results import review, visibility
from consortium.runs import terms
from consortium.runs.hub_names import parse_name
from consortium.runs.models import Hold, Submission
from consortium.spec.errors import Conflict, Forbidden, Refusal, Unavailable


class HoldView(BaseModel):
    review_opened_at: datetime | None = Field(description="Null until you open it, or release it.")
    released_at: datetime | None = Field(description="It may lie ahead.")
    public_name: str | None = Field(description="Null for the repository that was submitted.")
    waiting_for: list[str]
    cause: str | None = Field(description="What was amiss on the Hub at the last look.")


def view(viewer: roles.Viewer, submission: Submission) -> HoldView | None:
    """For the submitter, for as long as the hold has a say."""
    hold = Hold.objects.filter(submission=submission).first()
    own = roles.acts_for(viewer, submission.organisation_id)
    if not (hold and own) or terms.obstacle(submission):
        return None
    result = visibility.in_force().filter(submission=submission).first()
    return HoldView(
        review_opened_at=hold.review_opened_at,
        released_at=hold.released_at,
        public_name=hold.public_name or None,
        waiting_for=review.holds(result) if result else ["It has no result yet.", hold.wait()],
        cause=hold.cause or None,
    )


def _own_hold(delegate: Delegate, submission: Submission) -> Hold:
    if not roles.acts_for(delegate, submission.organisation_id):
        raise Forbidden("Only the organisation that submitted this model can do this.")
    roles.require_submitter(delegate)
    submission.refresh_from_db()
    if not (hold := Hold.objects.filter(submission=submission).first()):
        raise Conflict("This submission is not held. It is published when its review ends.")
    return hold


def require_pending(delegate: Delegate, submission: Submission) -> Hold:
    hold = _own_hold(delegate, submission)
    if reason := terms.obstacle(submission):
        raise Conflict(f"This submission is no longer held. {reason}")
    return hold


@audit.one_act_at_a_time()
def open_review(delegate: Delegate, submission: Submission) -> None:
    """Let the members see the result, so that its review can be over before the launch."""
    hold = require_pending(delegate, submission)
    if hold.review_opened_at is None:
        Hold.objects.filter(pk=hold.pk).update(review_opened_at=timezone.now())
        _record(delegate, "hold.review_opened", hold)


def release(
    delegate: Delegate, submission: Submission, *, model: str = "", at: datetime | None = None
) -> None:
    """From now, or from `at`: review it if that is still to do, and publish it once `model` is
    public. Until then, releasing it again changes the time or the name.
    """
    if at and at > submission.created_at + terms.LONGEST_DELAY:
        raise Refusal(f"A release can be at most {terms.LONGEST_DELAY.days} days after submission.")
    at = at and terms.storable_date(at)
    hold = _own_hold(delegate, submission)
    if not (model or at) and visibility.published().filter(submission=submission).exists():
        return  # So that a launch script can be run again.
    require_pending(delegate, submission)
    name = str(parse_name(model)) if model else hold.public_name
    hold.public_name = name
    cause = _first_look(hold, due=not at or at <= timezone.now()) if submission.model else ""
    with audit.one_act_at_a_time():
        hold, now = require_pending(delegate, submission), timezone.now()
        if not at and hold.released_at and hold.released_at <= now and hold.public_name == name:
            return
        hold.released_at = max(at or now, now)
        hold.public_name, hold.cause = name, cause
        hold.save()
        _record(delegate, "hold.released", hold, at=hold.released_at, model=name)


def _first_look(hold: Hold, *, due: bool) -> str:
    """What is amiss on the Hub today. That stops only a release that is meant for now."""
    try:
        public_commits.find(hold)
    except Unavailable:
        return ""
    except Refusal as refusal:
        if due and isinstance(refusal, public_commits.OtherFiles):
            raise
        return str(refusal)
    return ""


def _record(delegate: Delegate, act: str, hold: Hold, **details: object) -> None:
    """The public log says neither whose launch is near, nor when."""
    sealed = {"submission": hold.submission_id, "organisation": delegate.organisation.slug}
    audit.record(None, act, hold.submission.suite.slug, sealed=sealed | details)
