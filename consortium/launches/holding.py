"""What a submitter can do with a held result: open its review, and release it."""

from datetime import datetime

from django.utils import timezone
from pydantic import Field

from consortium.core import times
from consortium.core.lock import global_lock
from consortium.core.row_views import RowView
from consortium.launches import public_commits
from consortium.members import roles
from consortium.members.models import Delegate
from consortium.results import visibility
from consortium.results.review import period
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import Hold, Submission
from consortium.runs.submissions import holds, terms
from consortium.spec.errors import Conflict, Refusal, Unavailable


class HoldView(RowView):
    review_opened_at: datetime | None = Field(description="Null until you open it, or release it.")
    released_at: datetime | None = Field(description="It may lie ahead.")
    public_name: str | None = Field(description="Null for the repository that was submitted.")
    waiting_for: list[str]
    cause: str | None = Field(description="What was amiss on the Hub at the last look.")


def view(viewer: roles.Viewer, submission: Submission) -> HoldView | None:
    """For the submitter, for as long as the hold has a say."""
    hold = Hold.objects.filter(submission=submission).first()
    own = roles.acts_for(viewer, submission.organisation_id)
    if not (hold and own) or terms.why_final(submission):
        return None
    return HoldView.of(hold, waiting_for=[*blockers(submission), hold.wait()])


def blockers(submission: Submission) -> list[str]:
    """What it waits for, its release and its public commit aside."""
    result = visibility.in_force().filter(submission=submission).first()
    return period.review_blockers(result) if result else ["It has no result yet."]


def _own_hold(delegate: Delegate, submission: Submission) -> Hold:
    terms.require_own(delegate, submission)
    roles.require_submitter(delegate)
    if not (hold := Hold.objects.filter(submission=submission).first()):
        raise Conflict("This submission is not held. It is published when its review ends.")
    return hold


def require_pending(delegate: Delegate, submission: Submission) -> Hold:
    hold = _own_hold(delegate, submission)
    if reason := terms.why_final(submission):
        raise Conflict(f"This submission is no longer held. {reason}")
    return hold


@global_lock()
def open_review(delegate: Delegate, submission: Submission) -> None:
    """Let the members see the result, so that its review can be over before the launch."""
    hold = require_pending(delegate, submission)
    if hold.review_opened_at is None:
        hold.review_opened_at = timezone.now()
        # A result has to be signed again for its reviewers, which only the tick can do.
        hold.review_began_at = None if submission.results.exists() else hold.review_opened_at
        hold.save()
        _record(delegate, "hold.review_opened", hold)


def release(
    delegate: Delegate,
    submission: Submission,
    *,
    model: str | None = None,
    at: datetime | None = None,
    now: bool = False,
    hold: bool = False,
) -> None:
    """From `now`, or from `at`: review it if that is still to do, and publish it once `model` is
    public. Until then either can be changed alone, and `hold` takes the release back. An empty
    `model` is the repository that was submitted.
    """
    timing, name = terms.Timing(at, now, hold), model and str(parse_name(model))
    planned = _own_hold(delegate, submission)
    is_repeat = name in (None, planned.public_name) and not timing.delays
    if is_repeat and submission.is_published:
        return  # So that a launch script can be run again.
    require_pending(delegate, submission)
    _change(planned, name, timing)
    cause = _hub_problem(planned)
    with global_lock():
        # A colleague may have changed the other term while we asked the Hub.
        present = require_pending(delegate, submission)
        if _change(present, name, timing):
            _record(delegate, "hold.released" if present.released_at else "hold.kept", present)
        if present.public_name == planned.public_name:
            present.cause = cause
        present.looked_at = None
        present.save()


def _change(hold: Hold, name: str | None, timing: terms.Timing) -> bool:
    """Apply what was asked for and nothing else, without saving. Says whether anything changed."""
    before = hold.public_name, hold.released_at
    if not timing and hold.released_at is None:
        raise terms.NoTime("It has no time of release yet.")
    if not timing and name is None and hold.released_at and terms.is_ahead(hold.released_at):
        raise terms.NoTime(f"Its release stays at {times.in_words(hold.released_at)}.")
    hold.released_at = timing.applied_to(hold.released_at, hold.submission.created_at)
    hold.public_name = hold.public_name if name is None else name
    return (hold.public_name, hold.released_at) != before


def look_again(hold: Hold) -> None:
    Hold.objects.filter(pk=hold.pk, public_name=hold.public_name).update(
        cause=_hub_problem(hold), looked_at=None
    )


def _hub_problem(hold: Hold) -> str:
    """What is amiss on the Hub today. That stops only a release that is meant for now."""
    if hold.submission.model is None:
        return ""
    try:
        public_commits.find(hold)
    except Unavailable:
        return ""
    except Refusal as refusal:
        if terms.is_due(hold.released_at) and isinstance(refusal, public_commits.OtherFiles):
            raise
        return str(refusal)
    return ""


def _record(delegate: Delegate, act: str, hold: Hold) -> None:
    by, at, name = delegate.organisation.slug, hold.released_at, hold.public_name
    holds.record(None, act, hold.submission, organisation=by, at=at, model=name)
