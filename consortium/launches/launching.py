"""The tick's step for held results: open reviews, and publish each once its model is public."""

from datetime import timedelta

from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from consortium.boards import standings
from consortium.boards.models import Summary
from consortium.launches import public_commits
from consortium.members import audit, bylaws, setbacks
from consortium.results import audits, issuing, review, visibility
from consortium.results.models import Result
from consortium.runs.models import Attempt, Hold, HubModel, Run, Submission
from consortium.spec.errors import Refusal, Unavailable


def advance() -> None:
    asked = Q(submission__hold__review_opened_at__isnull=False) | _released()
    setbacks.each_act("Opening a held result's review", visibility.held().filter(asked), _open)
    setbacks.each("Launching a held result", _due(), _try_launch)


def _released() -> Q:
    return Q(submission__hold__released_at__lte=timezone.now())


def _due() -> QuerySet[Result]:
    return visibility.under_review().filter(_released(), review_ends_at__lte=timezone.now())


def _open(result: Result) -> None:
    now, days = timezone.now(), bylaws.current().review_days
    result.held = False
    result.review_ends_at = now + timedelta(days=days) if days else result.created_at
    result.save()
    Hold.objects.filter(submission=result.submission_id, review_opened_at=None).update(
        review_opened_at=now
    )
    audits.draw(result.submission)
    review.begin(result)


def _try_launch(result: Result) -> None:
    if review.scrutiny(result):
        return
    hold = result.submission.hold
    unchanged = Hold.objects.filter(pk=hold.pk, public_name=hold.public_name)
    try:
        public = public_commits.find(hold)
    except Unavailable:
        raise
    except Refusal as refusal:
        with audit.one_act_at_a_time():
            news = unchanged.exclude(cause=str(refusal)).update(cause=str(refusal))
            if news and not isinstance(refusal, public_commits.NotPublic):
                issuing.tell_submitter(result, f"{result.model} cannot be published", str(refusal))
        return
    with audit.one_act_at_a_time():
        ready = _due().filter(pk=result.pk).first()
        if ready is None or review.scrutiny(ready) or not audits.have_ended(ready.submission):
            return
        if not unchanged.update(cause=""):
            return
        if public != ready.model:
            _move(ready, public)
        issuing.publish(ready)
    standings.advance()


def _move(result: Result, public: HubModel) -> None:
    if result.model.private:
        _move_runs(result, public)
    Submission.objects.filter(pk=result.submission_id).update(model=public)
    Summary.objects.filter(result=result).delete()
    result.model = public


def _move_runs(result: Result, public: HubModel) -> None:
    """The files are the same, so the runs are the public commit's from now on.

    Audits and later versions then find them, and need nothing of the private repository. The logs
    name that, and whoever submits the public commit could read them, so they go.
    """
    own = result.submission.runs.all()
    runs = Run.objects.filter(Q(pk__in=own) | Q(original__in=own), model=result.model)
    Attempt.objects.filter(run__in=runs).update(log="", cause="")
    runs.exclude(cause="").update(cause="It failed before the model was public.")
    for run in runs.order_by("replicate"):
        same = Run.objects.filter(model=public, task=run.task_id, protocol=run.protocol_id)
        last = same.aggregate(last=Max("replicate", default=-1))["last"]
        Run.objects.filter(pk=run.pk).update(model=public, replicate=last + 1)
