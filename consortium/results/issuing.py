"""The three things that can happen to a result: it is created, then published or withdrawn.

The callers hold the lock, and have decided that the step is due.
"""

import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from consortium.members import audit_log, bylaws, mail, roles
from consortium.members.models import Delegate
from consortium.results import audits, visibility
from consortium.results.models import NonCompliance, Objection, Reference, Rerun, Result
from consortium.results.scores import best_rates, task_scores
from consortium.results.signing import disclosure
from consortium.runs.models import Grading, Submission
from consortium.runs.submissions import holds
from consortium.stats import ratios


def create(submission: Submission, supersedes: Result | None = None, because: str = "") -> Result:
    """A result from the present gradings. The reference and corrections have no review period."""
    assert submission.model
    suite, now = submission.suite, timezone.now()
    current = submission.runs.values("grading")
    every = Grading.objects.filter(pk__in=current).select_related("run__task", "run__protocol")
    base = [grading for grading in every if grading.run.protocol_id == suite.protocol_id]
    scores = task_scores(base)
    if submission.organisation is None:
        Reference.objects.get_or_create(suite=suite, defaults={"scores": scores})
    reference = Reference.objects.get(suite=suite).scores
    peak = best_rates(every, submission.rates[0]) if submission.peak else {}
    peak_scores = {task: choice["score"] for task, choice in peak.items()}
    reviewed = submission.organisation is not None and supersedes is None
    result = Result.objects.create(
        id=secrets.token_hex(6),
        submission=submission,
        suite=suite,
        model=submission.model,
        organisation=submission.organisation,
        scores=scores,
        direct_scores=task_scores(base, "direct_score"),
        ratio=ratios.ratio(scores, reference, suite.floor),
        peak=peak,
        peak_ratio=ratios.ratio(peak_scores, reference, suite.floor) if peak else None,
        supersedes=supersedes,
        corrected_because=because,
        created_at=now,
        review_ends_at=now + timedelta(days=bylaws.current().review_days if reviewed else 0),
    )
    result.gradings.set(every)
    return result


def publish(result: Result) -> None:
    """Only a commit's first result is ranked, and then each correction of it in turn."""
    now = timezone.now()
    first = first_of_commit(result)
    if result.peak and not result.supersedes and (base := _own_base(result)):
        result.supersedes, result.corrected_because = base, "It adds the peak result."
    if result.supersedes:
        unrank(result.supersedes, now)
    elif result.organisation and (mark := _mark_on_its_weights(result)):
        mark.pass_to(result)
    result.published_at = now
    if hasattr(result, "mark") or (first and first.submission_id != _origin(result).submission_id):
        result.unranked_at = now
    result.save()
    holds.lift(result.submission)
    disclosure.sign(result)
    audits.cover_leader(result.suite)
    details: dict[str, Any] = {"model": result.model.hub_id, "suite": result.suite.slug}
    if result.supersedes_id:
        details["supersedes"] = result.supersedes_id
    audit_log.record(None, "result.published", result.pk, **details)
    news = f"Result {result} is public, with a ratio of {result.ratio:.2f} on {result.suite}."
    if result.supersedes:
        news += f" It supersedes result {result.supersedes}: {result.corrected_because}"
    if hasattr(result, "mark"):
        news += f" It is not ranked. {result.mark.reason}"
    tell_submitter(result, f"{result.model} is published", news)


def _mark_on_its_weights(result: Result) -> NonCompliance | None:
    in_force = NonCompliance.objects.filter(of_weights=True, result__correction=None)
    return in_force.filter(result__model__weights=result.model.weights).order_by("pk").first()


def _own_base(result: Result) -> Result | None:
    """The submitter's result without a peak, where that has the commit's place on the board."""
    same = visibility.ranked(result.suite).filter(model=result.model, peak_ratio=None)
    return same.filter(organisation=result.organisation).first()


def _origin(result: Result) -> Result:
    while result.supersedes:
        result = result.supersedes
    return result


def first_of_commit(result: Result) -> Result | None:
    """The first result published for this commit and version. Its submission keeps the rank."""
    same = visibility.published().filter(suite=result.suite_id, model=result.model_id)
    return same.order_by("published_at").first()


def unrank(result: Result, now: datetime) -> None:
    Result.objects.filter(pk=result.pk, unranked_at=None).update(unranked_at=now)


def withdraw(result: Result, because: str, actor: Delegate | None = None) -> None:
    result.withdrawn_at, result.withdrawn_because = timezone.now(), because
    result.save()
    Rerun.objects.filter(result=result).delete()
    end_objections(result.objections.filter(closed_at=None), Objection.State.MOOT)
    if result.is_held:
        holds.record(actor, "result.withdrawn", result.submission, result.pk)
    else:
        audit_log.record(actor, "result.withdrawn", result.pk)
    tell_reviewers(result, f"Result {result} of {result.model} will not be published", because)


def end_objections(
    objections: Iterable[Objection], state: Objection.State, actor: Delegate | None = None
) -> None:
    for objection in objections:
        objection.state, objection.closed_at = state, timezone.now()
        objection.save()
        audit_log.record(actor, f"objection.{state}", str(objection))
        tell_reviewers(
            objection.result,
            f"An objection to the result of {objection.result.model} has ended",
            f"Objection {objection.pk}: {state.label.lower()}.\n"
            f"Rule: {objection.get_rule_display()}",
        )


def tell_submitter(result: Result, subject: str, body: str) -> None:
    if result.organisation:
        mail.notify([result.organisation], subject, body, result.get_absolute_url())


def tell_reviewers(result: Result, subject: str, body: str) -> None:
    """The submitter, and unless the result is held the members."""
    parties = {*(() if result.is_held else roles.members()), *filter(None, [result.organisation])}
    mail.notify(parties, subject, body, result.get_absolute_url())
