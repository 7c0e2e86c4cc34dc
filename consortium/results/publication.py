"""From a finished submission to a published result."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from consortium.members import audit, bylaws
from consortium.results.models import Reference, Result
from consortium.runs.models import Grading, Submission
from consortium.stats import ratios


def task_scores(gradings: Iterable[Grading], field: str = "score") -> dict[str, float]:
    by_task = defaultdict(list)
    for grading in gradings:
        by_task[grading.run.task.name].append(getattr(grading, field))
    return {name: ratios.task_score(scores) for name, scores in by_task.items()}


def _draw_up(submission: Submission) -> None:
    suite = submission.suite
    current = submission.runs.values("grading")
    gradings = list(Grading.objects.filter(pk__in=current).select_related("run__task"))
    scores = task_scores(gradings)
    if submission.organisation is None:
        Reference.objects.get_or_create(suite=suite, defaults={"scores": scores})
    reference = Reference.objects.filter(suite=suite).first()
    if reference is None:
        return
    result = Result.objects.create(
        id=secrets.token_hex(6),
        submission=submission,
        suite=suite,
        model=submission.model,
        organisation=submission.organisation,
        scores=scores,
        direct_scores=task_scores(gradings, "direct_score"),
        ratio=ratios.ratio(scores, reference.scores, suite.floor),
    )
    result.gradings.set(gradings)


@audit.one_act_at_a_time()
def advance() -> None:
    finished = Submission.objects.filter(state=Submission.State.FINISHED, results=None)
    for submission in sorted(finished, key=lambda each: each.organisation is not None):
        _draw_up(submission)
    now = timezone.now()
    review = timedelta(days=bylaws.current().review_days)
    for result in Result.objects.filter(published_at=None):
        if result.organisation is None or result.created_at + review <= now:
            result.published_at = now
            result.save()
            audit.record(None, "result.published", result.id)
