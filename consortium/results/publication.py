"""The tick's step: from finished submissions, through audits and review, to published results.

Each piece of work is found without the lock, then checked again and done as an act of its own.
"""

from django.utils import timezone

from consortium.members import audit
from consortium.results import audits, issuing, objections, reruns, review, visibility
from consortium.results.models import Standing
from consortium.runs.models import Submission


def advance() -> None:
    _judge_audits()
    _draw_up_finished()
    reruns.complete()
    objections.lapse_overdue()
    _publish_due()


def _judge_audits() -> None:
    for pending in audits.ready():
        outcome, finding = audits.judge(pending.run)
        with audit.one_act_at_a_time():
            if not audits.ready().filter(pk=pending.pk).exists():
                continue
            audits.conclude(pending, outcome, finding)
            for result in visibility.in_force().filter(gradings__run=pending.run.original_id):
                if result.standing in (Standing.REVIEW, Standing.RANKED):
                    objections.follow_audits(result)


def _draw_up_finished() -> None:
    finished = Submission.objects.filter(state=Submission.State.FINISHED, results=None)
    # No ratio can be given until the version's reference has its scores, so that goes first.
    references = finished.filter(organisation=None)
    for ready in (references, finished.filter(suite__reference__isnull=False)):
        for pk in ready.order_by("created_at").values_list("pk", flat=True):
            with audit.one_act_at_a_time():
                submission = ready.filter(pk=pk).first()
                if submission and reruns.renew_runs(submission):
                    review.begin(issuing.draw_up(submission))


def _publish_due() -> None:
    now = timezone.now()
    due = visibility.under_review().filter(review_ends_at__lte=now)
    due = due.exclude(submission__publish_after__gt=now)
    for pk in due.order_by("review_ends_at").values_list("pk", flat=True):
        with audit.one_act_at_a_time():
            result = due.filter(pk=pk).first()
            if result and not review.holds(result):
                issuing.publish(result)
