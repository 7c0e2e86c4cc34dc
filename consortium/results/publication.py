"""The tick's step: from finished submissions, through audits and review, to published results.

Each piece of work is found without the lock, then checked again and done as an act of its own.
"""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from consortium.members import audit
from consortium.results import audits, issuing, objections, reruns, review, visibility
from consortium.results.models import Audit, Rerun, Result, Standing
from consortium.runs.models import Submission

logger = logging.getLogger(__name__)


def advance() -> None:
    """A piece that fails holds up no other, and its error is raised at the end."""
    failure = None
    for piece in _work():
        try:
            piece()
        except Exception as error:
            logger.error("a result could not be advanced: %r", error)
            failure = error
    if failure:
        raise failure


def _work() -> Iterator[Callable[[], None]]:
    for pending in audits.ready():
        yield partial(_judge, pending)
    # No ratio can be given until the version's reference has its scores, so that goes first.
    for ready in ({"organisation": None}, {"suite__reference__isnull": False}):
        for submission in _finished().filter(**ready).order_by("created_at"):
            yield partial(_draw_up, submission.pk)
    for rerun in Rerun.objects.all():
        yield partial(reruns.complete, rerun)
    yield objections.lapse_overdue
    for result in _due().order_by("review_ends_at"):
        yield partial(_publish, result.pk)


def _finished() -> QuerySet[Submission]:
    return Submission.objects.filter(state=Submission.State.FINISHED, results=None)


def _due() -> QuerySet[Result]:
    now = timezone.now()
    reviewed = visibility.under_review().filter(review_ends_at__lte=now)
    return reviewed.exclude(submission__publish_after__gt=now)


def _judge(pending: Audit) -> None:
    outcome, finding = audits.judge(pending.run)
    with audit.one_act_at_a_time():
        if not audits.ready().filter(pk=pending.pk).exists():
            return
        audits.conclude(pending, outcome, finding)
        for result in visibility.in_force().filter(gradings__run=pending.run.original):
            if result.standing in (Standing.REVIEW, Standing.RANKED):
                objections.follow_audits(result)


@audit.one_act_at_a_time()
def _draw_up(submission_id: UUID) -> None:
    submission = _finished().filter(pk=submission_id).first()
    if submission and reruns.renew_runs(submission):
        review.begin(issuing.draw_up(submission))


@audit.one_act_at_a_time()
def _publish(result_id: str) -> None:
    result = _due().filter(pk=result_id).first()
    if result and not review.holds(result):
        issuing.publish(result)
