"""How previews have fared against the official results that followed them."""

from typing import Any
from uuid import UUID

from django.db.models import Avg, Case, Count, Expression, F, OuterRef, QuerySet, Subquery, When
from django.db.models.functions import Abs
from pydantic import BaseModel, Field

from consortium.members import retries
from consortium.previews.models import Preview, TaskEstimate
from consortium.results import visibility

BATCH_PREVIEWS, BATCH_ORGANISATIONS = 5, 3


class Accuracy(BaseModel):
    checked: int
    error: float | None = Field(description="The mean absolute error.")
    covered: float | None = Field(description="The share of 95% intervals that held the truth.")


class RunningRecord(BaseModel):
    """Totals only. It grows by whole batches, so that no forecast can be worked out from it."""

    ratios: Accuracy = Field(description="Forecasts. Errors are relative to the official ratio.")
    scores: Accuracy = Field(description="Estimates of a task's direct score.")


def match_results() -> None:
    """Tie each finished preview to its commit's published result, and again if that is replaced."""
    ranked = visibility.published().filter(unranked_at=None)
    same = ranked.filter(suite=OuterRef("suite"), model=OuterRef("model"))
    unmatched = Preview.objects.filter(state=Preview.State.FINISHED).exclude(
        result__isnull=False, result__unranked_at=None
    )
    due = unmatched.annotate(official=Subquery(same.values("pk")[:1])).exclude(official=None)
    retries.each_act("Matching a preview to its result", due, _match)


def _match(preview: Any) -> None:
    scores = visibility.published().get(pk=preview.official).direct_scores
    Preview.objects.filter(pk=preview.pk).update(result=preview.official)
    for row in preview.estimates.select_related("task"):
        row.official_score = scores[row.task.name]
        row.save(update_fields=["official_score"])


def running_record() -> RunningRecord:
    matched = Preview.objects.filter(result__isnull=False, result__unranked_at=None)
    forecasts = Preview.objects.filter(pk__in=_in_whole_batches(matched.exclude(ratio=None)))
    estimates = TaskEstimate.objects.filter(preview__in=_in_whole_batches(matched))
    ratio, score = F("result__ratio"), F("official_score")
    return RunningRecord(
        ratios=_accuracy(forecasts, ratio, F("ratio") / ratio - 1),
        scores=_accuracy(estimates, score, F("score") - score),
    )


def _in_whole_batches(previews: QuerySet[Preview]) -> list[UUID]:
    """With several organisations in a batch, none learns another's by taking its own away."""
    counted: list[UUID] = []
    batch: dict[UUID, int] = {}
    in_order = previews.order_by("result__published_at", "created_at")
    for pk, organisation in in_order.values_list("pk", "organisation"):
        batch[pk] = organisation
        if len(batch) >= BATCH_PREVIEWS and len(set(batch.values())) >= BATCH_ORGANISATIONS:
            counted += batch
            batch = {}
    return counted


def _accuracy(rows: QuerySet[Any], truth: F, error: Expression) -> Accuracy:
    covered = Case(When(low__lte=truth, high__gte=truth, then=1.0), default=0.0)
    totals = rows.aggregate(checked=Count("pk"), error=Avg(Abs(error)), covered=Avg(covered))
    return Accuracy(**totals)
