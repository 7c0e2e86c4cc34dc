"""The tick's step: from finished submissions, through audits and review, to published results.

Each piece of work is found without the lock, then checked again and done as an act of its own.
"""

from django.db.models import QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import retries
from consortium.results import audits, issuing, visibility
from consortium.results.models import Audit, Rerun, Result
from consortium.results.review import objections, period, reruns, settling
from consortium.runs.models import Submission
from consortium.spec.errors import Unavailable


def advance() -> None:
    """A row that fails holds up no other. Unless an outage caused it, its error is raised last."""
    # No ratio can be given until the version's reference has its scores, so that goes first.
    references = _finished().filter(organisation=None)
    others = _finished().filter(suite__reference__isnull=False)
    errors = [
        *audits.pass_on_stopped(),
        *retries.each("Judging an audit", audits.ready(), _judge),
        *settling.advance(),
        *retries.each_act("Drawing up a result", references, _create),
        *retries.each_act("Drawing up a result", others, _create),
        *retries.each_act("Correcting a result", Rerun.objects.all(), reruns.complete),
        *objections.lapse_overdue(),
        *retries.each_act("Publishing a result", _due(), _publish),
    ]
    for error in errors:
        if not isinstance(error, Unavailable):
            raise error


def _finished() -> QuerySet[Submission]:
    finished = Submission.objects.filter(state=Submission.State.FINISHED, results=None)
    return finished.order_by("created_at")


def _due() -> QuerySet[Result]:
    """One that was held is published by its launch."""
    now = timezone.now()
    reviewed = visibility.under_review().filter(review_ends_at__lte=now, submission__hold=None)
    return reviewed.exclude(submission__publish_after__gt=now).order_by("review_ends_at")


def _judge(pending: Audit) -> None:
    audits.judge(pending)
    with global_lock():
        if audits.ready().filter(pk=pending.pk).exists():
            assert pending.run.original
            audits.conclude(pending)
            settling.follow(pending.run.original)


def _create(submission: Submission) -> None:
    # A reference's scores are frozen as its result is created, so its audits come first.
    is_reference = submission.organisation_id is None
    if reruns.renew_runs(submission) and (not is_reference or audits.have_ended(submission)):
        period.begin(issuing.create(submission))


def _publish(result: Result) -> None:
    if not period.blockers(result) and audits.have_ended(result.submission):
        issuing.publish(result)
