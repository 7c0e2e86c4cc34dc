"""The tick's step for held results: open reviews, and publish each once its model is public."""

from datetime import timedelta

from django.db.models import Exists, Max, OuterRef, Q, QuerySet
from django.utils import timezone

from consortium.boards import rankings
from consortium.boards.models import Summary
from consortium.core.lock import global_lock
from consortium.launches import holding, public_commits
from consortium.launches.models import Delay
from consortium.members import bylaws, mail, retries
from consortium.results import audits, issuing, visibility
from consortium.results.models import Result
from consortium.results.review import period
from consortium.runs.models import Attempt, Hold, HubModel, Run, Submission
from consortium.runs.submissions import holds
from consortium.spec.errors import Refusal, Unavailable

State = Submission.State
# The Hub is asked again after this share of the wait so far, and at least this often.
PAUSE_SHARE, LONGEST_PAUSE = 0.1, timedelta(minutes=5)


def advance() -> None:
    released = Q(submission__hold__released_at__lte=timezone.now())
    asked = Q(submission__hold__review_opened_at__isnull=False) | released
    due = visibility.held().filter(asked)
    retries.each_act("Opening a held result's review", due, _begin_review)
    retries.each("Launching a held result", _pending(), _try_launch)


def _pending() -> QuerySet[Hold]:
    """Released, and neither published nor ended."""
    results = Result.objects.filter(submission=OuterRef("submission"))
    unpublished = ~Exists(results) | Exists(results.filter(published_at=None, withdrawn_at=None))
    released = Hold.objects.filter(unpublished, released_at__lte=timezone.now())
    return released.exclude(submission__state__in=[State.REFUSED, State.CANCELLED])


def _begin_review(result: Result) -> None:
    now, days, hold = timezone.now(), bylaws.current().review_days, result.submission.hold
    hold.review_opened_at, hold.review_began_at = hold.review_opened_at or now, now
    hold.save(update_fields=["review_opened_at", "review_began_at"])
    result.review_ends_at = now + timedelta(days=days) if days else result.created_at
    result.save()
    period.begin(result)


def _try_launch(hold: Hold) -> None:
    if waits := holding.blockers(hold.submission):
        _report_delay(hold, waits)
        return
    if _was_just_looked_at(hold):
        return
    _unchanged(hold).update(looked_at=timezone.now())
    try:
        public = public_commits.find(hold)
    except Unavailable:
        _report_delay(hold, ["The Hub does not answer."])
        raise
    except Refusal as refusal:
        _unchanged(hold).exclude(cause=str(refusal)).update(cause=str(refusal))
        _report_delay(hold, [str(refusal)])
        return
    with global_lock():
        ready = visibility.under_review().filter(submission=hold.submission_id).first()
        if (
            ready is None
            or period.review_blockers(ready)
            or not audits.have_ended(ready.submission)
        ):
            return
        if not _unchanged(hold).update(cause=""):
            return
        if public != ready.model:
            _move(ready, public)
        issuing.publish(ready)
    rankings.advance()


def _was_just_looked_at(hold: Hold) -> bool:
    """A repository is most likely to become public in the minutes after its release."""
    if not (hold.looked_at and hold.released_at):
        return False
    pause = min(PAUSE_SHARE * (hold.looked_at - hold.released_at), LONGEST_PAUSE)
    return timezone.now() < hold.looked_at + pause


def _unchanged(hold: Hold) -> QuerySet[Hold]:
    """It, unless its submitter has changed a term while we asked the Hub."""
    return Hold.objects.filter(
        pk=hold.pk, public_name=hold.public_name, released_at=hold.released_at
    )


def _report_delay(hold: Hold, causes: list[str]) -> None:
    """The submitter is told of each cause once, and once more if it moves the release."""
    submission = hold.submission
    assert submission.organisation and hold.released_at
    told = hold.delays.filter(released_at=hold.released_at).values_list("cause", flat=True)
    if set(causes) <= set(told):
        return
    with global_lock():
        if _unchanged(hold).exists() and (news := set(causes) - set(told.all())):
            for cause in news:
                Delay.objects.create(hold=hold, released_at=hold.released_at, cause=cause)
            mail.notify(
                [submission.organisation],
                f"{submission} is released, but cannot be published yet",
                f"{' '.join(causes)}\n\nWe keep trying, and publish it as soon as we can. Until "
                "then you can change its name or its time, or hold it again:",
                f"{submission.get_absolute_url()}release/",
            )


def _move(result: Result, public: HubModel) -> None:
    """The files are the same, so the result and its runs are the public commit's from now on.

    Audits and later versions then find them, and need nothing of the old repository. The logs
    name that, and whoever submits the public commit could read them, so they go.
    """
    runs = holds.with_audits(result.submission.runs.all()).filter(model=result.model)
    if not result.model.private:
        runs = runs.exclude(secret_to=None)  # Others may rely on the rest where they are.
    Attempt.objects.filter(run__in=runs).update(log="", cause="")
    runs.exclude(cause="").update(cause="It failed before the model was public.")
    for run in runs.order_by("replicate"):
        same = Run.objects.filter(model=public, task=run.task_id, protocol=run.protocol_id)
        last = same.aggregate(last=Max("replicate", default=-1))["last"]
        Run.objects.filter(pk=run.pk).update(model=public, replicate=last + 1)
    Submission.objects.filter(pk=result.submission_id).update(model=public)
    Summary.objects.filter(result=result).delete()
    result.model = public
