"""How previews have fared against the official results that followed them."""

from typing import Any

from django.db.models import Avg, Case, Count, Expression, F, OuterRef, QuerySet, Subquery, When
from django.db.models.functions import Abs
from pydantic import BaseModel, Field

from consortium.members import audit
from consortium.previews.models import Preview, TaskEstimate
from consortium.results import visibility


class Accuracy(BaseModel):
    checked: int
    error: float | None = Field(description="The mean absolute error.")
    covered: float | None = Field(description="The share of 95% intervals that held the truth.")


class RunningRecord(BaseModel):
    """Totals only, so that it names no model and no organisation."""

    ratios: Accuracy = Field(description="Forecasts. Errors are relative to the official ratio.")
    scores: Accuracy = Field(description="Estimates of a task's direct score.")


def match_results() -> None:
    """Tie each finished preview to its commit's published result, and again if that is replaced."""
    standing = visibility.published().filter(unranked_at=None)
    same = standing.filter(suite=OuterRef("suite"), model=OuterRef("model"))
    unmatched = Preview.objects.filter(state=Preview.State.FINISHED).exclude(
        result__isnull=False, result__unranked_at=None
    )
    due = unmatched.annotate(official=Subquery(same.values("pk")[:1])).exclude(official=None)
    for preview_id, result_id in due.values_list("pk", "official"):
        with audit.one_act_at_a_time():
            scores = visibility.published().get(pk=result_id).direct_scores
            Preview.objects.filter(pk=preview_id).update(result=result_id)
            for row in TaskEstimate.objects.filter(preview=preview_id).select_related("task"):
                row.official_score = scores[row.task.name]
                row.save(update_fields=["official_score"])


def running_record() -> RunningRecord:
    checked = Preview.objects.filter(result__isnull=False, result__unranked_at=None)
    estimates = TaskEstimate.objects.filter(preview__in=checked)
    ratio, score = F("result__ratio"), F("official_score")
    return RunningRecord(
        ratios=_accuracy(checked.exclude(ratio=None), ratio, F("ratio") / ratio - 1),
        scores=_accuracy(estimates, score, F("score") - score),
    )


def _accuracy(rows: QuerySet[Any], truth: F, error: Expression) -> Accuracy:
    covered = Case(When(low__lte=truth, high__gte=truth, then=1.0), default=0.0)
    totals = rows.aggregate(checked=Count("pk"), error=Avg(Abs(error)), covered=Avg(covered))
    return Accuracy(**totals)
