"""The three things that can happen to a result: it is drawn up, then published or withdrawn.

The callers hold the lock, and have decided that the step is due.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from consortium.members import audit, bylaws, mail
from consortium.members.models import Delegate
from consortium.results import audits, disclosure, visibility
from consortium.results.models import Objection, Reference, Rerun, Result
from consortium.runs.models import Grading, Submission
from consortium.stats import ratios


def task_scores(gradings: Iterable[Grading], field: str = "score") -> dict[str, float]:
    by_task = defaultdict(list)
    for grading in gradings:
        by_task[grading.run.task.name].append(getattr(grading, field))
    return {name: ratios.task_score(scores) for name, scores in by_task.items()}


def draw_up(submission: Submission, supersedes: Result | None = None, because: str = "") -> Result:
    """A result from the present gradings. The reference and corrections have no review period."""
    assert submission.model
    suite, now = submission.suite, timezone.now()
    current = submission.runs.values("grading")
    gradings = list(Grading.objects.filter(pk__in=current).select_related("run__task"))
    scores = task_scores(gradings)
    if submission.organisation is None:
        Reference.objects.get_or_create(suite=suite, defaults={"scores": scores})
    reviewed = submission.organisation is not None and supersedes is None
    result = Result.objects.create(
        id=secrets.token_hex(6),
        submission=submission,
        suite=suite,
        model=submission.model,
        organisation=submission.organisation,
        scores=scores,
        direct_scores=task_scores(gradings, "direct_score"),
        ratio=ratios.ratio(scores, Reference.objects.get(suite=suite).scores, suite.floor),
        supersedes=supersedes,
        corrected_because=because,
        created_at=now,
        review_ends_at=now + timedelta(days=bylaws.current().review_days if reviewed else 0),
    )
    result.gradings.set(gradings)
    # The reference is the unit of measure, and drops out of every comparison.
    if submission.organisation is not None:
        audits.draw(result)
    return result


def publish(result: Result) -> None:
    """Only a commit's first result is ranked, and then each correction of it in turn."""
    now = timezone.now()
    first = first_of_commit(result)
    if result.supersedes:
        unrank(result.supersedes, now)
    result.published_at = now
    if hasattr(result, "mark") or (first and first.submission_id != result.submission_id):
        result.unranked_at = now
    result.save()
    disclosure.sign(result)
    audits.cover_leader(result.suite)
    details: dict[str, Any] = {"model": result.model.hub_id, "suite": result.suite.slug}
    if result.supersedes_id:
        details["supersedes"] = result.supersedes_id
    audit.record(None, "result.published", result.pk, **details)
    news = f"Result {result} is public, with a ratio of {result.ratio:.2f} on {result.suite}."
    if result.supersedes:
        news += f" It supersedes result {result.supersedes}: {result.corrected_because}"
    tell_submitter(result, f"{result.model} is published", news)


def first_of_commit(result: Result) -> Result | None:
    """The first result published for this commit and version. Its submission holds the rank."""
    same = visibility.published().filter(suite=result.suite_id, model=result.model_id)
    return same.order_by("published_at").first()


def unrank(result: Result, now: datetime) -> None:
    Result.objects.filter(pk=result.pk, unranked_at=None).update(unranked_at=now)


def withdraw(result: Result, because: str, actor: Delegate | None = None) -> None:
    result.withdrawn_at, result.withdrawn_because = timezone.now(), because
    result.save()
    Rerun.objects.filter(result=result).delete()
    end_objections(result.objections.filter(closed_at=None), Objection.State.MOOT)
    audit.record(actor, "result.withdrawn", result.pk)


def end_objections(
    objections: Iterable[Objection], state: Objection.State, actor: Delegate | None = None
) -> None:
    for objection in objections:
        objection.state, objection.closed_at = state, timezone.now()
        objection.save()
        audit.record(actor, f"objection.{state}", str(objection))


def tell_submitter(result: Result, subject: str, body: str) -> None:
    if result.organisation:
        mail.notify([result.organisation], subject, body, result.get_absolute_url())
